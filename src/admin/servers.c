/* Preparing servers and examining them. */
#include "admin/walk.h"
#include "store/formats/format.h"
#include "store/redis/wire.h"
#include "topology/probe.h"

#include <string.h>

enum {
    CLOCK_READINGS = 5
};

/* What is learnt over a connection of our own, since the store hangs up on an unfit server. */
typedef struct visit {
    lk_probe_t probe;
    lk_sleeper_t sleeper;
    lk_time_t asked_at;
    char *info;
    lk_server_info_t *server;
} visit_t;

static lk_status_t take_info(lk_probe_t *probe, size_t question, const redisReply *reply,
                             lk_error_t *error)
{
    (void)question;
    (void)error;
    if (reply->type == REDIS_REPLY_STRING)
        LK_CONTAINER(probe, visit_t, probe)->info = g_strdup(reply->str);
    return LK_OK;
}

static lk_status_t take_time(lk_probe_t *probe, size_t question, const redisReply *reply,
                             lk_error_t *error)
{
    const visit_t *visit = LK_CONTAINER(probe, visit_t, probe);
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 ||
        reply->element[0]->type != REDIS_REPLY_STRING ||
        reply->element[1]->type != REDIS_REPLY_STRING)
        return lk_probe_refused(probe, question, reply, error);
    lk_server_info_t *server = visit->server;
    const int64_t took_us = (lk_now() - visit->asked_at) / LK_MICROSECOND;
    if (server->round_trip_us >= 0 && server->round_trip_us <= took_us)
        return LK_OK;
    const uint64_t seconds = g_ascii_strtoull(reply->element[0]->str, NULL, 10);
    const uint64_t micros = g_ascii_strtoull(reply->element[1]->str, NULL, 10);
    const int64_t clock_us = (int64_t)MIN(seconds * G_USEC_PER_SEC + micros, LK_TICKET_MAX);
    server->round_trip_us = took_us;
    server->clock_offset_us = clock_us + took_us / 2 - g_get_real_time();
    return LK_OK;
}

static void on_probed(lk_probe_t *probe, const lk_error_t *error)
{
    (void)error;
    lk_loop_signal(probe->loop, &LK_CONTAINER(probe, visit_t, probe)->sleeper);
}

/* Under the mutex, which it drops meanwhile. */
static bool ask(visit_t *visit, const lk_probe_script_t *script)
{
    visit->probe.script = script;
    visit->sleeper = (lk_sleeper_t){0};
    visit->asked_at = lk_now();
    lk_probe_start(&visit->probe);
    lk_loop_wait(visit->probe.loop, &visit->sleeper, true);
    lk_loop_lock(visit->probe.loop);
    return visit->probe.error.status == LK_OK;
}

/* Fills in the server's times and returns its INFO, or NULL. The loop is its own, so that closing
 * the client cannot take it away. */
static char *visit_server(lk_client_t *client, const lk_address_t *address,
                          lk_server_info_t *server)
{
    const lk_settings_t *settings = &client->settings;
    const lk_link_options_t options = {client->tls, settings->user, settings->password, 0,
                                       settings->timeout_ms};
    const lk_probe_script_t for_info = {{{"INFO"}}, &options, true, take_info, on_probed};
    const lk_probe_script_t for_time = {{{"TIME"}}, &options, true, take_time, on_probed};
    visit_t visit = {.probe.address = *address, .server = server};
    lk_client_lock(client);
    if ((visit.probe.loop = lk_loop_new(&client->mutex, lk_thread_error())) != NULL) {
        bool answers = ask(&visit, &for_info);
        for (int i = 0; answers && i < CLOCK_READINGS; i++)
            answers = ask(&visit, &for_time);
        lk_probe_stop(&visit.probe);
        lk_loop_stop(visit.probe.loop);
        lk_loop_free(visit.probe.loop);
    }
    lk_client_unlock(client);
    return visit.info;
}

/* What the INFO operation says about access control (formats/common/server.lua). */
typedef struct rights {
    char *patterns;
    char *on_channels;
    char *on_keys;
    char *lacking;
    bool sharded;
} rights_t;

static void clear_rights(rights_t *rights)
{
    g_free(rights->patterns);
    g_free(rights->on_channels);
    g_free(rights->on_keys);
    g_free(rights->lacking);
}

static char *take_words(lk_cursor_t *cursor)
{
    const lk_cursor_t words = lk_wire_text(cursor, 4);
    return g_strndup(words.at, words.left);
}

/* Greets a shard as connecting does, which loads the functions if they are missing. */
static lk_status_t check_shard(lk_client_t *client, size_t shard, const char *prefix,
                               rights_t *rights)
{
    g_autofree char *key = lk_sample_key(prefix);
    lk_call_t call = {0};
    lk_status_t status = lk_ask_shard(client, shard, LK_OP_HELLO, key, strlen(key), &call);
    g_clear_pointer(&call.text, g_free);
    if (status == LK_OK)
        status = lk_ask_shard(client, shard, LK_OP_INFO, key, strlen(key), &call);
    lk_cursor_t text = {call.text, call.text != NULL ? call.text_length : 0, false};
    rights->patterns = take_words(&text);
    rights->on_channels = take_words(&text);
    rights->on_keys = take_words(&text);
    rights->lacking = take_words(&text);
    rights->sharded = call.number != 0;
    g_free(call.text);
    return status;
}

