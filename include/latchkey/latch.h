/* A count-down latch: waiters go on when the count reaches zero. One that is not armed is open. */
#ifndef LATCHKEY_LATCH_H
#define LATCHKEY_LATCH_H

#include <latchkey/hold.h>

#define LK_LATCH_MAX 1000000

typedef struct lk_latch lk_latch_t;

/* A handle, as cheap as a lock's. NULL on a bad argument. */
LK_API lk_latch_t *lk_latch_new(lk_client_t *client, const char *name);
LK_API void lk_latch_free(lk_latch_t *latch);

/* Closes an open latch until 1 to LK_LATCH_MAX count-downs have come. Waiters of an earlier round
 * are not trapped by it. LK_TIMEOUT, changing nothing, if it is armed already. */
LK_API lk_status_t lk_latch_arm(lk_latch_t *latch, unsigned count);

/* Counts once, however often the request has to be resent; on an open latch it does nothing.
 * `remaining` may be NULL. After LK_UNAVAILABLE it counted once or not at all. */
LK_API lk_status_t lk_latch_count_down(lk_latch_t *latch, unsigned *remaining);

/* The count-downs still to come: 0 if it is open. */
LK_API lk_status_t lk_latch_count(lk_latch_t *latch, unsigned *remaining);

/* Waits until it opens. Of the options, `wait_ms`, `cancel` and `user_data` apply. LK_TIMEOUT if it
 * stays closed. LK_LOST if the server restarted during the wait and forgot the latch. */
LK_API LK_MUST_CHECK lk_status_t lk_latch_wait(lk_latch_t *latch, const lk_options_t *options);

/* As lk_latch_wait(). `done` gets no hold, and runs if and only if this returns LK_OK. */
LK_API LK_MUST_CHECK lk_status_t lk_latch_wait_async(lk_latch_t *latch, const lk_options_t *options,
                                                     lk_done_cb done);

#endif
