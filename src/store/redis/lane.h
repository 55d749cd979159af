/* The operations that wait for one connection.
 *
 * What arrives while a batch is in flight is the next batch. It leaves when that one is answered,
 * or sooner if it is big enough to keep Redis busy, or if the time would be spent on the wire. */
#ifndef LK_STORE_REDIS_LANE_H
#define LK_STORE_REDIS_LANE_H

#include "store/redis/fcall.h"

typedef struct lk_lane {
    const struct lk_lane_events *events;
    lk_pipe_t pipe;
    lk_fcalls_t fcalls;
    lk_writes_t writes;

    lk_list_t urgent;
    lk_list_t routine;
    size_t arrivals; /* since the last batch */
    lk_task_t pump;
    lk_timer_t pacing;
    lk_time_t batch_at;
    uint64_t batches_sent;
    uint64_t batch_ends[LK_BATCHES_IN_FLIGHT]; /* `commands_sent` after each of the latest */

    lk_command_t load;
    const lk_library_t *loading;
} lk_lane_t;

/* Called only from the loop. */
typedef struct lk_lane_events {
    void (*up)(lk_lane_t *lane);

    /* What was in flight has been routed again. What is queued is still here. */
    void (*down)(lk_lane_t *lane, const lk_error_t *error);

    /* Before each batch, and may send a command ahead of it. After false, the lane asks again when
     * a command is done, an operation arrives, or lk_lane_witnessed() is called. */
    bool (*may_send)(lk_lane_t *lane, lk_time_t now);
} lk_lane_events_t;

/* It connects when it first has work. */
void lk_lane_init(lk_lane_t *lane, lk_primary_t *primary, const lk_lane_events_t *events);

/* Frees its operations without completing them. */
void lk_lane_clear(lk_lane_t *lane);

void lk_lane_enqueue(lk_lane_t *lane, lk_redis_op_t *op);

/* Moves the operations that have not been sent to the end of `ops`. */
void lk_lane_take_queued(lk_lane_t *lane, lk_list_t *ops);

/* Goes on with what was waiting for the route's witnesses. */
void lk_lane_witnessed(lk_lane_t *lane);

#endif
