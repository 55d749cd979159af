/* What arrives while a batch is in flight is the next batch. It leaves when that one is answered,
 * or sooner if it is big enough to keep Redis busy, or if the time would be spent on the wire. */
#include "store/redis/redis_parts.h"

#include "store/redis/refusal.h"

#include <string.h>

enum {
    URGENT_PER_BATCH = 1024,
    WORTH_A_BATCH = 32,
    WAITS_IN_FLIGHT = 4,
    ROUTINE_PER_BATCH = 128 /* a caller may have to wait behind them */
};

#define FAR_AWAY (300 * LK_MICROSECOND)
#define SHORTEST_GAP (40 * LK_MICROSECOND)

static lk_loop_t *loop_of(const lk_lane_t *lane)
{
    return lane->shard->redis->setup.loop;
}

static void tell_reply_due(const lk_lane_t *lane, bool due)
{
    const lk_store_setup_t *setup = &lane->shard->redis->setup;
    setup->events->reply_due(setup->owner, due);
}

static bool has_work(const lk_lane_t *lane)
{
    return !lk_list_is_empty(&lane->urgent) || !lk_list_is_empty(&lane->routine) ||
           lane->acks_lacking > 0;
}

static bool is_answered(const lk_lane_t *lane, uint64_t batches_ago)
{
    const uint64_t slot = (lane->batches_sent - batches_ago) % LK_BATCHES_IN_FLIGHT;
    return lane->batches[slot].last_command <= lane->commands_sent - lane->in_flight;
}

/* When the next batch may leave. */
static lk_time_t departure(const lk_lane_t *lane)
{
    if (lane->in_flight == 0)
        return 0;
    /* If replicas stop answering, each WAIT that is under way holds the lane up for a slice. */
    const int depth = lane->shard->node->replicas > 0 ? WAITS_IN_FLIGHT : LK_BATCHES_IN_FLIGHT;
    if (lane->missing != NULL || lane->loading != NULL || lane->short_of_replicas ||
        lane->quickest == LK_NEVER || !is_answered(lane, (uint64_t)depth))
        return LK_NEVER;
    const bool far_away = lane->quickest >= FAR_AWAY;
    if (lane->arrivals >= WORTH_A_BATCH && (far_away || is_answered(lane, 2)))
        return 0;
    if (!far_away || lane->congested ||
        (lk_list_is_empty(&lane->urgent) && lk_list_is_empty(&lane->routine)))
        return LK_NEVER;
    return lane->batch_at + MAX(lane->quickest / depth, SHORTEST_GAP);
}

static void schedule(lk_lane_t *lane)
{
    const lk_time_t due = departure(lane);
    if (due == 0 || (due != LK_NEVER && due <= lk_now()))
        lk_loop_defer(loop_of(lane), &lane->pump);
    else if (due != LK_NEVER)
        lk_timer_start(loop_of(lane), &lane->pacing, due);
}

static void on_pacing(lk_timer_t *timer)
{
    schedule(LK_CONTAINER(timer, lk_lane_t, pacing));
}

void lk_lane_enqueue(lk_lane_t *lane, lk_op_t *op)
{
    op->lane = lane;
    op->stage = LK_STAGE_QUEUED;
    lk_list_append(op->routine ? &lane->routine : &lane->urgent, &op->hook);
    lane->arrivals++;
    schedule(lane);
}

void lk_lane_take_queued(lk_lane_t *lane, lk_list_t *ops)
{
    lk_list_splice(ops, &lane->urgent);
    lk_list_splice(ops, &lane->routine);
}

void lk_lane_send(lk_lane_t *lane, lk_command_t *command, size_t argc, const char *const *argv,
                  const size_t *lengths)
{
    lane->in_flight++;
    lane->commands_sent++;
    lk_link_send(lane->link, command, argc, argv, lengths);
}

void lk_lane_command_done(lk_lane_t *lane)
{
    lane->in_flight--;
    tell_reply_due(lane, false);
    schedule(lane);
}

void lk_lane_note_answer(lk_lane_t *lane, lk_time_t sent_at)
{
    lane->answered_at = sent_at;
    if (lane->quickest >= FAR_AWAY) {
        const lk_time_t round_trip = lk_now() - sent_at;
        lane->quickest = MIN(lane->quickest, round_trip);
        lane->congested = round_trip > lane->quickest + lane->quickest / 2;
    }
}

void lk_lane_witnessed(lk_lane_t *lane)
{
    lk_lane_complete_writes(lane);
    schedule(lane);
}

static void explain_load(lk_error_t *error, const lk_library_t *library, const char *text)
{
    if (library->kind != NULL && g_str_has_prefix(text, "ERR Error "))
        lk_error_set(error, LK_INVALID, "the rule of type \"%s\" does not compile: %s",
                     library->kind->name, text);
    else
        lk_explain_reply(error, "FUNCTION LOAD", text);
}

