/* A queue of timers, earliest first. */
#ifndef LK_BASE_TIMERS_H
#define LK_BASE_TIMERS_H

#include "base/clock.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct lk_timer {
    void (*fire)(struct lk_timer *timer);
    size_t index; /* the queue's; 0 while stopped */
} lk_timer_t;

static inline bool lk_timer_is_running(const lk_timer_t *timer)
{
    return timer->index != 0;
}

/* Starts zeroed. */
typedef struct lk_timers {
    struct lk_timer_entry *heap; /* from index 1 */
    size_t count;
    size_t capacity;
} lk_timers_t;

/* Adds or moves the timer; LK_NEVER removes it. */
void lk_timers_set(lk_timers_t *timers, lk_timer_t *timer, lk_time_t due);

/* LK_NEVER if there is none. */
lk_time_t lk_timers_earliest(const lk_timers_t *timers);

/* Stops and fires the earliest timer if it is due. */
bool lk_timers_fire_one(lk_timers_t *timers, lk_time_t now);

void lk_timers_clear(lk_timers_t *timers);

#endif
