#include "core/client/call.h"

/* See formats/common/restart.lua. No server's word can make a connect wait longer. */
#define LONGER_IN_A_CLUSTER_MS 200

/* Greets every shard at once. One that is out of reach is not held against the others. */
static lk_status_t greet_shards(lk_client_t *client, size_t count, lk_time_t deadline,
                                int64_t *grace_left_ms)
{
    g_autofree lk_call_t *calls = g_new(lk_call_t, count);
    lk_client_lock(client);
    lk_engine_t *engine = client->engine;
    for (size_t i = 0; i < count; i++) {
        const lk_op_t hello = {LK_OP_HELLO, .deadline = deadline, .shard = i,
                               .hello.checks_rights = true};
        lk_call_start(engine, &calls[i], &hello);
    }
    lk_error_t worst = {LK_OK, ""};
    bool reached = false;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            lk_client_lock(client);
        lk_future_await(&calls[i].future);
        if (lk_future_take(&calls[i].future) == LK_OK)
            reached = true;
        else if (worst.status == LK_OK || worst.status == LK_UNAVAILABLE)
            worst = *lk_thread_error();
        *grace_left_ms = MAX(*grace_left_ms, calls[i].answer.hello.grace_left_ms);
    }
    if (worst.status == LK_OK || (worst.status == LK_UNAVAILABLE && reached))
        return LK_OK;
    *lk_thread_error() = worst;
    return worst.status;
}

/* A plain URL turns out to be a cluster only once its server has been greeted. */
static lk_status_t greet(lk_client_t *client, int64_t *grace_left_ms)
{
    const lk_time_t deadline = lk_after_ms(lk_now(), client->settings.timeout_ms);
    for (size_t greeted = 0;;) {
        lk_client_lock(client);
        const lk_op_t op = {LK_OP_DISCOVER, .deadline = MAX(deadline, lk_now() + LK_MILLISECOND)};
        lk_call_t discovery;
        lk_status_t status = lk_call(client->engine, &discovery, &op);
        if (status != LK_OK || discovery.answer.discover.shards <= greeted)
            return status;
        greeted = discovery.answer.discover.shards;
        /* A silent shard is not waited for to the end if another has answered. */
        const lk_time_t soon = lk_after_ms(lk_now(), client->settings.timeout_ms / 4);
        status = greeted > 1 ? greet_shards(client, greeted, MIN(soon, deadline), grace_left_ms)
                             : LK_UNAVAILABLE;
        if (status == LK_UNAVAILABLE)
            status = greet_shards(client, greeted, deadline, grace_left_ms);
        if (status != LK_OK)
            return status;
    }
}

lk_status_t lk_connect_config(const lk_config_t *config, lk_client_t **out)
{
    if (out == NULL)
        return lk_fail(LK_INVALID, "out is NULL");
    *out = NULL;
    if (config == NULL)
        return lk_fail(LK_INVALID, "the configuration is NULL");
    lk_client_t *client = NULL;
    lk_status_t status = lk_client_new(config, &client);
    if (status != LK_OK)
        return status;
    int64_t grace_left_ms = 0;
    if (lk_client_enter(client, LK_CLIENT_OPEN) == NULL) {
        status = lk_thread_error()->status;
    } else {
        lk_client_unlock(client);
        status = client->settings.lazy_connect ? LK_OK : greet(client, &grace_left_ms);
    }
    if (status != LK_OK) {
        lk_close(client);
        return status;
    }
    if (grace_left_ms > 0)
        g_usleep(
            (gulong)MIN(grace_left_ms, client->settings.restart_grace_ms + LONGER_IN_A_CLUSTER_MS) *
            1000);
    *out = client;
    return LK_OK;
}

lk_status_t lk_connect(const char *url, lk_client_t **out)
{
    if (out != NULL)
        *out = NULL;
    lk_config_t *config = lk_config_new();
    lk_status_t status = lk_config_set(config, "url", url);
    if (status == LK_OK)
        status = lk_connect_config(config, out);
    lk_config_free(config);
    return status;
}
