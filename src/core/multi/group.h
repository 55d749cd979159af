/* Taking several locks, all or none. They are first tried together; failing that, they are taken
 * one by one in the order that every process agrees on, and checked again at the end.
 *
 * No order keeps claims on one name, such as byte ranges, from crossing. So those queue together,
 * where they stand side by side. Should others come between them, as they can in a cluster, a cycle
 * is broken by queueing afresh after a wait that doubles each time. */
#ifndef LK_CORE_MULTI_GROUP_H
#define LK_CORE_MULTI_GROUP_H

#include "core/claim/request.h"
#include "core/hold/hold.h"

#define LK_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For a comparison function: returns unless this criterion is a tie. */
#define LK_ORDER_BY(comparison)                                                                    \
    do {                                                                                           \
        const int order = (comparison);                                                            \
        if (order != 0)                                                                            \
            return order;                                                                          \
    } while (0)

/* The agreed order. 0 for one name in one place, even through two clients. */
int lk_group_compare_names(const lk_lock_t *a, const lk_lock_t *b);

/* Blocks to fill in the members that the multi-lock's hold lacks, or on failure none of them.
 * `own_tickets`, if not NULL, has for each listed member the calling thread's tickets on
 * that name. */
lk_status_t lk_group_acquire(lk_hold_t *whole, const lk_terms_t *terms,
                             const lk_tickets_t *own_tickets);

/* `done` runs if and only if this returns LK_OK. */
lk_status_t lk_group_acquire_async(lk_lock_t *lock, const lk_terms_t *terms, lk_done_cb done);

#endif
