#include "store/redis/redis_parts.h"

#include "store/redis/refusal.h"

#include <string.h>

enum {
    OPS_PER_CALL = 64, /* keeps Redis busy for well under 2 ms */
    KEYS_PER_OP = 2,
    MIGRATING_POLL_MS = 50,
    BYTES_PER_CALL = 256 * 1024
};

typedef struct call {
    lk_list_t hook;
    lk_command_t asking;
    lk_command_t command;
    lk_lane_t *lane;
    const lk_library_t *library;
    lk_time_t sent_at;
    uint64_t stamp;
    lk_list_t ops;
    size_t op_count;
    lk_list_t *acquires; /* the first of those that end `ops`, or `ops` itself */
} call_t;

static int64_t grace_of(const lk_redis_t *redis)
{
    return lk_format_grace_ms(redis->format, redis->setup.settings);
}

static lk_op_t *next_op(call_t *call)
{
    lk_list_t *hook = lk_list_pop(&call->ops);
    if (hook == NULL)
        return NULL;
    lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
    op->stage = LK_STAGE_QUEUED;
    return op;
}

static void resend_uncertain(call_t *call)
{
    call->lane->shard->redis->generation++;
    for (lk_op_t *op = NULL; (op = next_op(call)) != NULL;) {
        op->flags |= LK_FLAG_RESENT;
        op->asked_to = NULL;
        lk_redis_route(op);
    }
}

/* The call as a whole was refused, so none of it ran. */
static void on_refusal(call_t *call, const char *text)
{
    lk_lane_t *lane = call->lane;
    const bool missing = g_str_has_prefix(text, "ERR Function not found");
    const bool outdated = lk_reply_has_code(text, "OUTDATED");
    if (missing)
        lane->missing = call->library;
    if (lk_reply_has_code(text, "LOADING") || lk_reply_has_code(text, "CLUSTERDOWN"))
        lk_outage_see(&lane->shard->outage, call->sent_at, lk_now(), grace_of(lane->shard->redis));
    lk_error_t error;
    lk_explain_reply(&error, "FCALL", text);

    for (lk_op_t *op = NULL; (op = next_op(call)) != NULL;) {
        /* The function itself fails only at its very end, after its operations have run. */
        if (strstr(text, "user_function") != NULL)
            op->flags |= LK_FLAG_RESENT;
        if ((missing || outdated) && op->attempts < UINT8_MAX) {
            op->attempts++;
            lk_redis_route(op);
        } else if (lk_redis_redirect(lane->shard, op, text)) {
            continue;
        } else if (call->op_count > 1) {
            /* One operation's key or need for memory must not fail the others. */
            op->alone = true;
            lk_redis_route(op);
        } else {
            lk_redis_fail(op, &error);
        }
    }
}

static void report_own_head(const lk_redis_t *redis, const lk_op_t *op,
                            const lk_wire_result_t *result)
{
    const size_t skipped = redis->store.prefix_length;
    const lk_subject_t subject = {op->type, op->data + skipped,
                                  .name_length = (uint16_t)(op->key_length - skipped)};
    uint64_t serial = 0;
    uint64_t ticket = 0;
    if (lk_wire_own_head(result, &serial, &ticket))
        redis->setup.events->seen(redis->setup.owner, &subject, serial, ticket);
}

static void on_failure(lk_op_t *op, const lk_wire_result_t *result, lk_answer_t answer)
{
    lk_error_t error;
    lk_explain_result(&error, op, result, &answer);
    answer.outcome = LK_FAILED;
    answer.error = &error;
    op->pending.postponed = result->code == LK_CODE_LATER;
    if (op->pending.postponed)
        lk_redis_pause(op, result->wait_ms, &error);
    else
        lk_redis_answer(op, &answer);
}

