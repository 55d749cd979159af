/* How a blocking call gets under the mutex. While a crowd awaits a reply that is about to come, a
 * new request could only queue behind it. Its caller then leaves an errand in the client's tray,
 * for whoever reads that reply, and spares itself the mutex and the engine's cache lines. */
#ifndef LK_CORE_CLIENT_ERRAND_H
#define LK_CORE_CLIENT_ERRAND_H

#include "core/client/future.h"

typedef struct lk_errand {
    /* Under the mutex, on any thread. Returns whether its caller will have a reply to read. */
    bool (*run)(struct lk_errand *errand);
    lk_future_t *future; /* ready to be waited for */
    struct lk_errand *next;
} lk_errand_t;

/* Not under the mutex. Has the errand run, and blocks until the future's sleeper is signalled. */
void lk_errand_run(lk_errand_t *errand);

/* The rest need the mutex. */

struct lk_errands *lk_errands_new(lk_engine_t *engine);

/* Runs what is in the tray first. */
void lk_errands_free(struct lk_errands *errands);

/* Threads are passing a lock among themselves, which must not wait for anybody's reply. */
void lk_errands_note_passing(struct lk_errands *errands, lk_time_t now);

/* For the store, whose owner is the engine. */
void lk_errands_on_reply_due(void *owner, bool due);

#endif
