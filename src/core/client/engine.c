#include "core/claim/doubt.h"
#include "core/claim/waiters.h"
#include "core/client/errand.h"
#include "core/observe/events.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <unistd.h>

lk_status_t lk_identity_init(lk_identity_t *identity)
{
    unsigned char bits[16];
    char text[LK_CLIENT_ID_SIZE + sizeof "=="];
    if (RAND_bytes(bits, sizeof bits) != 1) {
        ERR_clear_error();
        return lk_fail(LK_UNAVAILABLE, "OpenSSL has no random bytes for an id");
    }
    EVP_EncodeBlock((unsigned char *)text, bits, sizeof bits);
    *identity = (lk_identity_t){.pid = (uint32_t)getpid()};
    g_strlcpy(identity->id, g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_'),
              sizeof identity->id);
    gethostname(identity->host, sizeof identity->host - 1);
    return LK_OK;
}

lk_status_t lk_engine_require(const lk_engine_t *engine, unsigned capability, const char *what)
{
    if ((engine->store->capabilities & capability) != 0)
        return LK_OK;
    return lk_fail(LK_UNSUPPORTED, "%s needs format=native on a server, Sentinel or Cluster", what);
}

static bool start(lk_engine_t *engine)
{
    static const lk_store_events_t events = {
        .notice = lk_claims_on_notice,
        .prompt = lk_claims_on_prompt,
        .seen = lk_claims_on_seen,
        .contact_replaced = lk_claims_on_contact_replaced,
        .reply_due = lk_errands_on_reply_due,
        .connection = lk_events_on_connection,
        .grace_differs = lk_events_on_grace_differs,
    };
    lk_client_t *client = engine->client;
    const lk_settings_t *settings = &client->settings;
    lk_error_t *error = lk_thread_error();
    const lk_store_setup_t setup = {engine->loop,      settings, client->transport,
                                    &engine->identity, &events,  engine};
    return (engine->store = lk_store_new(&setup, error)) != NULL &&
           (engine->watchdog = lk_pool_new(engine->loop, "latchkey-watch",
                                           (size_t)settings->watchdog_threads, -1, error)) !=
               NULL &&
           (engine->callbacks =
                lk_pool_new(engine->loop, "latchkey-call", (size_t)settings->callback_threads,
                            client->callback_fd, error)) != NULL;
}

lk_engine_t *lk_engine_new(lk_client_t *client)
{
    lk_identity_t identity;
    lk_loop_t *loop = NULL;
    if (lk_identity_init(&identity) != LK_OK ||
        (loop = lk_loop_new(&client->mutex, lk_thread_error())) == NULL)
        return NULL;
    lk_loop_set_spin(loop, client->settings.spin_us * LK_MICROSECOND);
    lk_engine_t *engine = g_new(lk_engine_t, 1);
    *engine = (lk_engine_t){
        .client = client,
        .identity = identity,
        .loop = loop,
        .claims = g_hash_table_new(g_int64_hash, g_int64_equal),
        .lines = g_hash_table_new(lk_line_hash, lk_line_equal),
        .latches = g_hash_table_new(NULL, NULL),
        .cancellable = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    lk_list_init(&engine->drainers);
    lk_list_init(&engine->calls);
    lk_list_init(&engine->hold_waiters);
    lk_list_init(&engine->events);
    lk_errands_init(engine);
    if (start(engine))
        return engine;
    lk_engine_free(engine);
    return NULL;
}

void lk_engine_free(lk_engine_t *engine)
{
    lk_errands_collect(engine);
    lk_doubt_clear(engine);
    if (engine->store != NULL)
        engine->store->methods->free(engine->store);
    engine->store = NULL;
    lk_pool_free(engine->watchdog);
    lk_pool_free(engine->callbacks);
    engine->callbacks = NULL;
    lk_loop_watch(engine->loop, &engine->cancellations, 0);
    lk_loop_stop(engine->loop);
    if (engine->client->engine == engine)
        engine->client->engine = NULL;
    lk_loop_free(engine->loop);
    g_hash_table_destroy(engine->claims);
    g_hash_table_destroy(engine->lines);
    g_hash_table_destroy(engine->latches);
    g_hash_table_destroy(engine->cancellable);
    g_free(engine);
}
