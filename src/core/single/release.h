/* Ending holds on behalf of callers. */
#ifndef LK_CORE_SINGLE_RELEASE_H
#define LK_CORE_SINGLE_RELEASE_H

#include "core/hold/hold.h"

/* Ends holds on single claims, those of one client in one batch, and waits for Redis no longer than
 * until `give_up_at`: 0 is not at all. Returns the gravest result and drops no reference. */
lk_status_t lk_release_all(lk_hold_t *const *holds, size_t count, lk_time_t give_up_at);

#endif
