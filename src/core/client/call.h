/* One operation that a caller waits for, apart from any claim's life. */
#ifndef LK_CORE_CLIENT_CALL_H
#define LK_CORE_CLIENT_CALL_H

#include "core/client/future.h"

typedef struct lk_call {
    lk_future_t future;
    lk_pending_t *op;

    /* Zero unless the call succeeded, and without its contact. That of a guarded write, an
     * inspection, a scan or an INFO has to be cleared. */
    lk_answer_t answer;
} lk_call_t;

/* Under the mutex. Submits the operation; the call's future is resolved by its deadline. */
void lk_call_start(lk_engine_t *engine, lk_call_t *call, const lk_op_t *op);

/* Starts the call and waits for it. Returns without the mutex, and on failure with the thread's
 * error set. */
lk_status_t lk_call(lk_engine_t *engine, lk_call_t *call, const lk_op_t *op);

/* Fails every call in progress with LK_CLOSED. */
void lk_calls_close(lk_engine_t *engine);

#endif
