#include "core/client/hello.h"

#include "core/client/sync_op.h"

/* Sends the operation to all shards at once, and raises `*grace_left_ms` to what they answer. */
static lk_status_t ask_shards(lk_client_t *client, lk_op_t hello, size_t count,
                              int64_t *grace_left_ms)
{
    lk_engine_t *engine = lk_client_enter(client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    g_autofree lk_sync_op_t *ops = g_new(lk_sync_op_t, count);
    for (hello.shard = 0; hello.shard < count; hello.shard++)
        lk_sync_op_start(engine, &ops[hello.shard], &hello);
    lk_error_t worst = {LK_OK, ""};
    bool reached = false;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            lk_client_lock(client);
        lk_future_await(&ops[i].future);
        if (lk_future_take(&ops[i].future) == LK_OK)
            reached = true;
        else if (worst.status == LK_OK || worst.status == LK_UNAVAILABLE)
            worst = *lk_thread_error();
        *grace_left_ms = MAX(*grace_left_ms, ops[i].answer.hello.grace_left_ms);
    }
    if (worst.status == LK_OK || (worst.status == LK_UNAVAILABLE && reached))
        return LK_OK;
    *lk_thread_error() = worst;
    return worst.status;
}

static lk_status_t count_shards(lk_client_t *client, lk_time_t deadline, size_t *count)
{
    lk_engine_t *engine = lk_client_enter(client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    const lk_op_t op = {LK_OP_DISCOVER, .deadline = MAX(deadline, lk_now() + LK_MILLISECOND)};
    lk_sync_op_t discovery;
    const lk_status_t status = lk_sync_op_run(engine, &discovery, &op);
    *count = discovery.answer.discover.shards;
    return status;
}

lk_status_t lk_hello(lk_client_t *client, const lk_type_spec_t *type)
{
    const int64_t timeout_ms = client->settings.timeout_ms;
    const lk_time_t deadline = lk_after_ms(lk_now(), timeout_ms);
    lk_op_t hello = {LK_OP_HELLO, .subject.type = type, .hello.checks_rights = type == NULL};
    int64_t grace_left_ms = 0;
    lk_status_t status = LK_OK;
    /* A plain URL turns out to be a cluster only once its server has answered. */
    for (size_t asked = 0, shards = 0; status == LK_OK; asked = shards) {
        if ((status = count_shards(client, deadline, &shards)) != LK_OK || shards <= asked)
            break;
        /* A silent shard is not waited for to the end if another has answered. */
        hello.deadline = MIN(deadline, lk_after_ms(lk_now(), timeout_ms / 4));
        status = shards > 1 ? ask_shards(client, hello, shards, &grace_left_ms) : LK_UNAVAILABLE;
        hello.deadline = deadline;
        if (status == LK_UNAVAILABLE)
            status = ask_shards(client, hello, shards, &grace_left_ms);
    }
    /* The grace may be another client's, and so longer than this one's. */
    if (status == LK_OK && grace_left_ms > 0)
        g_usleep((gulong)MIN(grace_left_ms, LK_GRACE_MAX_MS) * 1000);
    return status;
}
