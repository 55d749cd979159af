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

/* Redis holds back everything behind a WAIT, so it is kept short and repeated. */
#define WAIT_SLICE_MS "100"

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
           !lk_list_is_empty(&lane->unacknowledged);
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
    const int depth = lane->shard->node->acks > 0 ? WAITS_IN_FLIGHT : LK_BATCHES_IN_FLIGHT;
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
    lk_list_append((op->flags & LK_OP_ROUTINE) != 0 ? &lane->routine : &lane->urgent, &op->hook);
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

void lk_lane_acknowledge(lk_lane_t *lane, lk_op_t *op, const lk_answer_t *answer)
{
    if (lane->shard->node->acks == 0 || op->finished) {
        lk_redis_answer(op, answer);
        return;
    }
    lk_answer_t *held = g_new(lk_answer_t, 1);
    *held = lk_answer_keep(answer);
    lk_contact_ref(held->contact);
    op->held_answer = held;
    op->stage = LK_STAGE_UNACKNOWLEDGED;
    lk_list_append(&lane->unacknowledged, &op->hook);
}

/* WAIT speaks only for writes on its own connection, so they have to be made again. */
static void write_again(lk_lane_t *lane)
{
    LK_LIST_EACH (hook, &lane->unacknowledged) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        lk_contact_unref(op->held_answer->contact);
        lk_answer_clear(op->held_answer);
        g_clear_pointer(&op->held_answer, g_free);
        op->flags |= LK_OP_RESENT;
        op->asked_to = NULL;
    }
    lk_redis_route_all(&lane->unacknowledged);
}

static void on_wait(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)failure;
    lk_lane_t *lane = LK_CONTAINER(command, struct lk_batch, wait)->lane;
    lk_shard_t *shard = lane->shard;
    lane->short_of_replicas = false;
    lk_lane_command_done(lane);
    if (reply == NULL || lk_list_is_empty(&lane->unacknowledged))
        return;

    lk_list_t *hook = NULL;
    lk_error_t error;
    if (reply->type == REDIS_REPLY_INTEGER && reply->integer >= shard->node->acks) {
        const lk_op_t *last = LK_CONTAINER(lane->unacknowledged.prev, lk_op_t, hook);
        lk_releases_forget(shard, last->held_answer->sent_at);
        while ((hook = lk_list_pop(&lane->unacknowledged)) != NULL) {
            lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
            lk_redis_answer(op, op->held_answer);
        }
    } else if (reply->type == REDIS_REPLY_INTEGER) {
        lane->short_of_replicas = true;
        shard->survey_due = 0;
        lk_route_suspect(shard->redis->route, shard->node);
    } else if (reply->type == REDIS_REPLY_ERROR && lk_reply_is_forbidden(reply->str)) {
        lk_explain_reply(&error, "WAIT", reply->str);
        while ((hook = lk_list_pop(&lane->unacknowledged)) != NULL)
            lk_redis_fail(LK_CONTAINER(hook, lk_op_t, hook), &error);
    } else {
        lk_error_set(&error, LK_UNAVAILABLE, "Redis refused WAIT: %s",
                     reply->type == REDIS_REPLY_ERROR ? reply->str : "malformed reply");
        lk_link_drop(lane->link, &error);
    }
}

static void send_wait(lk_lane_t *lane, struct lk_batch *batch)
{
    char count[16];
    g_snprintf(count, sizeof count, "%u", lane->shard->node->acks);
    const char *const argv[] = {"WAIT", count, WAIT_SLICE_MS};
    *batch = (struct lk_batch){.lane = lane, .wait.done = on_wait};
    lk_lane_send(lane, &batch->wait, G_N_ELEMENTS(argv), argv, NULL);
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
    if ((writes && lane->shard->node->acks > 0) ||
        (was_idle && !lk_list_is_empty(&lane->unacknowledged)))
        send_wait(lane, batch);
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
    write_again(lane);
    lk_shard_link_down(lane, error);
}

void lk_lane_init(lk_lane_t *lane, lk_shard_t *shard)
{
    static const lk_link_events_t events = {.up = on_up, .down = on_down};
    const lk_redis_t *redis = shard->redis;
    *lane = (lk_lane_t){.shard = shard,
                        .pump.run = pump,
                        .pacing.fire = on_pacing,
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
    lk_call_discard_all(lane);
    lk_redis_discard_all(&lane->urgent);
    lk_redis_discard_all(&lane->routine);
    lk_redis_discard_all(&lane->unacknowledged);
}