static void on_load(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)failure;
    lk_lane_t *lane = LK_CONTAINER(command, lk_lane_t, load);
    const lk_library_t *library = g_steal_pointer(&lane->loading);
    lk_lane_command_done(lane);
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR || strstr(reply->str, "already exists"))
        return;

    lk_error_t error;
    explain_load(&error, library, reply->str);
    lk_list_t ops;
    lk_list_init(&ops);
    lk_lane_take_queued(lane, &ops);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&ops)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (lk_redis_library(lane->shard->redis, op->type) != library)
            lk_lane_enqueue(lane, op);
        else if (!lk_redis_redirect(lane->shard, op, reply->str))
            lk_redis_fail(op, &error);
    }
}

static void send_load(lk_lane_t *lane)
{
    lane->loading = g_steal_pointer(&lane->missing);
    const char *const argv[] = {"FUNCTION", "LOAD", lane->loading->text};
    lk_lane_send(lane, &lane->load, G_N_ELEMENTS(argv), argv, NULL);
}

static void send_batch(lk_lane_t *lane, bool was_idle)
{
    struct lk_batch *batch = &lane->batches[lane->batches_sent++ % LK_BATCHES_IN_FLIGHT];
    bool writes = false;
    lane->arrivals = 0;
    lk_timer_stop(loop_of(lane), &lane->pacing);
    for (size_t left = URGENT_PER_BATCH; left > 0 && !lk_list_is_empty(&lane->urgent);)
        left -= lk_call_send(lane, &lane->urgent, left, &writes);
    for (size_t left = ROUTINE_PER_BATCH; left > 0 && !lk_list_is_empty(&lane->routine);)
        left -= lk_call_send(lane, &lane->routine, left, &writes);
    if (writes || (was_idle && lane->acks_lacking > 0))
        lk_lane_await_replicas(lane, batch);
    batch->last_command = lane->commands_sent;
    if (lane->in_flight > 0 && lane->quickest < FAR_AWAY)
        tell_reply_due(lane, true);
    if (lane->in_flight > 0 || has_work(lane))
        schedule(lane);
}

static void pump(lk_task_t *task)
{
    lk_lane_t *lane = LK_CONTAINER(task, lk_lane_t, pump);
    lk_shard_t *shard = lane->shard;
    if (!has_work(lane))
        return;
    const lk_time_t now = lk_now();
    if (now < departure(lane))
        return;
    if (!lk_link_is_up(lane->link)) {
        lk_link_open(lane->link);
        return;
    }
    const bool was_idle = lane->in_flight == 0;
    lane->batch_at = now;
    if (lane == &shard->main) {
        if (shard->fit && (shard->node->redial || !lk_route_is_current(shard->redis->route, now)))
            return;
        lk_shard_survey_if_due(shard, lane->batch_at);
        if (!shard->fit)
            return;
    }
    if (lane->missing != NULL)
        send_load(lane);
    else
        send_batch(lane, was_idle);
}

static void on_up(void *owner)
{
    lk_lane_t *lane = owner;
    lane->quickest = LK_NEVER;
    lk_shard_link_up(lane);
    lk_loop_defer(loop_of(lane), &lane->pump);
}

static void on_down(void *owner, const lk_error_t *error)
{
    lk_lane_t *lane = owner;
    lane->missing = NULL;
    lk_lane_write_again(lane);
    lk_shard_link_down(lane, error);
}

void lk_lane_init(lk_lane_t *lane, lk_shard_t *shard)
{
    static const lk_link_events_t events = {.up = on_up, .down = on_down};
    const lk_redis_t *redis = shard->redis;
    *lane = (lk_lane_t){.shard = shard,
                        .pump.run = pump,
                        .pacing.fire = on_pacing,
                        .ask_again.fire = lk_lane_ask_again,
                        .quickest = LK_NEVER,
                        .load.done = on_load};
    lk_list_init(&lane->urgent);
    lk_list_init(&lane->routine);
    lk_list_init(&lane->calls);
    lk_list_init(&lane->unacknowledged);
    lane->link =
        lk_link_new(redis->setup.loop, &shard->node->address, &redis->link_options, &events, lane);
}

void lk_lane_clear(lk_lane_t *lane)
{
    lk_link_free(lane->link);
    lk_list_remove(&lane->pump.hook);
    lk_timer_stop(loop_of(lane), &lane->pacing);
    lk_timer_stop(loop_of(lane), &lane->ask_again);
    lk_call_discard_all(lane);
    lk_redis_discard_all(&lane->urgent);
    lk_redis_discard_all(&lane->routine);
    lk_redis_discard_all(&lane->unacknowledged);
}
