/* A channel is subscribed to while someone watches it, on a connection of its shard's own. Messages
 * are only ever a short cut, so whenever one may have been missed the watchers are prompted. */
#include "store/redis/redis_parts.h"

#include "base/backoff.h"
#include "store/redis/refusal.h"

#include <string.h>

#define LINGER LK_SECOND /* before an unwatched channel is given up */
#define RETRY_PAUSE (100 * LK_MILLISECOND)
#define PAUSE_AFTER_DENIAL (2 * LK_SECOND)
#define LONGEST_PAUSE_AFTER_DENIAL (30 * LK_SECOND)

typedef struct lk_channel {
    lk_list_t hook; /* on its shard's list, or homeless */
    lk_redis_t *redis;
    lk_shard_t *shard; /* NULL while homeless */
    lk_list_t watchers;
    lk_time_t confirmed_at; /* LK_NEVER until it is subscribed to */
    lk_timer_t linger;
    char name[];
} channel_t;

static bool has_channel_per_lock(const lk_redis_t *redis)
{
    return redis->format->lock_channel != NULL;
}

/* Commands and pushes are named here as for a sharded channel. A classic one's lack the first S. */
static const char *in_dialect(const lk_redis_t *redis, const char *word)
{
    return has_channel_per_lock(redis) && !lk_route_is_sharded(redis->route) ? word + 1 : word;
}

static void send_command(const channel_t *channel, const char *command)
{
    const char *const argv[] = {in_dialect(channel->redis, command), channel->name};
    if (lk_link_is_up(channel->shard->subscriber))
        lk_link_send(channel->shard->subscriber, NULL, G_N_ELEMENTS(argv), argv, NULL);
}

static void free_channel(void *data)
{
    channel_t *channel = data;
    lk_list_remove(&channel->hook);
    lk_timer_stop(channel->redis->setup.loop, &channel->linger);
    g_free(channel);
}

static void on_linger(lk_timer_t *timer)
{
    channel_t *channel = LK_CONTAINER(timer, channel_t, linger);
    if (channel->shard != NULL)
        send_command(channel, "SUNSUBSCRIBE");
    g_hash_table_remove(channel->redis->channels, channel->name);
}

static void evict(channel_t *channel)
{
    lk_redis_t *redis = channel->redis;
    if (lk_list_is_empty(&channel->watchers)) {
        g_hash_table_remove(redis->channels, channel->name);
        return;
    }
    channel->shard = NULL;
    channel->confirmed_at = LK_NEVER;
    lk_list_remove(&channel->hook);
    lk_list_append(&redis->homeless_channels, &channel->hook);
}

static void retry_soon(lk_redis_t *redis)
{
    if (!lk_list_is_empty(&redis->homeless_channels) && !lk_timer_is_running(&redis->resubscribe))
        lk_timer_start(redis->setup.loop, &redis->resubscribe, lk_now() + RETRY_PAUSE);
}

static void prompt_watchers(channel_t *channel)
{
    const lk_store_setup_t *setup = &channel->redis->setup;
    LK_LIST_EACH (hook, &channel->watchers)
        setup->events->prompt(setup->owner, LK_CONTAINER(hook, lk_subscription_t, hook));
}

/* Waiters poll meanwhile. Rights can be granted at any time, so they are tried again later. */
static void do_without_messages(lk_redis_t *redis)
{
    if ((redis->store.capabilities & LK_CAN_WAKE) == 0)
        return;
    redis->store.capabilities &= ~(unsigned)(LK_CAN_WAKE | LK_CAN_TELL_FORCED);
    const lk_time_t now = lk_now();
    lk_timer_start(redis->setup.loop, &redis->resubscribe,
                   now + lk_backoff(PAUSE_AFTER_DENIAL, LONGEST_PAUSE_AFTER_DENIAL,
                                    redis->denials++, (uint64_t)now));
}

