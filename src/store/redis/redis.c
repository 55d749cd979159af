#include "store/redis/redis.h"

#include "base/backoff.h"
#include "store/redis/redis_parts.h"
#include "store/redis/refusal.h"

#include <string.h>

enum {
    FREE_REDIRECTS = 3 /* before a pause, in case two nodes point at each other */
};

static lk_redis_t *redis_of(const lk_op_t *op)
{
    return LK_CONTAINER(op->store, lk_redis_t, store);
}

const lk_library_t *lk_redis_library(lk_redis_t *redis, const lk_type_spec_t *kind)
{
    const lk_type_spec_t *ruled = kind != NULL && kind->rule != NULL ? kind : NULL;
    for (guint i = 0; i < redis->libraries->len; i++) {
        const lk_library_t *library = redis->libraries->pdata[i];
        if (library->kind == ruled)
            return library;
    }
    lk_library_t *library = lk_library_new(redis->format, ruled);
    g_ptr_array_add(redis->libraries, library);
    return library;
}

void lk_redis_discard(lk_op_t *op)
{
    lk_list_remove(&op->hook);
    lk_timer_stop(redis_of(op)->setup.loop, &op->timer);
    lk_redis_op_free(op);
}

void lk_redis_discard_all(lk_list_t *ops)
{
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(ops)) != NULL;)
        lk_redis_discard(LK_CONTAINER(hook, lk_op_t, hook));
}

static void report(lk_op_t *op, const lk_answer_t *answer)
{
    const bool first = !op->finished;
    op->finished = true;
    lk_timer_stop(redis_of(op)->setup.loop, &op->timer);
    if (first && op->pending.done != NULL)
        op->pending.done(op->pending.owner, answer);
    op->pending.done = NULL;
}

void lk_redis_answer(lk_op_t *op, const lk_answer_t *answer)
{
    lk_list_remove(&op->hook);
    report(op, answer);
    if (op->kind == LK_OP_RELEASE && answer->outcome == LK_DONE &&
        op->lane->shard->node->replicas > 0)
        lk_releases_keep(op->lane->shard, op, lk_now());
    else
        lk_redis_op_free(op);
}

static lk_answer_t failure(const lk_op_t *op, const lk_error_t *error)
{
    return (lk_answer_t){
        .opcode = op->kind,
        .outcome = LK_FAILED,
        .error = error,
        .uncertain = (op->flags & LK_FLAG_RESENT) != 0 || op->stage == LK_STAGE_SENT ||
                     op->stage == LK_STAGE_UNACKNOWLEDGED,
    };
}

void lk_redis_fail(lk_op_t *op, const lk_error_t *error)
{
    const lk_answer_t answer = failure(op, error);
    lk_redis_answer(op, &answer);
}

bool lk_redis_withdraw(lk_pending_t *pending)
{
    lk_op_t *op = LK_CONTAINER(pending, lk_op_t, pending);
    const bool may_have_run = failure(op, NULL).uncertain;
    op->pending.done = NULL;
    if (op->stage != LK_STAGE_SENT)
        lk_redis_discard(op);
    return may_have_run;
}

bool lk_redis_is_sharded(const lk_store_t *store)
{
    return lk_route_is_sharded(LK_CONTAINER(store, const lk_redis_t, store)->route);
}

static lk_node_t *destination(lk_redis_t *redis, const lk_op_t *op)
{
    if (op->pinned_to != NULL)
        return op->pinned_to;
    if (op->asked_to != NULL)
        return op->asked_to;
    if (op->key_length > 0)
        return lk_route_locate(redis->route, op->data, op->key_length);
    lk_node_t *node = lk_route_primary(redis->route, op->shard);
    return node != NULL ? node : lk_route_primary(redis->route, 0);
}

