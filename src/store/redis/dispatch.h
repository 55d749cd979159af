/* An operation between lanes: finding its primary, pausing it, and completing it. Whoever cannot go
 * on with an operation hands it back here. */
#ifndef LK_STORE_REDIS_DISPATCH_H
#define LK_STORE_REDIS_DISPATCH_H

#include "store/redis/context.h"
#include "store/redis/op.h"

typedef struct lk_dispatch {
    lk_redis_context_t *context;
    lk_list_t unrouted; /* operations whose primary is not known yet */
    lk_list_t paused;
    lk_task_t routing;
    lk_error_t route_trouble;
    const struct lk_dispatch_events *events;
} lk_dispatch_t;

typedef struct lk_dispatch_events {
    /* Takes the operation over, and gives it a `lane`. */
    void (*enqueue)(lk_dispatch_t *dispatch, lk_node_t *node, lk_redis_op_t *op);

    /* These are asked about an operation that has a lane and has reached its deadline: when the
     * last FCALL that the lane has an answer to was sent, and what has held the operation up. */
    lk_time_t (*answered_at)(const lk_redis_op_t *op);
    void (*explain_delay)(const lk_redis_op_t *op, lk_error_t *error);
} lk_dispatch_events_t;

void lk_dispatch_init(lk_dispatch_t *dispatch, lk_redis_context_t *context,
                      const lk_dispatch_events_t *events);
void lk_dispatch_clear(lk_dispatch_t *dispatch);

void lk_dispatch_route_changed(lk_dispatch_t *dispatch);
void lk_dispatch_route_failed(lk_dispatch_t *dispatch, const lk_error_t *error);

/* An operation that has not started. */
lk_redis_op_t *lk_dispatch_pack(lk_dispatch_t *dispatch, const lk_op_t *op, lk_answer_cb done,
                                void *owner);

/* Calls `done` unless that has been done, and leaves the operation with the caller. */
void lk_dispatch_report(lk_redis_op_t *op, const lk_answer_t *answer);

/* Whether some attempt may have run that has not been answered. */
bool lk_dispatch_is_uncertain(const lk_redis_op_t *op);

/* All of the following take the operation over, off any list that it is on, and may free it. */

void lk_dispatch_start(lk_redis_op_t *op);
void lk_dispatch_route(lk_redis_op_t *op);
void lk_dispatch_route_all(lk_list_t *ops);

/* Routes it after `wait_ms`, or with 0 after a backoff. `why` is its error if it times out. */
void lk_dispatch_pause(lk_redis_op_t *op, int64_t wait_ms, const lk_error_t *why);

/* Acts on an error reply from `node`. False, having done nothing, if it is no matter of routing. */
bool lk_dispatch_redirect(lk_redis_op_t *op, lk_node_t *node, const char *text);

void lk_dispatch_answer(lk_redis_op_t *op, const lk_answer_t *answer);
void lk_dispatch_fail(lk_redis_op_t *op, const lk_error_t *error);

/* Without calling `done`. */
void lk_dispatch_discard(lk_redis_op_t *op);
void lk_dispatch_discard_all(lk_list_t *ops);

#endif
