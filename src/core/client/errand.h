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

void lk_errands_init(lk_engine_t *engine);

/* Shuts the tray and runs what is in it. Not from inside a claim's step. */
void lk_errands_collect(lk_engine_t *engine);

/* Threads are passing a lock among themselves, which must not wait for anybody's reply. */
void lk_errands_note_sharing(lk_engine_t *engine, lk_time_t now);

/* For the store, whose owner is the engine. */
void lk_errands_on_reply_due(void *owner, bool due);

#endif
