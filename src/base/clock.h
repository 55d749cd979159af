/* Time as leases need it. */
#ifndef LK_BASE_CLOCK_H
#define LK_BASE_CLOCK_H

#include <stdint.h>

/* Nanoseconds on CLOCK_BOOTTIME, which goes on counting while the machine is suspended. */
typedef int64_t lk_time_t;

#define LK_NEVER INT64_MAX
#define LK_MICROSECOND INT64_C(1000)
#define LK_MILLISECOND INT64_C(1000000)
#define LK_SECOND INT64_C(1000000000)

lk_time_t lk_now(void);

/* `ms` after `start`; LK_NEVER if that is out of range, `start` if `ms` is negative. */
static inline lk_time_t lk_after_ms(lk_time_t start, int64_t ms)
{
    if (ms <= 0)
        return start;
    return ms >= (LK_NEVER - start) / LK_MILLISECOND ? LK_NEVER : start + ms * LK_MILLISECOND;
}

/* Until when a period that the server began no earlier than `sent_at` can be relied on: less 1% for
 * clock drift and 2 ms for the server's rounding. */
static inline lk_time_t lk_safe_until(lk_time_t sent_at, int64_t period_ms)
{
    return sent_at + period_ms * (LK_MILLISECOND - LK_MILLISECOND / 100) - 2 * LK_MILLISECOND;
}

#endif
