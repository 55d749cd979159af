#include "core/client/client.h"

#include "core/hold/type.h"
#include "os/wakeup.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The parents' engines, never touched again. They stay within reach even after their client has
 * gone, so that a child's leak checker does not report them. */
static lk_engine_t *abandoned_engines;

static void in_child(lk_fork_hook_t *hook)
{
    lk_client_t *client = LK_CONTAINER(hook, lk_client_t, fork_hook);
    client->forks++;
    client->tray = NULL;
    if (client->engine != NULL) {
        lk_loop_abandon(client->engine->loop);
        client->engine->abandoned_before = abandoned_engines;
        abandoned_engines = g_steal_pointer(&client->engine);
    }
    /* The application knows the number, so the child's own descriptor takes it over. */
    if (client->callback_fd >= 0)
        lk_wakeup_reopen(client->callback_fd);
}

static void free_parts(lk_client_t *client)
{
    if (client->callback_fd >= 0)
        close(client->callback_fd);
    lk_transport_free(client->transport);
    lk_settings_clear(&client->settings);
    g_free(client);
}

lk_status_t lk_client_new(const lk_config_t *config, lk_client_t **out)
{
    lk_error_t *error = lk_thread_error();
    lk_settings_t settings;
    if (lk_settings_from_config(config, &settings, error) != LK_OK)
        return error->status;
    lk_client_t *client = g_new(lk_client_t, 1);
    *client = (lk_client_t){
        /* It is held for microseconds, so a short spin is cheaper than a sleep. */
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .references = 1,
        .settings = settings,
        .callback_fd = -1,
        .fork_hook = {.mutex = &client->mutex, .in_child = in_child},
    };
    lk_status_t status = lk_transport_new(&client->settings, &client->transport, error);
    if (status == LK_OK && settings.callback_threads == 0 &&
        (client->callback_fd = lk_wakeup_open()) < 0)
        status = lk_fail(LK_UNAVAILABLE, "cannot open a descriptor: %s", strerror(errno));
    if (status != LK_OK) {
        free_parts(client);
        return status;
    }
    lk_fork_block();
    client->types = g_ptr_array_new_with_free_func(lk_type_free);
    lk_fork_unblock();
    lk_fork_register(&client->fork_hook);
    *out = client;
    return LK_OK;
}

void lk_client_ref(lk_client_t *client)
{
    atomic_fetch_add_explicit(&client->references, 1, memory_order_relaxed);
}

void lk_client_unref(lk_client_t *client)
{
    if (atomic_fetch_sub(&client->references, 1) != 1)
        return;
    lk_fork_unregister(&client->fork_hook);
    lk_fork_block();
    g_ptr_array_free(client->types, TRUE);
    lk_fork_unblock();
    pthread_mutex_destroy(&client->mutex);
    free_parts(client);
}

void lk_client_lock(lk_client_t *client)
{
    pthread_mutex_lock(&client->mutex);
}

void lk_client_unlock(lk_client_t *client)
{
    if (client->engine != NULL)
        lk_loop_unlock(client->engine->loop);
    else
        pthread_mutex_unlock(&client->mutex);
}

lk_client_t *lk_client_switch(lk_client_t *locked, lk_client_t *wanted)
{
    if (locked != wanted && locked != NULL)
        lk_client_unlock(locked);
    if (locked != wanted && wanted != NULL)
        lk_client_lock(wanted);
    return wanted;
}

lk_engine_t *lk_client_engine(lk_client_t *client, lk_client_state_t latest)
{
    if (client->state > latest) {
        lk_fail(LK_CLOSED, "the client is %s",
                client->state == LK_CLIENT_CLOSED ? "closed" : "shutting down");
        return NULL;
    }
    if (client->engine == NULL)
        client->engine = lk_engine_new(client);
    return client->engine;
}

lk_engine_t *lk_client_enter(lk_client_t *client, lk_client_state_t latest)
{
    if (client == NULL) {
        lk_fail(LK_INVALID, "the client is NULL");
        return NULL;
    }
    lk_client_lock(client);
    lk_engine_t *engine = lk_client_engine(client, latest);
    if (engine == NULL)
        lk_client_unlock(client);
    return engine;
}

int lk_callback_fd(lk_client_t *client)
{
    return client != NULL ? client->callback_fd : -1;
}

size_t lk_run_callbacks(lk_client_t *client)
{
    if (lk_callback_fd(client) < 0)
        return 0;
    /* A callback may close the client. */
    lk_client_ref(client);
    lk_client_lock(client);
    const lk_engine_t *engine = client->engine;
    const size_t ran =
        engine != NULL && engine->callbacks != NULL ? lk_pool_run(engine->callbacks) : 0;
    lk_client_unlock(client);
    lk_client_unref(client);
    return ran;
}
