#include "base/timers.h"

#include <glib.h>

typedef struct lk_timer_entry {
    lk_time_t due;
    lk_timer_t *timer;
} entry_t;

static void put(lk_timers_t *timers, size_t index, entry_t entry)
{
    timers->heap[index] = entry;
    entry.timer->index = index;
}

/* Moves the gap at `index` up or down to where `entry` belongs. */
static void sift(lk_timers_t *timers, size_t index, entry_t entry)
{
    const entry_t *heap = timers->heap;
    for (; index > 1 && heap[index / 2].due > entry.due; index /= 2)
        put(timers, index, heap[index / 2]);
    for (size_t child = 2 * index; child <= timers->count; index = child, child *= 2) {
        if (child < timers->count && heap[child + 1].due < heap[child].due)
            child++;
        if (heap[child].due >= entry.due)
            break;
        put(timers, index, heap[child]);
    }
    put(timers, index, entry);
}

void lk_timers_set(lk_timers_t *timers, lk_timer_t *timer, lk_time_t due)
{
    size_t index = timer->index;
    if (due == LK_NEVER) {
        if (index == 0)
            return;
        timer->index = 0;
        const entry_t last = timers->heap[timers->count--];
        if (last.timer != timer)
            sift(timers, index, last);
        return;
    }
    if (index == 0) {
        index = ++timers->count;
        if (index >= timers->capacity) {
            timers->capacity = MAX(64, 2 * timers->capacity);
            timers->heap = g_renew(entry_t, timers->heap, timers->capacity);
        }
    }
    sift(timers, index, (entry_t){due, timer});
}

lk_time_t lk_timers_earliest(const lk_timers_t *timers)
{
    return timers->count == 0 ? LK_NEVER : timers->heap[1].due;
}

bool lk_timers_fire_one(lk_timers_t *timers, lk_time_t now)
{
    if (timers->count == 0 || timers->heap[1].due > now)
        return false;
    lk_timer_t *timer = timers->heap[1].timer;
    lk_timers_set(timers, timer, LK_NEVER);
    timer->fire(timer);
    return true;
}

void lk_timers_clear(lk_timers_t *timers)
{
    g_free(timers->heap);
    *timers = (lk_timers_t){0};
}
