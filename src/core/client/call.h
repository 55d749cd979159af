/* One operation that a caller waits for, apart from any claim's life. */
#ifndef LK_CORE_CLIENT_CALL_H
#define LK_CORE_CLIENT_CALL_H

#include "core/client/future.h"

typedef struct lk_call {
    lk_future_t future;
    lk_op_t *op;

    /* From the answer, if the call succeeded. */
    lk_outcome_t outcome;
    uint64_t ticket;
    uint64_t number;
    int64_t wait_ms;
    bool uncertain;
    char *text; /* with a NUL after it, or NULL if empty; the caller frees it with g_free() */
    size_t text_length;
} lk_call_t;

/* Under the mutex. Submits the operation; the call's future is resolved by its deadline. */
void lk_call_start(lk_engine_t *engine, lk_call_t *call, lk_op_t *op);

/* Starts the call and waits for it. Returns without the mutex, and on failure with the thread's
 * error set. */
lk_status_t lk_call(lk_engine_t *engine, lk_call_t *call, lk_op_t *op);

/* Fails every call in progress with LK_CLOSED. */
void lk_calls_close(lk_engine_t *engine);

#endif
