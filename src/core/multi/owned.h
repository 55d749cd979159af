/* A multi-lock that a thread owns. Its members are the thread's own too, so that it can re-enter
 * them singly, and so that those it holds already are re-entered. */
#ifndef LK_CORE_MULTI_OWNED_H
#define LK_CORE_MULTI_OWNED_H

#include "core/lock/terms.h"

/* On success the multi-lock is in the thread's table. */
lk_status_t lk_multi_lock(lk_lock_t *lock, const lk_terms_t *terms);

/* Unlocks the hold's members in one batch, as lk_release_all() does, and drops the reference. */
lk_status_t lk_multi_unlock(lk_hold_t *hold, lk_time_t give_up_at);

#endif
