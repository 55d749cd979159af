/* Taking several locks, all or none. They are first tried together; failing that, they are taken
 * one by one in the order that every process agrees on, and checked again at the end. */
#ifndef LK_CORE_GROUP_H
#define LK_CORE_GROUP_H

#include "core/hold.h"
#include "core/request.h"

/* Blocks to fill in the members that the multi-lock's hold lacks, or on failure none of them.
 * `own_tickets`, if not NULL, has for each listed member the calling thread's tickets on
 * that name. */
lk_status_t lk_group_acquire(lk_hold_t *whole, const lk_terms_t *terms,
                             const lk_extra_t *own_tickets);

/* `done` runs if and only if this returns LK_OK. */
lk_status_t lk_group_acquire_async(lk_lock_t *lock, const lk_terms_t *terms, lk_done_cb done);

#endif