/* An error does not say which channel it is for, so all that are unconfirmed start again. */
static void on_refusal(lk_shard_t *shard, const char *text)
{
    lk_redis_t *redis = shard->redis;
    lk_node_t *target = NULL;
    const bool forbidden = lk_reply_is_forbidden(text);
    if (forbidden && strstr(text, "unsubscribe") != NULL)
        return;
    if (forbidden)
        do_without_messages(redis);
    else
        lk_route_judge(redis->route, shard->node, text, &target);
    LK_LIST_EACH (hook, &shard->channels) {
        channel_t *channel = LK_CONTAINER(hook, channel_t, hook);
        if (channel->confirmed_at != LK_NEVER)
            continue;
        if (forbidden)
            prompt_watchers(channel);
        evict(channel);
    }
    retry_soon(redis);
}

static void on_push(void *owner, const redisReply *reply)
{
    lk_shard_t *shard = owner;
    lk_redis_t *redis = shard->redis;
    if (reply->type == REDIS_REPLY_ERROR) {
        on_refusal(shard, reply->str);
        return;
    }
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 3 ||
        reply->element[0]->type != REDIS_REPLY_STRING ||
        reply->element[1]->type != REDIS_REPLY_STRING)
        return;
    const char *kind = reply->element[0]->str;
    const redisReply *payload = reply->element[2];
    channel_t *channel = g_hash_table_lookup(redis->channels, reply->element[1]->str);
    if (channel == NULL || channel->shard != shard)
        return;

    const bool is_message = strcmp(kind, in_dialect(redis, "smessage")) == 0;
    if (is_message && has_channel_per_lock(redis)) {
        prompt_watchers(channel);
    } else if (is_message && payload->type == REDIS_REPLY_STRING) {
        lk_cursor_t notices = {payload->str, (size_t)payload->len, false};
        lk_wire_notices(&notices, redis->setup.events, redis->setup.owner);
    } else if (strcmp(kind, in_dialect(redis, "ssubscribe")) == 0 &&
               channel->confirmed_at == LK_NEVER) {
        channel->confirmed_at = lk_now();
        redis->denials = 0;
        prompt_watchers(channel);
    } else if (strcmp(kind, "sunsubscribe") == 0 && channel->confirmed_at != LK_NEVER) {
        /* Unasked: the slot has moved, or this node has been deposed. */
        lk_route_suspect(redis->route, shard->node);
        evict(channel);
        lk_loop_defer(redis->setup.loop, &redis->subscribing);
    }
}

static void on_up(void *owner)
{
    const lk_shard_t *shard = owner;
    LK_LIST_EACH (hook, &shard->channels)
        send_command(LK_CONTAINER(hook, channel_t, hook), "SSUBSCRIBE");
}

static void on_down(void *owner, const lk_error_t *error)
{
    (void)error;
    lk_shard_t *shard = owner;
    LK_LIST_EACH (hook, &shard->channels)
        evict(LK_CONTAINER(hook, channel_t, hook));
    lk_loop_defer(shard->redis->setup.loop, &shard->redis->subscribing);
}

static lk_node_t *home_of(const channel_t *channel)
{
    return lk_route_locate(channel->redis->route, channel->name, strlen(channel->name));
}

static void move_in(channel_t *channel, lk_shard_t *shard)
{
    static const lk_link_events_t events = {on_up, on_down, on_push};
    const lk_redis_t *redis = channel->redis;
    if (shard->subscriber == NULL)
        shard->subscriber = lk_link_new(redis->setup.loop, &shard->node->address,
                                        &redis->link_options, &events, shard);
    channel->shard = shard;
    lk_list_remove(&channel->hook);
    lk_list_append(&shard->channels, &channel->hook);
    send_command(channel, "SSUBSCRIBE");
    lk_link_open(shard->subscriber);
}

static void subscribe_homeless(lk_task_t *task)
{
    lk_redis_t *redis = LK_CONTAINER(task, lk_redis_t, subscribing);
    LK_LIST_EACH (hook, &redis->homeless_channels) {
        channel_t *channel = LK_CONTAINER(hook, channel_t, hook);
        lk_node_t *node = NULL;
        if (lk_list_is_empty(&channel->watchers))
            g_hash_table_remove(redis->channels, channel->name);
        else if ((redis->store.capabilities & LK_CAN_WAKE) != 0 &&
                 (node = home_of(channel)) != NULL)
            move_in(channel, lk_shard_of(redis, node));
    }
}