static void on_success(lk_lane_t *lane, lk_op_t *op, const lk_wire_result_t *result,
                       lk_answer_t *answer)
{
    lk_redis_t *redis = lane->shard->redis;
    if (op->kind == LK_OP_ACQUIRE)
        redis->store.highest_ticket = MAX(redis->store.highest_ticket, answer->claim.ticket);
    if ((op->kind == LK_OP_ACQUIRE || op->kind == LK_OP_RENEW) && result->text.left > 0)
        report_own_head(redis, op, result);
    if (op->kind == LK_OP_HELLO)
        lk_route_deserted(redis->route, answer->hello.deserted_ms);
    if (op->kind == LK_OP_SCAN) {
        answer->scan.server = &lane->shard->node->address;
        answer->scan.connection = lane->shard->connections;
    }
    /* Wake-ups from a slot's new home do not reach subscribers, who stay on the old one. */
    if (op->asked_to != NULL && answer->outcome == LK_QUEUED)
        answer->claim.wait_ms = MIN(answer->claim.wait_ms, MIGRATING_POLL_MS);
    if (op->writes && (answer->outcome == LK_DONE || answer->outcome == LK_QUEUED))
        lk_lane_acknowledge(lane, op, answer);
    else
        lk_redis_answer(op, answer);
}

static void on_result(call_t *call, const lk_wire_result_t *result, lk_contact_t *contact)
{
    lk_op_t *op = next_op(call);
    lk_answer_t answer = {
        .opcode = op->kind,
        .uncertain = (op->flags & LK_FLAG_RESENT) != 0,
        .sent_at = call->sent_at,
        .contact = contact,
    };
    if (lk_wire_answer(result, op->store->prefix_length, &answer) && answer.outcome != LK_FAILED)
        on_success(call->lane, op, result, &answer);
    else
        on_failure(op, result, answer);
    lk_answer_clear(&answer);
}

static void note_other_grace(lk_shard_t *shard, int64_t other_ms)
{
    lk_redis_t *redis = shard->redis;
    const int64_t difference_ms = other_ms - grace_of(redis);
    char address[LK_ADDRESS_TEXT_SIZE];
    redis->longest_grace_ms = MAX(redis->longest_grace_ms, other_ms);
    if (difference_ms != 0 && difference_ms != shard->grace_difference_ms)
        redis->setup.events->grace_differs(
            redis->setup.owner, lk_address_text(&shard->node->address, address), other_ms);
    shard->grace_difference_ms = difference_ms;
}

/* False, having done nothing, unless the reply has an answer for each operation. */
static bool on_answers(call_t *call, const redisReply *reply)
{
    lk_lane_t *lane = call->lane;
    const lk_store_setup_t *setup = &lane->shard->redis->setup;
    lk_wire_result_t results[OPS_PER_CALL];
    const size_t count = call->op_count;
    lk_wire_news_t news;
    if (!lk_wire_reply(reply, count, results, &news) || (news.stamp == 0 && call->stamp == 0))
        return false;

    lk_lane_note_answer(lane, call->sent_at);
    lane->shard->trouble.status = LK_OK;
    lane->shard->replied_at = lk_now();
    lk_contact_t *contact = lk_contact_confirm(
        lane->shard, call->library, news.stamp != 0 ? news.stamp : call->stamp, call->sent_at);
    if (news.stamp != 0) {
        contact->incarnation = news.incarnation;
        note_other_grace(lane->shard, news.other_grace_ms);
    }
    for (size_t i = 0; i < count; i++)
        on_result(call, &results[i], contact);
    lk_wire_notices(&news.notices, setup->events, setup->owner);
    return true;
}

static void on_reply(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)failure;
    call_t *call = LK_CONTAINER(command, call_t, command);
    lk_lane_t *lane = call->lane;
    lane->shard->replied_at = 0;
    if (reply == NULL) {
        resend_uncertain(call);
    } else if (reply->type == REDIS_REPLY_ERROR) {
        on_refusal(call, reply->str);
    } else if (!on_answers(call, reply)) {
        char address[LK_ADDRESS_TEXT_SIZE];
        lk_error_t error;
        lk_error_set(&error, LK_UNAVAILABLE, "%s sent a malformed reply to FCALL",
                     lk_address_text(&lane->shard->node->address, address));
        lk_link_drop(lane->link, &error);
        resend_uncertain(call);
    }
    lk_list_remove(&call->hook);
    g_free(call);
    lk_lane_command_done(lane);
}

