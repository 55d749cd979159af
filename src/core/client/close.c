#include "core/claim/waiters.h"
#include "core/client/call.h"
#include "core/hold/hold.h"
#include "core/hold/owner.h"
#include "core/observe/events.h"
#include "os/thread.h"

static void wake_waiters(lk_claim_t *claim, const void *unused)
{
    (void)unused;
    lk_line_fail_all(claim, LK_CLOSED, "the client is shutting down");
}

/* Under the mutex, which it drops meanwhile. */
static void await_last_claim(lk_engine_t *engine, int64_t wait_ms)
{
    if (g_hash_table_size(engine->claims) == 0)
        return;
    lk_future_t drained = {.client = engine->client};
    lk_list_append(&engine->drainers, &drained.hook);
    lk_future_limit(&drained, lk_after_ms(lk_now(), wait_ms), LK_OK, NULL);
    lk_future_await(&drained);
    lk_client_lock(drained.client);
}

lk_status_t lk_shutdown(lk_client_t *client, int64_t drain_ms)
{
    lk_engine_t *engine = lk_client_enter(client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    lk_client_ref(client);
    client->state = LK_CLIENT_DRAINING;
    lk_claims_each(engine, wake_waiters, NULL);
    await_last_claim(engine, drain_ms);
    const size_t left = client->engine != NULL ? client->engine->hold_count : 0;
    lk_client_unlock(client);
    lk_client_unref(client);
    return left == 0 ? LK_OK : lk_fail(LK_TIMEOUT, "%zu hold(s) were not released in time", left);
}

static void end_hold(lk_claim_t *claim, const void *unused)
{
    (void)unused;
    lk_hold_t *hold = claim->hold;
    if (hold != NULL && hold->undelivered) {
        lk_hold_end(hold, NULL);
    } else if (hold != NULL) {
        lk_hold_lose(hold, "the client was closed");
        lk_hold_abandon(hold);
    }
}

static void forget(lk_claim_t *claim, const void *unused)
{
    (void)unused;
    lk_future_resolve(claim->releaser, LK_UNAVAILABLE,
                      "the client was closed before Redis confirmed the release");
    lk_claim_post(claim, LK_LIFE_FORGET);
}

static void *finish_closing(void *data)
{
    lk_client_t *client = data;
    lk_client_lock(client);
    if (client->engine != NULL)
        lk_engine_free(client->engine);
    lk_client_unlock(client);
    lk_client_unref(client);
    return NULL;
}

/* Under the mutex, which it drops meanwhile. */
static void await_tidy_store(lk_engine_t *engine, lk_time_t give_up_at)
{
    const lk_store_t *store = engine->store;
    while (store->methods->is_tidying != NULL && store->methods->is_tidying(store) &&
           lk_now() < give_up_at) {
        lk_client_unlock(engine->client);
        g_usleep(200);
        lk_client_lock(engine->client);
    }
}

/* Under the mutex, which it drops meanwhile. Returns whether it was called from a callback. */
static bool wind_down(lk_engine_t *engine)
{
    lk_claims_each(engine, end_hold, NULL);
    lk_calls_close(engine);
    lk_holds_wake(engine);
    const int64_t timeout_ms = engine->client->settings.timeout_ms;
    const lk_time_t give_up_at = lk_after_ms(lk_now(), timeout_ms);
    await_last_claim(engine, timeout_ms);
    await_tidy_store(engine, give_up_at);
    lk_claims_each(engine, forget, NULL);
    if (!lk_pool_is_running_here(engine->callbacks))
        return false;
    /* The application's loop will not come back for them. */
    while (engine->client->callback_fd >= 0 && lk_pool_run(engine->callbacks) > 0)
        continue;
    return true;
}

void lk_close(lk_client_t *client)
{
    if (client == NULL)
        return;
    lk_client_lock(client);
    const bool was_closed = client->state == LK_CLIENT_CLOSED;
    client->state = LK_CLIENT_CLOSED;
    if (client->engine != NULL) {
        lk_events_flush(client->engine);
        lk_claims_each(client->engine, wake_waiters, NULL);
    }
    lk_client_unlock(client);
    if (was_closed)
        return;

    const lk_error_t callers_error = *lk_thread_error();
    lk_owner_release_all(client);
    lk_client_lock(client);
    const bool in_callback = client->engine != NULL && wind_down(client->engine);
    lk_client_unlock(client);

    /* A callback cannot wait for its own end, so another thread does. */
    pthread_t finisher = 0;
    if (!in_callback)
        finish_closing(client);
    else if (lk_thread_start(&finisher, "latchkey-close", finish_closing, client,
                             lk_thread_error()) == LK_OK)
        pthread_detach(finisher);
    *lk_thread_error() = callers_error;
}