void lk_redis_route(lk_op_t *op)
{
    lk_redis_t *redis = redis_of(op);
    if (op->finished || (op->pending.done == NULL && op->kind != LK_OP_RELEASE)) {
        lk_redis_discard(op);
        return;
    }
    lk_list_remove(&op->hook);
    lk_node_t *node = destination(redis, op);
    if (node == NULL || op->kind == LK_OP_DISCOVER) {
        op->stage = LK_STAGE_UNROUTED;
        op->lane = NULL;
        lk_list_append(&redis->unrouted, &op->hook);
        if (node != NULL)
            lk_loop_defer(redis->setup.loop, &redis->routing);
        return;
    }
    /* Only the main lane waits for the survey that says how keys are to be kept. */
    lk_shard_t *shard = lk_shard_of(redis, node);
    const bool overtakes = lk_op_may_overtake(op) && node->replicas > 0 && shard->fit;
    lk_lane_enqueue(overtakes ? &shard->releases : &shard->main, op);
}

void lk_redis_route_all(lk_list_t *ops)
{
    lk_list_t moving;
    lk_list_init(&moving);
    lk_list_splice(&moving, ops);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&moving)) != NULL;)
        lk_redis_route(LK_CONTAINER(hook, lk_op_t, hook));
}

static void route_unrouted(lk_task_t *task)
{
    lk_redis_t *redis = LK_CONTAINER(task, lk_redis_t, routing);
    lk_list_t waiting;
    lk_list_init(&waiting);
    lk_list_splice(&waiting, &redis->unrouted);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&waiting)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        lk_answer_t answer = {.opcode = LK_OP_DISCOVER, .outcome = LK_DONE};
        while (op->kind == LK_OP_DISCOVER &&
               lk_route_primary(redis->route, answer.discover.shards) != NULL)
            answer.discover.shards++;
        if (answer.discover.shards > 0)
            lk_redis_answer(op, &answer);
        else
            lk_redis_route(op);
    }
}

void lk_redis_pause(lk_op_t *op, int64_t wait_ms, const lk_error_t *why)
{
    lk_redis_t *redis = redis_of(op);
    if (op->finished) {
        lk_redis_discard(op);
        return;
    }
    const lk_time_t now = lk_now();
    const lk_time_t resume_at = wait_ms > 0
                                    ? lk_after_ms(now, wait_ms)
                                    : now + lk_backoff(4 * LK_MILLISECOND, 100 * LK_MILLISECOND,
                                                       op->attempts, (uint64_t)now);
    op->attempts = (uint8_t)MIN(op->attempts + 1, UINT8_MAX);
    g_free(op->trouble);
    op->trouble = g_memdup2(why, sizeof *why);
    op->stage = LK_STAGE_PAUSED;
    op->asked_to = NULL;
    lk_list_remove(&op->hook);
    lk_list_append(&redis->paused, &op->hook);
    lk_timer_start(redis->setup.loop, &op->timer, MIN(resume_at, op->deadline));
}

bool lk_redis_redirect(lk_shard_t *shard, lk_op_t *op, const char *text)
{
    lk_node_t *target = NULL;
    const lk_verdict_t verdict = lk_route_judge(shard->redis->route, shard->node, text, &target);
    if (verdict == LK_VERDICT_DONE)
        return false;
    if (verdict != LK_VERDICT_LATER && op->attempts % (FREE_REDIRECTS + 1) < FREE_REDIRECTS) {
        op->attempts++;
        op->asked_to = verdict == LK_VERDICT_ASK ? target : NULL;
        lk_redis_route(op);
        return true;
    }
    char address[LK_ADDRESS_TEXT_SIZE];
    lk_error_t why;
    lk_error_set(&why, LK_UNAVAILABLE, "Redis at %s says %s",
                 lk_address_text(&shard->node->address, address), text);
    if (lk_reply_has_code(text, "READONLY")) {
        shard->survey_due = 0;
        lk_link_drop(shard->releases.link, &why);
    }
    lk_redis_pause(op, 0, &why);
    return true;
}

