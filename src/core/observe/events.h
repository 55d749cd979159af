/* What happens to locks, counted for metrics and queued for the observer. Under the mutex. */
#ifndef LK_CORE_OBSERVE_EVENTS_H
#define LK_CORE_OBSERVE_EVENTS_H

#include "core/lock/handle.h"

/* The buckets' upper bounds, the last of which is LK_NEVER. */
extern const lk_time_t lk_bucket_bounds[LK_BUCKET_COUNT];

struct lk_events *lk_events_new(lk_engine_t *engine);

/* Once the callback pool has gone, having run the observer for all that was queued. */
void lk_events_free(struct lk_events *events);

/* `message` may be NULL. */
void lk_report(lk_engine_t *engine, lk_event_kind_t kind, const lk_lock_t *lock, lk_status_t status,
               lk_time_t elapsed, const char *message);

/* Has the observer run now for the events that are being gathered. */
void lk_events_flush(struct lk_events *events);

/* For the store, whose owner is the engine. */
void lk_events_on_connection(void *owner, const char *address, const lk_error_t *error);
void lk_events_on_grace_differs(void *owner, const char *address, int64_t other_grace_ms);

#endif
