/* Holds the answer to a write back until the write counts, by the rule at lk_node_t. */
#include "store/redis/redis_parts.h"

#include "store/redis/refusal.h"

/* Redis holds back everything behind a WAIT, so it is kept short and repeated. */
#define WAIT_SLICE_MS "100"

#define ASK_AGAIN_AFTER (200 * LK_MILLISECOND)

/* While the witnesses give no word, only all the replicas will do. */
static unsigned acks_to_await(const lk_node_t *node, lk_write_t write)
{
    return node->obstacle != NULL ? node->replicas : MAX(node->prompt, node->needed[write]);
}

static bool counts(const lk_node_t *node, const lk_op_t *op)
{
    return op->acks >= node->replicas || (node->witnessed_at >= op->answered_at &&
                                          op->acks >= MAX(node->prompt, node->needed[op->write]));
}

static void ask_witnesses(const lk_lane_t *lane)
{
    lk_route_ask_witnesses(lane->shard->redis->route, lane->shard->node);
}

void lk_lane_ask_again(lk_timer_t *timer)
{
    lk_lane_t *lane = LK_CONTAINER(timer, lk_lane_t, ask_again);
    if (lk_list_is_empty(&lane->unacknowledged))
        return;
    ask_witnesses(lane);
    lk_timer_start(lane->shard->redis->setup.loop, timer, lk_now() + ASK_AGAIN_AFTER);
}

void lk_lane_acknowledge(lk_lane_t *lane, lk_op_t *op, const lk_answer_t *answer)
{
    const lk_node_t *node = lane->shard->node;
    if (node->replicas == 0) {
        lk_redis_answer(op, answer);
        return;
    }
    lane->write_sent_at = answer->sent_at;
    lane->write_answered_at = lk_now();
    if (node->prompt < node->replicas)
        ask_witnesses(lane);
    if (op->finished || op->kind == LK_OP_PING) {
        lk_redis_answer(op, answer);
        return;
    }
    lk_answer_t *held = g_new(lk_answer_t, 1);
    *held = lk_answer_keep(answer);
    lk_contact_ref(held->contact);
    op->held_answer = held;
    op->answered_at = lane->write_answered_at;
    op->acks = 0;
    op->stage = LK_STAGE_UNACKNOWLEDGED;
    lk_list_append(&lane->unacknowledged, &op->hook);
    lane->acks_lacking = MAX(lane->acks_lacking, acks_to_await(node, op->write));
    if (!lk_timer_is_running(&lane->ask_again))
        lk_timer_start(lane->shard->redis->setup.loop, &lane->ask_again,
                       op->answered_at + ASK_AGAIN_AFTER);
}

void lk_lane_complete_writes(lk_lane_t *lane)
{
    lk_shard_t *shard = lane->shard;
    lk_contacts_confirm(shard);
    lk_list_t ready;
    lk_list_init(&ready);
    lane->acks_lacking = 0;
    LK_LIST_EACH (hook, &lane->unacknowledged) {
        const lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        const unsigned awaited = acks_to_await(shard->node, op->write);
        if (counts(shard->node, op)) {
            lk_list_remove(hook);
            lk_list_append(&ready, hook);
        } else if (op->acks < awaited) {
            lane->acks_lacking = MAX(lane->acks_lacking, awaited);
        }
    }
    if (lk_list_is_empty(&lane->unacknowledged))
        lk_timer_stop(shard->redis->setup.loop, &lane->ask_again);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&ready)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        lk_releases_forget(shard, op->held_answer->sent_at);
        lk_redis_answer(op, op->held_answer);
    }
}

/* WAIT speaks only for writes on its own connection, so they have to be made again. */
void lk_lane_write_again(lk_lane_t *lane)
{
    lane->write_sent_at = lane->write_answered_at = 0;
    lane->acks_lacking = 0;
    LK_LIST_EACH (hook, &lane->unacknowledged) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        lk_contact_unref(op->held_answer->contact);
        lk_answer_clear(op->held_answer);
        g_clear_pointer(&op->held_answer, g_free);
        op->flags |= LK_FLAG_RESENT;
        op->asked_to = NULL;
    }
    lk_redis_route_all(&lane->unacknowledged);
}