static void on_resubscribe(lk_timer_t *timer)
{
    lk_redis_t *redis = LK_CONTAINER(timer, lk_redis_t, resubscribe);
    redis->store.capabilities = redis->format->capabilities;
    subscribe_homeless(&redis->subscribing);
}

void lk_channels_route_changed(lk_redis_t *redis)
{
    LK_LIST_EACH (shard_hook, &redis->shards) {
        const lk_shard_t *shard = LK_CONTAINER(shard_hook, lk_shard_t, hook);
        LK_LIST_EACH (hook, &shard->channels) {
            channel_t *channel = LK_CONTAINER(hook, channel_t, hook);
            if (home_of(channel) == shard->node)
                continue;
            send_command(channel, "SUNSUBSCRIBE");
            evict(channel);
        }
    }
    lk_loop_defer(redis->setup.loop, &redis->subscribing);
}

/* Subscribing again is harmless and gets a reply, so a silent connection is found out. */
void lk_channels_probe(lk_shard_t *shard)
{
    if (lk_list_is_empty(&shard->channels))
        return;
    const channel_t *channel = LK_CONTAINER(shard->channels.next, channel_t, hook);
    if (channel->confirmed_at != LK_NEVER)
        send_command(channel, "SSUBSCRIBE");
}

static channel_t *channel_named(lk_redis_t *redis, const GString *name)
{
    channel_t *channel = g_hash_table_lookup(redis->channels, name->str);
    if (channel != NULL)
        return channel;
    channel = g_malloc(sizeof *channel + name->len + 1);
    *channel = (channel_t){.redis = redis, .confirmed_at = LK_NEVER, .linger.fire = on_linger};
    memcpy(channel->name, name->str, name->len + 1);
    lk_list_init(&channel->watchers);
    lk_list_append(&redis->homeless_channels, &channel->hook);
    g_hash_table_insert(redis->channels, channel->name, channel);
    lk_loop_defer(redis->setup.loop, &redis->subscribing);
    return channel;
}

bool lk_channels_watch(lk_store_t *store, lk_subscription_t *watcher, const lk_subject_t *subject,
                       lk_time_t known_at)
{
    lk_redis_t *redis = LK_CONTAINER(store, lk_redis_t, store);
    const lk_locus_t locus = lk_redis_locate(redis, subject);
    g_string_truncate(redis->name, 0);
    if (has_channel_per_lock(redis)) {
        redis->format->lock_channel(&locus, redis->name);
    } else {
        redis->format->wake_prefix(&locus, redis->name);
        g_string_append(redis->name, redis->setup.identity->id);
    }

    channel_t *channel = channel_named(redis, redis->name);
    lk_timer_stop(redis->setup.loop, &channel->linger);
    watcher->channel = channel;
    lk_list_append(&channel->watchers, &watcher->hook);
    return channel->confirmed_at != LK_NEVER && channel->confirmed_at >= known_at;
}

void lk_channels_unwatch(lk_store_t *store, lk_subscription_t *watcher)
{
    lk_redis_t *redis = LK_CONTAINER(store, lk_redis_t, store);
    channel_t *channel = g_steal_pointer(&watcher->channel);
    lk_list_remove(&watcher->hook);
    /* Where there is only the one channel, keeping it costs nothing. */
    if (lk_list_is_empty(&channel->watchers) &&
        (has_channel_per_lock(redis) || lk_route_is_sharded(redis->route)))
        lk_timer_start(redis->setup.loop, &channel->linger, lk_now() + LINGER);
}

void lk_channels_init(lk_redis_t *redis)
{
    redis->channels = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_channel);
    lk_list_init(&redis->homeless_channels);
    redis->subscribing.run = subscribe_homeless;
    redis->resubscribe.fire = on_resubscribe;
}

void lk_channels_clear(lk_redis_t *redis)
{
    g_hash_table_destroy(redis->channels);
    lk_list_remove(&redis->subscribing.hook);
    lk_timer_stop(redis->setup.loop, &redis->resubscribe);
}