/* Its reply does not matter: if ASKING is refused, so is the call behind it. */
static void on_asking(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)reply;
    (void)failure;
    lk_lane_command_done(LK_CONTAINER(command, call_t, asking)->lane);
}

static lk_locus_t locus_of(const lk_redis_t *redis, const lk_op_t *op)
{
    return (lk_locus_t){&redis->store, op->type, op->data, op->key_length,
                        lk_route_is_sharded(redis->route)};
}

/* Fails an acquire that a cluster cannot serve in this format, and returns whether it did. */
static bool turn_away(const lk_redis_t *redis, lk_op_t *op)
{
    const lk_format_t *format = redis->format;
    if (op->kind != LK_OP_ACQUIRE || format->cluster_objection == NULL)
        return false;
    const lk_locus_t locus = locus_of(redis, op);
    const char *objection = format->cluster_objection(&locus);
    if (objection == NULL)
        return false;
    lk_error_t error;
    lk_error_set(&error, LK_UNSUPPORTED, "format=%s cannot keep this lock in a cluster: %s",
                 format->name, objection);
    lk_redis_fail(op, &error);
    return true;
}

/* Like operations cost less side by side, so a holder's release goes ahead of the acquires that
 * came just before it. They only find more room. */
static void seat(call_t *call, lk_op_t *op)
{
    const bool overtakes = lk_op_may_overtake(op);
    lk_list_append(overtakes ? call->acquires : &call->ops, &op->hook);
    if (op->kind == LK_OP_ACQUIRE && call->acquires == &call->ops)
        call->acquires = &op->hook;
    else if (op->kind != LK_OP_ACQUIRE && !overtakes)
        call->acquires = &call->ops;
    call->op_count++;
}

/* Moves to the call the operations at the front of the queue that can share it, and returns how
 * many left the queue. In a cluster each goes alone, so that a migrating slot redirects only it. */
static size_t gather(call_t *call, lk_list_t *queue, size_t most)
{
    lk_redis_t *redis = call->lane->shard->redis;
    const bool sharded = lk_route_is_sharded(redis->route);
    size_t taken = 0;
    size_t bytes = 0;
    size_t cost = 0;
    while (taken < most && cost < OPS_PER_CALL && !lk_list_is_empty(queue)) {
        lk_op_t *op = LK_CONTAINER(queue->next, lk_op_t, hook);
        const lk_library_t *library = lk_redis_library(redis, op->type);
        const bool alone = sharded || op->alone || op->key_length == 0;
        if (call->op_count > 0 && (alone || library != call->library || bytes > BYTES_PER_CALL))
            break;
        lk_list_pop(queue);
        taken++;
        if (op->pending.done == NULL && op->kind != LK_OP_RELEASE) {
            lk_redis_discard(op);
            continue;
        }
        if (sharded && turn_away(redis, op))
            continue;
        op->stage = LK_STAGE_SENT;
        seat(call, op);
        call->library = library;
        /* A waiter's place has to be looked for, in what may be a long list. */
        cost += op->kind == LK_OP_RENEW && (op->flags & LK_FLAG_HOLDING) == 0 ? 4 : 1;
        bytes += op->operands_length;
        if (alone)
            break;
    }
    return taken;
}

/* The server compares this with the time since this client's last call, so it is 0 unless the reply
 * to that very call has been read. */
static int64_t idle_ms(const call_t *call)
{
    const lk_shard_t *shard = call->lane->shard;
    const lk_lane_t *other = call->lane == &shard->main ? &shard->releases : &shard->main;
    const bool is_alone = call->lane->calls.next == &call->hook && lk_list_is_empty(&other->calls);
    return is_alone && shard->replied_at != 0
               ? MAX(call->sent_at - shard->replied_at, 0) / LK_MILLISECOND
               : 0;
}

static unsigned doubt_flags(const call_t *call, const lk_op_t *op)
{
    if (op->doubt_at == 0 || call->sent_at < op->doubt_at)
        return 0;
    const bool witnessed =
        lk_outage_covers(&call->lane->shard->outage, op->doubt_at, call->sent_at);
    return LK_FLAG_IN_DOUBT | (witnessed ? LK_FLAG_WITNESSED : 0);
}

