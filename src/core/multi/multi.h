/* A multi-lock's handle: its members, without duplicates, in an order that every process agrees on.
 */
#ifndef LK_CORE_MULTI_MULTI_H
#define LK_CORE_MULTI_MULTI_H

#include "core/lock/handle.h"

/* The agreed order. 0 for one name in one place, even through two clients. */
int lk_multi_compare_names(const lk_lock_t *a, const lk_lock_t *b);

#endif
