/* Pauses between retries. */
#ifndef LK_BASE_BACKOFF_H
#define LK_BASE_BACKOFF_H

#include "base/clock.h"

/* A pause before retry number `attempt` (from 0): `first` doubled each time up to `longest`, less
 * up to a half that is drawn from `entropy`. Any bits that differ between callers will do. */
static inline lk_time_t lk_backoff(lk_time_t first, lk_time_t longest, unsigned attempt,
                                   uint64_t entropy)
{
    const lk_time_t doubled = first << (attempt < 20 ? attempt : 20);
    const lk_time_t pause = doubled < longest ? doubled : longest;
    const uint64_t mixed = (entropy * UINT64_C(0x9e3779b97f4a7c15)) >> 24;
    return pause - (lk_time_t)(mixed % (uint64_t)(pause / 2 + 1));
}

#endif