static void explain_timeout(const lk_op_t *op, lk_error_t *error)
{
    const lk_redis_t *redis = redis_of(op);
    const int64_t timeout_ms = redis->setup.settings->timeout_ms;
    const lk_shard_t *shard = op->lane != NULL ? op->lane->shard : NULL;
    char address[LK_ADDRESS_TEXT_SIZE];
    if (shard == NULL && redis->route_trouble.status != LK_OK)
        *error = redis->route_trouble;
    else if (shard == NULL)
        lk_error_set(error, LK_UNAVAILABLE, "no primary was found in %" G_GINT64_FORMAT " ms",
                     timeout_ms);
    else if (op->stage == LK_STAGE_UNACKNOWLEDGED)
        lk_lane_explain_unacknowledged(op, error);
    else if (op->stage != LK_STAGE_PAUSED && shard->trouble.status != LK_OK)
        *error = shard->trouble;
    else if (op->trouble != NULL)
        *error = *op->trouble;
    else if (!lk_link_describe_attempt(op->lane->link, error))
        lk_error_set(error, LK_UNAVAILABLE,
                     "Redis at %s did not answer in %" G_GINT64_FORMAT " ms (timeout_ms)",
                     lk_address_text(&shard->node->address, address), timeout_ms);
    error->status = LK_UNAVAILABLE;
}

/* Under a backlog everything at the front would be about to time out, and nothing would finish. */
static lk_time_t patient_deadline(const lk_op_t *op)
{
    const bool in_line = op->stage == LK_STAGE_QUEUED || op->stage == LK_STAGE_SENT;
    if (!op->patient || !in_line || op->attempts > 0)
        return op->deadline;
    return MAX(op->deadline,
               lk_after_ms(op->lane->answered_at, redis_of(op)->setup.settings->timeout_ms));
}

static void on_op_timer(lk_timer_t *timer)
{
    lk_op_t *op = LK_CONTAINER(timer, lk_op_t, timer);
    op->deadline = patient_deadline(op);
    if (lk_now() < op->deadline) {
        lk_timer_start(redis_of(op)->setup.loop, &op->timer, op->deadline);
        if (op->stage == LK_STAGE_PAUSED)
            lk_redis_route(op);
        return;
    }
    lk_error_t error;
    explain_timeout(op, &error);
    const lk_answer_t answer = failure(op, &error);
    if (op->stage == LK_STAGE_SENT)
        report(op, &answer); /* its call still counts on it */
    else
        lk_redis_answer(op, &answer);
}

lk_locus_t lk_redis_locate(lk_redis_t *redis, const lk_subject_t *subject)
{
    GString *key = g_string_truncate(redis->key, 0);
    if (subject->name_length > 0) {
        g_string_append_len(key, redis->store.prefix, (gssize)redis->store.prefix_length);
        g_string_append_len(key, subject->name, subject->name_length);
    }
    return (lk_locus_t){&redis->store, subject->type, key->str, key->len,
                        lk_route_is_sharded(redis->route)};
}

/* Only a client restores a claim, and only its own: a detached one has a client's id no more. */
static lk_write_t write_of(const lk_redis_t *redis, const struct lk_op *op)
{
    const bool claims = op->opcode == LK_OP_ACQUIRE || op->opcode == LK_OP_RENEW ||
                        (op->opcode == LK_OP_TRANSFER &&
                         strcmp(op->claimant.identity->id, redis->setup.identity->id) == 0);
    if (!claims || lk_format_grace_ms(redis->format, redis->setup.settings) == 0)
        return LK_WRITE_LASTING;
    return op->opcode == LK_OP_RENEW && op->renew.holding ? LK_WRITE_RENEWAL : LK_WRITE_GRANT;
}

lk_op_t *lk_redis_pack(lk_redis_t *redis, const struct lk_op *op)
{
    const lk_locus_t locus = lk_redis_locate(redis, &op->subject);
    lk_op_t *packed = lk_redis_op_new(op, redis->format, &locus, redis->packed);
    packed->store = &redis->store;
    packed->write = write_of(redis, op);
    return packed;
}

void lk_redis_start(lk_op_t *op)
{
    const lk_redis_t *redis = redis_of(op);
    op->timer.fire = on_op_timer;
    if (op->deadline == 0)
        op->deadline = lk_after_ms(lk_now(), redis->setup.settings->timeout_ms);
    lk_timer_start(redis->setup.loop, &op->timer, op->deadline);
    lk_redis_route(op);
}

static lk_pending_t *submit(lk_store_t *store, const struct lk_op *op, lk_answer_cb done,
                            void *owner)
{
    lk_op_t *packed = lk_redis_pack(LK_CONTAINER(store, lk_redis_t, store), op);
    packed->pending = (lk_pending_t){done, owner, false};
    lk_redis_start(packed);
    return &packed->pending;
}