static void take_count(lk_lane_t *lane, unsigned acks, unsigned awaited)
{
    lk_shard_t *shard = lane->shard;
    lk_node_t *node = shard->node;
    if (acks < awaited || acks > node->prompt)
        lk_route_count_acks(node, acks);
    LK_LIST_EACH (hook, &lane->unacknowledged) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        op->acks = (uint16_t)MAX(op->acks, acks);
    }
    if (acks >= node->replicas) {
        shard->followed_at = MAX(shard->followed_at, lane->write_sent_at);
        node->obstacle = NULL;
    } else if (acks < awaited) {
        lane->short_of_replicas = true;
        shard->survey_due = 0;
        lk_route_suspect(shard->redis->route, node);
        if (node->witnessed_at < lane->write_answered_at)
            ask_witnesses(lane);
    }
    lk_lane_complete_writes(lane);
}

static void on_wait(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)failure;
    const struct lk_batch *batch = LK_CONTAINER(command, struct lk_batch, wait);
    lk_lane_t *lane = batch->lane;
    lk_error_t error;
    lane->short_of_replicas = false;
    if (reply == NULL) {
        /* The link is down, and its writes will be made again. */
    } else if (reply->type == REDIS_REPLY_INTEGER) {
        take_count(lane, (unsigned)CLAMP(reply->integer, 0, UINT16_MAX), batch->acks_awaited);
    } else if (reply->type == REDIS_REPLY_ERROR && lk_reply_is_forbidden(reply->str)) {
        lk_explain_reply(&error, "WAIT", reply->str);
        lane->acks_lacking = 0;
        for (lk_list_t *hook = NULL; (hook = lk_list_pop(&lane->unacknowledged)) != NULL;)
            lk_redis_fail(LK_CONTAINER(hook, lk_op_t, hook), &error);
        ask_witnesses(lane); /* for the pings */
    } else {
        lk_error_set(&error, LK_UNAVAILABLE, "Redis refused WAIT: %s",
                     reply->type == REDIS_REPLY_ERROR ? reply->str : "malformed reply");
        lk_link_drop(lane->link, &error);
    }
    lk_lane_command_done(lane);
}

void lk_lane_await_replicas(lk_lane_t *lane, struct lk_batch *batch)
{
    const unsigned acks =
        MAX(lane->acks_lacking, acks_to_await(lane->shard->node, LK_WRITE_RENEWAL));
    if (acks == 0)
        return;
    char count[16];
    g_snprintf(count, sizeof count, "%u", acks);
    const char *const argv[] = {"WAIT", count, WAIT_SLICE_MS};
    *batch = (struct lk_batch){.lane = lane, .wait.done = on_wait, .acks_awaited = acks};
    lk_lane_send(lane, &batch->wait, G_N_ELEMENTS(argv), argv, NULL);
}

void lk_lane_explain_unacknowledged(const lk_op_t *op, lk_error_t *error)
{
    const lk_shard_t *shard = op->lane->shard;
    const lk_node_t *node = shard->node;
    const unsigned needed = MAX(node->prompt, node->needed[op->write]);
    char address[LK_ADDRESS_TEXT_SIZE];
    lk_address_text(&node->address, address);
    if (node->obstacle != NULL)
        lk_error_set(error, LK_UNAVAILABLE, "%s may no longer be the primary: %s", address,
                     node->obstacle);
    else
        lk_error_set(error, LK_UNAVAILABLE,
                     "the %u replica(s) of %s that must acknowledge a write did not in "
                     "%" G_GINT64_FORMAT " ms; check replication, or set replica_acks",
                     op->acks < needed ? needed : node->replicas, address,
                     shard->redis->setup.settings->timeout_ms);
}
