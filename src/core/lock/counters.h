/* What has happened to the locks of one type. core/observe keeps the counts and shows them. */
#ifndef LK_CORE_LOCK_COUNTERS_H
#define LK_CORE_LOCK_COUNTERS_H

#include <latchkey/status.h>

#define LK_STATUS_COUNT (LK_INVALID + 1)
#define LK_BUCKET_COUNT 12

typedef struct lk_histogram {
    uint64_t buckets[LK_BUCKET_COUNT]; /* each counts only what the one before does not */
    uint64_t total_us;
} lk_histogram_t;

typedef struct lk_counters {
    uint64_t acquires[LK_STATUS_COUNT];
    uint64_t losses;
    uint64_t doubts;
    uint64_t failed_renewals;
    lk_histogram_t waits;
    lk_histogram_t holds;
} lk_counters_t;

#endif