static void on_route_changed(void *owner)
{
    lk_redis_t *redis = owner;
    redis->route_trouble.status = LK_OK;
    LK_LIST_EACH (hook, &redis->shards)
        lk_shard_route_changed(LK_CONTAINER(hook, lk_shard_t, hook));
    lk_channels_route_changed(redis);
    lk_loop_defer(redis->setup.loop, &redis->routing);
}

static void on_route_witnessed(void *owner)
{
    lk_redis_t *redis = owner;
    LK_LIST_EACH (hook, &redis->shards)
        lk_lane_witnessed(&LK_CONTAINER(hook, lk_shard_t, hook)->main);
}

static void on_route_failed(void *owner, const lk_error_t *error)
{
    lk_redis_t *redis = owner;
    redis->route_trouble = *error;
    lk_list_t waiting;
    lk_list_init(&waiting);
    lk_list_splice(&waiting, &redis->unrouted);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&waiting)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (error->status != LK_UNAVAILABLE || op->kind == LK_OP_DISCOVER)
            lk_redis_fail(op, error);
        else
            lk_redis_route(op);
    }
}

static lk_status_t admits(const lk_store_t *store, const lk_type_spec_t *kind, lk_error_t *error)
{
    const lk_format_t *format = LK_CONTAINER(store, const lk_redis_t, store)->format;
    if (format->admits == NULL || format->admits(kind))
        return LK_OK;
    return lk_error_set(error, LK_UNSUPPORTED,
                        "format=%s has no locks of type \"%s\"; use format=native", format->name,
                        kind->name);
}

static const lk_address_t *address_of(lk_store_t *store, size_t shard)
{
    const lk_node_t *node = lk_route_primary(LK_CONTAINER(store, lk_redis_t, store)->route, shard);
    return node != NULL ? &node->address : NULL;
}

static void free_store(lk_store_t *store)
{
    lk_redis_t *redis = LK_CONTAINER(store, lk_redis_t, store);
    lk_channels_clear(redis);
    lk_redis_discard_all(&redis->unrouted);
    lk_redis_discard_all(&redis->paused);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&redis->shards)) != NULL;)
        lk_shard_free(LK_CONTAINER(hook, lk_shard_t, hook));
    lk_list_remove(&redis->routing.hook);
    lk_route_free(redis->route);
    g_ptr_array_free(redis->libraries, TRUE);
    g_string_free(redis->packed, TRUE);
    g_string_free(redis->key, TRUE);
    g_string_free(redis->name, TRUE);
    g_free(redis);
}

lk_store_t *lk_redis_store_new(const lk_store_setup_t *setup, const lk_format_t *format)
{
    static const lk_store_class_t methods = {
        .submit = submit,
        .subscribe = lk_channels_watch,
        .unsubscribe = lk_channels_unwatch,
        .admits = admits,
        .free = free_store,
        .address = address_of,
    };
    static const lk_route_events_t route_events = {on_route_changed, on_route_witnessed,
                                                   on_route_failed};
    const lk_settings_t *settings = setup->settings;
    const char *prefix = settings->prefix != NULL ? settings->prefix : format->default_prefix;

    lk_redis_t *redis = g_new(lk_redis_t, 1);
    *redis = (lk_redis_t){
        .store = {&methods, format->capabilities, format->token_shift, 0, prefix, strlen(prefix),
                  MIN(format->shared_lease_ms, settings->watchdog_ms)},
        .setup = *setup,
        .format = format,
        .link_options = {setup->transport->tls, settings->user, settings->password,
                         settings->database, settings->timeout_ms},
        .libraries = g_ptr_array_new_with_free_func(lk_library_free),
        .routing.run = route_unrouted,
        .packed = g_string_new(NULL),
        .key = g_string_new(NULL),
        .name = g_string_new(NULL),
    };
    lk_list_init(&redis->shards);
    lk_list_init(&redis->unrouted);
    lk_list_init(&redis->paused);
    lk_channels_init(redis);
    redis->route = lk_route_new(setup->loop, settings, setup->transport->tls, &route_events, redis);
    return &redis->store;
}
