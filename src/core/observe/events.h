/* What happens to locks, counted for metrics and queued for the observer. Under the mutex. */
#ifndef LK_CORE_OBSERVE_EVENTS_H
#define LK_CORE_OBSERVE_EVENTS_H

#include "core/client/client.h"

#define LK_STATUS_COUNT (LK_INVALID + 1)
#define LK_BUCKET_COUNT 12

/* The buckets' upper bounds, the last of which is LK_NEVER. */
extern const lk_time_t lk_bucket_bounds[LK_BUCKET_COUNT];

typedef struct lk_histogram {
    uint64_t buckets[LK_BUCKET_COUNT]; /* each counts only what the one before does not */
    uint64_t total_us;
} lk_histogram_t;

/* One type's. */
typedef struct lk_counters {
    uint64_t acquires[LK_STATUS_COUNT];
    uint64_t losses;
    uint64_t doubts;
    uint64_t failed_renewals;
    lk_histogram_t waits;
    lk_histogram_t holds;
} lk_counters_t;

/* `message` may be NULL. */
void lk_report(lk_engine_t *engine, lk_event_kind_t kind, const lk_lock_t *lock, lk_status_t status,
               lk_time_t elapsed, const char *message);

/* Has the observer run now for the events that are being gathered. */
void lk_events_flush(lk_engine_t *engine);

/* For the store, whose owner is the engine. */
void lk_events_on_connection(void *owner, const char *address, const lk_error_t *error);
void lk_events_on_grace_differs(void *owner, const char *address, int64_t other_grace_ms);

#endif