/* The shards as they are now. It keeps the client, whose settings outlive its engine. */
typedef struct tour {
    lk_client_t *client;
    const char *prefix;
    lk_address_t *addresses;
    size_t count;
} tour_t;

static lk_status_t begin_tour(lk_client_t *client, tour_t *tour)
{
    *tour = (tour_t){.client = client};
    if (client == NULL)
        return lk_fail(LK_INVALID, "the client is NULL");
    lk_client_ref(client);
    size_t count = 0;
    const lk_engine_t *engine = NULL;
    if (lk_count_shards(client, &count) != LK_OK ||
        (engine = lk_client_enter(client, LK_CLIENT_DRAINING)) == NULL)
        return lk_thread_error()->status;
    tour->prefix = engine->store->prefix;
    tour->addresses = g_new(lk_address_t, count);
    const lk_address_t *address = NULL;
    while (tour->count < count &&
           (address = engine->store->methods->address(engine->store, tour->count)) != NULL)
        tour->addresses[tour->count++] = *address;
    lk_client_unlock(client);
    return tour->count > 0 ? LK_OK : lk_fail(LK_UNAVAILABLE, "no primary is known just now");
}

static void end_tour(tour_t *tour)
{
    g_free(tour->addresses);
    if (tour->client != NULL)
        lk_client_unref(tour->client);
}

lk_status_t lk_examine(lk_client_t *client, lk_server_cb each, void *user_data)
{
    if (each == NULL)
        return lk_fail(LK_INVALID, "the callback is NULL");
    tour_t tour;
    const lk_status_t status = begin_tour(client, &tour);
    for (size_t shard = 0; shard < tour.count; shard++) {
        const lk_settings_t *settings = &client->settings;
        char address[LK_ADDRESS_TEXT_SIZE];
        rights_t rights;
        lk_server_info_t server = {
            .address = lk_address_text(&tour.addresses[shard], address),
            .status = check_shard(client, shard, tour.prefix, &rights),
            .round_trip_us = -1,
            .survives_restart = lk_format_grace_ms(lk_format_of(settings->format), settings) > 0,
            .waits_for_replicas = settings->replica_acks != 0,
        };
        const lk_error_t verdict = *lk_thread_error();
        g_autofree char *info = visit_server(client, &tour.addresses[shard], &server);
        server.problem = server.status != LK_OK ? verdict.message : "";
        server.info = info != NULL ? info : "";
        server.lacking = rights.lacking;
        each(&server, user_data);
        clear_rights(&rights);
    }
    end_tour(&tour);
    return status;
}

/* `words` has a space before each. */
static void put_commands(GString *out, const char *words)
{
    for (; *words != '\0'; words++) {
        g_string_append_c(out, *words);
        if (*words == ' ')
            g_string_append_c(out, '+');
    }
}

/* An ACL pattern cannot hold a space, and the line has to survive being pasted. */
static void put_pattern(GString *out, const char *kind, const char *prefix)
{
    size_t at = g_string_append(out, kind)->len;
    lk_append_literal_glob(out, prefix);
    for (; at < out->len; at++)
        if (!g_ascii_isgraph(out->str[at]) || strchr("\"'", out->str[at]) != NULL)
            out->str[at] = '?';
    g_string_append_c(out, '*');
}

/* doc/deployment.md shows the same. */
static char *new_rule(const tour_t *tour, const rights_t *rights)
{
    const lk_settings_t *settings = &tour->client->settings;
    lk_fork_block();
    GString *out = g_string_new("ACL SETUSER app on >PASSWORD");
    put_pattern(out, " ~", tour->prefix);
    put_pattern(out, " &", tour->prefix);
    /* Redis refuses any pattern after a bare star. */
    if (*tour->prefix != '\0')
        g_string_append(out, rights->patterns);
    g_string_append(out, "\nACL SETUSER app +fcall +info +wait +time");
    put_commands(out, rights->on_channels);
    g_string_append(out, "\nACL SETUSER app");
    put_commands(out, rights->on_keys);
    if (rights->sharded)
        g_string_append(out, "\nACL SETUSER app +cluster|slots +cluster|nodes +asking");
    if (settings->database != 0)
        g_string_append(out, "\nACL SETUSER app +select");
    char *rule = g_string_free(g_string_append_c(out, '\n'), FALSE);
    lk_fork_unblock();
    return rule;
}

lk_status_t lk_install(lk_client_t *client, char **rule)
{
    if (rule != NULL)
        *rule = NULL;
    tour_t tour;
    lk_status_t status = begin_tour(client, &tour);
    for (size_t shard = 0; status == LK_OK && shard < tour.count; shard++) {
        rights_t rights;
        status = check_shard(client, shard, tour.prefix, &rights);
        if (status == LK_OK && shard + 1 == tour.count && rule != NULL)
            *rule = new_rule(&tour, &rights);
        clear_rights(&rights);
    }
    end_tour(&tour);
    return status;
}
