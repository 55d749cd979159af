#include "store/redis/redis_parts.h"

#include "net/info.h"
#include "store/redis/fitness.h"
#include "store/redis/refusal.h"

#include <string.h>

#define SURVEY_PERIOD (2 * LK_SECOND)

static lk_status_t judge_survey(lk_shard_t *shard, const redisReply *reply, lk_error_t *error)
{
    const char *info = reply->type == REDIS_REPLY_STRING ? reply->str : NULL;
    if (info == NULL && (reply->type != REDIS_REPLY_ERROR || !lk_reply_is_forbidden(reply->str))) {
        lk_explain_reply(error, "INFO",
                         reply->type == REDIS_REPLY_ERROR ? reply->str : "malformed reply");
        return error->status;
    }
    const uint16_t port = shard->node->address.port;
    shard->is_direct = port == 0 || (info != NULL && lk_info_number(info, "tcp_port", 0) == port);
    if (info != NULL && lk_fitness_check_version(info, error) != LK_OK)
        return error->status;
    if (lk_route_survey(shard->redis->route, shard->node, info, error) != LK_OK)
        return error->status;
    lk_eviction_policy_t policy;
    const lk_status_t status = lk_fitness_check_eviction(
        info, shard->redis->format, shard->redis->setup.settings->eviction, &policy, error);
    shard->keeps_ttl = policy.evictable != LK_EVICTABLE_EXPIRING;
    return status;
}

static void hang_up(lk_shard_t *shard, const lk_error_t *why)
{
    lk_link_drop(shard->main.link, why);
    lk_link_drop(shard->releases.link, why);
    if (shard->subscriber != NULL)
        lk_link_drop(shard->subscriber, why);
}

static void on_survey(lk_command_t *command, const redisReply *reply, const lk_error_t *failure)
{
    (void)failure;
    lk_shard_t *shard = LK_CONTAINER(command, lk_shard_t, survey);
    shard->surveying = false;
    lk_lane_command_done(&shard->main);
    if (reply == NULL)
        return;

    lk_error_t error;
    const lk_status_t status = judge_survey(shard, reply, &error);
    const bool was_fit = shard->fit;
    shard->fit = status == LK_OK;
    shard->trouble.status = LK_OK;
    if (was_fit && shard->fit)
        return;

    /* The first survey may have shown that the keys belong elsewhere. */
    lk_list_t ops;
    lk_list_init(&ops);
    lk_lane_take_queued(&shard->main, &ops);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&ops)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (status == LK_OK)
            lk_redis_route(op);
        else if (status == LK_UNAVAILABLE)
            lk_redis_pause(op, 0, &error);
        else
            lk_redis_fail(op, &error);
    }
    /* Behind one address, a new connection may lead to another server. */
    if (status == LK_OK)
        lk_releases_resend(shard);
    else
        hang_up(shard, &error);
}

void lk_shard_survey_if_due(lk_shard_t *shard, lk_time_t now)
{
    if (shard->surveying || (shard->fit && now < shard->survey_due))
        return;
    static const char *const info[] = {"INFO"};
    shard->surveying = true;
    shard->survey_due = now + SURVEY_PERIOD;
    lk_lane_send(&shard->main, &shard->survey, 1, info, NULL);
    lk_channels_probe(shard);
}

static void report_connection(lk_shard_t *shard, const lk_error_t *error)
{
    if (shard->connections == 0 || shard->reported_down == (error != NULL))
        return;
    shard->reported_down = error != NULL;
    char address[LK_ADDRESS_TEXT_SIZE];
    const lk_store_setup_t *setup = &shard->redis->setup;
    setup->events->connection(setup->owner, lk_address_text(&shard->node->address, address), error);
}

void lk_shard_link_up(lk_lane_t *lane)
{
    lk_shard_t *shard = lane->shard;
    if (lane != &shard->main)
        return;
    report_connection(shard, NULL);
    shard->connections++;
}