static void pack_header(const call_t *call)
{
    const lk_shard_t *shard = call->lane->shard;
    const lk_redis_t *redis = shard->redis;
    const lk_settings_t *settings = redis->setup.settings;
    const lk_locus_t locus = locus_of(redis, LK_CONTAINER(call->ops.next, lk_op_t, hook));
    g_string_truncate(redis->name, 0);
    if (redis->format->wake_prefix != NULL)
        redis->format->wake_prefix(&locus, redis->name);
    g_string_truncate(redis->packed, 0);
    const lk_fcall_header_t header = {
        .database = settings->database,
        .grace_ms = grace_of(redis),
        .client_id = redis->setup.identity->id,
        .generation = redis->generation,
        .highest_ticket = redis->store.highest_ticket,
        .known_stamp = call->stamp,
        .longest_grace_ms = MAX(redis->longest_grace_ms, grace_of(redis)),
        .idle_ms = idle_ms(call),
        .keeps_ttl = shard->keeps_ttl,
        .sharded = locus.sharded,
        .elected = locus.sharded || settings->topology == LK_TOPOLOGY_SENTINEL,
        .wake_prefix = redis->name,
        .op_count = call->op_count,
    };
    lk_wire_put_header(redis->packed, &header);
}

typedef struct words {
    const char *texts[OPS_PER_CALL * KEYS_PER_OP + 4];
    size_t lengths[OPS_PER_CALL * KEYS_PER_OP + 4];
    size_t count;
} words_t;

static void add_word(words_t *words, const char *text, size_t length)
{
    words->texts[words->count] = text;
    words->lengths[words->count++] = length;
}

static void transmit(call_t *call, bool *writes)
{
    lk_lane_t *lane = call->lane;
    const lk_redis_t *redis = lane->shard->redis;
    GString *packed = redis->packed;
    enum {
        FUNCTION = 1,
        KEY_COUNT,
        KEYS
    };
    words_t words;
    words.count = 0;
    add_word(&words, "FCALL", strlen("FCALL"));
    add_word(&words, call->library->keep, strlen(call->library->keep));
    add_word(&words, NULL, 0);

    pack_header(call);
    size_t run = 0;
    LK_LIST_EACH (hook, &call->ops) {
        const lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (op->key_count > 0)
            add_word(&words, op->data, op->key_length);
        if (op->key_count > 1)
            add_word(&words, op->data + op->key_length, op->second_key_length);
        lk_wire_put_op(packed, &run, op, doubt_flags(call, op));
        if (lk_opcode_grows(op->kind))
            words.texts[FUNCTION] = call->library->grow;
        *writes |= op->writes;
    }
    if (LK_CONTAINER(call->ops.next, lk_op_t, hook)->asked_to != NULL)
        lk_lane_send(lane, &call->asking, 1, (const char *[]){"ASKING"}, NULL);
    char key_count[8];
    words.lengths[KEY_COUNT] =
        (size_t)g_snprintf(key_count, sizeof key_count, "%zu", words.count - KEYS);
    words.texts[KEY_COUNT] = key_count;
    add_word(&words, packed->str, packed->len);
    lk_lane_send(lane, &call->command, words.count, words.texts, words.lengths);
}

size_t lk_call_send(lk_lane_t *lane, lk_list_t *queue, size_t most, bool *writes)
{
    call_t *call = g_new(call_t, 1);
    *call = (call_t){
        .asking.done = on_asking,
        .command.done = on_reply,
        .lane = lane,
        .sent_at = lane->batch_at,
    };
    lk_list_init(&call->ops);
    call->acquires = &call->ops;
    const size_t taken = gather(call, queue, most);
    if (call->op_count == 0) {
        g_free(call);
        return taken;
    }
    lk_list_append(&lane->calls, &call->hook);
    call->stamp = lk_contact_stamp(lane->shard, call->library);
    transmit(call, writes);
    return taken;
}

void lk_call_discard_all(lk_lane_t *lane)
{
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&lane->calls)) != NULL;) {
        call_t *call = LK_CONTAINER(hook, call_t, hook);
        lk_redis_discard_all(&call->ops);
        g_free(call);
    }
}