/* The attempt began after the one before it had failed. */
static void note_failed_dial(lk_shard_t *shard)
{
    const lk_redis_t *redis = shard->redis;
    const lk_time_t now = lk_now();
    if (shard->is_direct && lk_link_was_refused(shard->main.link))
        lk_outage_see(&shard->outage, shard->down_at, now,
                      lk_format_grace_ms(redis->format, redis->setup.settings));
    shard->down_at = now;
}

void lk_shard_link_down(lk_lane_t *lane, const lk_error_t *error)
{
    lk_shard_t *shard = lane->shard;
    /* The address may lead to another server next time, and only the main lane would find out. */
    if (lane == &shard->main) {
        shard->fit = false;
        shard->followed_at = 0;
        note_failed_dial(shard);
        lk_link_drop(shard->releases.link,
                     &(lk_error_t){LK_UNAVAILABLE, "Redis is being reconnected"});
    }
    lk_list_t ops;
    lk_list_init(&ops);
    lk_lane_take_queued(lane, &ops);
    if (lane == &shard->main && shard->redialling) {
        shard->redialling = false;
        lk_redis_route_all(&ops);
        lk_contacts_unreachable(shard);
        return;
    }
    shard->trouble = *error;
    if (!lk_list_is_empty(&ops) || lk_contacts_in_use(shard) ||
        !lk_list_is_empty(&shard->unreplicated))
        lk_route_suspect(shard->redis->route, shard->node);

    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&ops)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        op->asked_to = NULL;
        if (error->status != LK_UNAVAILABLE || op->kind == LK_OP_HELLO || op->kind == LK_OP_PING)
            lk_redis_fail(op, error);
        else
            lk_redis_route(op);
    }
    if (lane == &shard->main) {
        report_connection(shard, error);
        lk_contacts_unreachable(shard);
    }
}

void lk_shard_route_changed(lk_shard_t *shard)
{
    lk_list_t ops;
    lk_list_init(&ops);
    lk_lane_take_queued(&shard->main, &ops);
    lk_lane_take_queued(&shard->releases, &ops);
    lk_redis_route_all(&ops);
    if (shard->node->redial) {
        shard->node->redial = false;
        shard->redialling |= lk_link_is_up(shard->main.link);
        hang_up(shard, &(lk_error_t){LK_UNAVAILABLE, "Redis is being reconnected"});
    }
    if (shard->node->primary)
        return;

    /* What is in flight to a deposed primary would only wait out its timeout. */
    char address[LK_ADDRESS_TEXT_SIZE];
    lk_error_t why;
    lk_error_set(&why, LK_UNAVAILABLE, "%s is no longer a primary",
                 lk_address_text(&shard->node->address, address));
    hang_up(shard, &why);
    lk_releases_resend(shard);
    lk_contacts_replace(shard);
}

lk_shard_t *lk_shard_of(lk_redis_t *redis, lk_node_t *node)
{
    if (node->user != NULL)
        return node->user;
    lk_shard_t *shard = g_new0(lk_shard_t, 1);
    shard->redis = redis;
    shard->node = node;
    shard->survey.done = on_survey;
    shard->ping.fire = lk_contacts_ping;
    lk_list_init(&shard->unreplicated);
    lk_list_init(&shard->contacts);
    lk_list_init(&shard->channels);
    lk_lane_init(&shard->main, shard);
    lk_lane_init(&shard->releases, shard);
    lk_list_append(&redis->shards, &shard->hook);
    node->user = shard;
    return shard;
}

void lk_shard_free(lk_shard_t *shard)
{
    lk_lane_clear(&shard->main);
    lk_lane_clear(&shard->releases);
    lk_redis_discard_all(&shard->unreplicated);
    lk_contacts_clear(shard);
    if (shard->subscriber != NULL)
        lk_link_free(shard->subscriber);
    g_free(shard);
}
