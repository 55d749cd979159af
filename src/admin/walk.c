#include "admin/walk.h"

#include "store/redis/wire.h"

#include <string.h>

enum {
    WAVE = 512, /* operations in flight */
    CURSOR_SIZE = 32
};

lk_status_t lk_ask_shard(lk_client_t *client, size_t shard, lk_op_kind_t kind, const char *extra,
                         size_t length, lk_call_t *call)
{
    call->text = NULL;
    lk_engine_t *engine = lk_client_enter(client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    lk_op_t *op = lk_op_new(engine->store, kind, NULL, NULL, extra, length);
    op->shard = shard;
    return lk_call(engine, call, op);
}

lk_status_t lk_count_shards(lk_client_t *client, size_t *count)
{
    lk_call_t call = {0};
    /* One address turns out to be a cluster only once it has been greeted. */
    if (client->settings.lazy_connect && client->settings.address_count == 1) {
        lk_ask_shard(client, 0, LK_OP_HELLO, NULL, 0, &call);
        g_free(call.text);
    }
    const lk_status_t status = lk_ask_shard(client, 0, LK_OP_DISCOVER, NULL, 0, &call);
    g_free(call.text);
    if (status == LK_OK)
        *count = call.number;
    return status;
}

/* Starts them under one hold of the mutex, so that they leave together, and awaits them all. */
static lk_status_t run_wave(const lk_walk_t *walk, const lk_target_t *targets, size_t count,
                            lk_call_t *calls)
{
    lk_engine_t *engine = lk_client_enter(walk->client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    for (size_t i = 0; i < count; i++) {
        const lk_subject_t subject = {.name = targets[i].name,
                                      .name_length = (uint16_t)strlen(targets[i].name)};
        lk_op_t *op = lk_op_new(engine->store, walk->kind, &subject, NULL, NULL, 0);
        op->ticket = targets[i].ticket;
        op->flags |= LK_OP_PATIENT;
        /* With no prefix any key may come by, so the format is told to pass over unlikely ones. */
        if (walk->skips_foreign && engine->store->prefix_length == 0)
            op->flags |= LK_OP_TRY;
        lk_call_start(engine, &calls[i], op);
    }
    for (size_t i = count; i-- > 0;) {
        if (i + 1 < count)
            lk_client_lock(walk->client);
        lk_future_await(&calls[i].future);
    }
    return LK_OK;
}

/* Takes a call's answer, and asks again for as long as that target has more to give. */
static lk_status_t finish_target(lk_walk_t *walk, lk_target_t *target, lk_call_t *call)
{
    for (;;) {
        lk_status_t status = lk_future_take(&call->future);
        bool again = call->outcome == LK_BUSY;
        if (status == LK_OK && !again)
            status = walk->take(walk, target, call, &again);
        g_free(call->text);
        if (status == LK_MISMATCH && walk->skips_foreign)
            return LK_OK;
        if (status != LK_OK || !again || walk->stopped ||
            (status = run_wave(walk, target, 1, call)) != LK_OK)
            return status;
    }
}

lk_status_t lk_walk_targets(lk_walk_t *walk, lk_target_t *targets, size_t count)
{
    lk_call_t *calls = g_new(lk_call_t, MIN(count, WAVE));
    lk_status_t status = LK_OK;
    for (size_t first = 0; first < count && status == LK_OK && !walk->stopped; first += WAVE) {
        const size_t width = MIN(count - first, WAVE);
        if ((status = run_wave(walk, targets + first, width, calls)) != LK_OK)
            break;
        for (size_t i = 0; i < width; i++) {
            if (status == LK_OK && !walk->stopped) {
                status = finish_target(walk, &targets[first + i], &calls[i]);
            } else {
                g_free(calls[i].future.message);
                g_free(calls[i].text);
            }
        }
    }
    g_free(calls);
    return status;
}

void lk_append_literal_glob(GString *out, const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("*?[]\\", *text) != NULL)
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
}

typedef struct scan {
    lk_walk_t *walk;
    char *glob;
    size_t prefix_length;
    char cursor[CURSOR_SIZE];
    GHashTable *seen; /* names, where shards repeat one another; else NULL */
} scan_t;

static lk_status_t fetch_page(const scan_t *scan, size_t shard, lk_call_t *page)
{
    lk_fork_block();
    GString *request = g_string_new(NULL);
    lk_wire_put_text(request, scan->cursor, strlen(scan->cursor));
    lk_wire_put_text(request, scan->glob, strlen(scan->glob));
    const size_t length = request->len;
    g_autofree char *extra = g_string_free(request, FALSE);
    lk_fork_unblock();
    return lk_ask_shard(scan->walk->client, shard, LK_OP_SCAN, extra, length, page);
}

/* The name in a key, or NULL if no lock could have that key or it has been visited. */
static char *new_name(const scan_t *scan, lk_cursor_t key)
{
    lk_wire_take(&key, scan->prefix_length);
    if (key.broken || key.left == 0 || key.left > LK_NAME_MAX || memchr(key.at, 0, key.left))
        return NULL;
    char *name = g_strndup(key.at, key.left);
    if (scan->seen == NULL)
        return name;
    lk_fork_block();
    if (!g_hash_table_add(scan->seen, g_strdup(name)))
        g_clear_pointer(&name, g_free);
    lk_fork_unblock();
    return name;
}

static lk_status_t walk_page(scan_t *scan, const lk_call_t *page)
{
    lk_cursor_t keys = {page->text, page->text_length, false};
    const lk_cursor_t cursor = lk_wire_text(&keys, 4);
    if (cursor.broken || cursor.left >= CURSOR_SIZE)
        return lk_fail(LK_UNAVAILABLE, "Redis sent a malformed reply to SCAN");
    *(char *)mempcpy(scan->cursor, cursor.at, cursor.left) = '\0';

    lk_target_t *targets = g_new(lk_target_t, keys.left / 4 + 1);
    size_t count = 0;
    while (keys.left > 0 && !keys.broken) {
        const char *name = new_name(scan, lk_wire_text(&keys, 4));
        if (name != NULL)
            targets[count++] = (lk_target_t){name, 0};
    }
    const lk_status_t status = lk_walk_targets(scan->walk, targets, count);
    for (size_t i = 0; i < count; i++)
        g_free((char *)targets[i].name);
    g_free(targets);
    return status;
}

static lk_status_t walk_shard(scan_t *scan, size_t shard)
{
    lk_status_t status = LK_OK;
    g_strlcpy(scan->cursor, "0", sizeof scan->cursor);
    do {
        lk_call_t page = {0};
        if ((status = fetch_page(scan, shard, &page)) == LK_OK)
            status = walk_page(scan, &page);
        g_free(page.text);
    } while (status == LK_OK && !scan->walk->stopped && strcmp(scan->cursor, "0") != 0);
    return status;
}

static lk_status_t walk_shards(scan_t *scan)
{
    lk_error_t failure = {LK_OK, ""};
    size_t failed = 0;
    size_t count = 0;
    if (lk_count_shards(scan->walk->client, &count) != LK_OK)
        return lk_thread_error()->status;
    for (size_t shard = 0; shard < count && !scan->walk->stopped; shard++)
        if (walk_shard(scan, shard) != LK_OK && failed++ == 0)
            failure = *lk_thread_error();
    /* Whatever a majority has, one of those that answered has too. */
    if (failed == 0 || (scan->seen != NULL && 2 * failed < count))
        return LK_OK;
    *lk_thread_error() = failure;
    return failure.status;
}

lk_status_t lk_walk_matches(lk_walk_t *walk, const char *pattern)
{
    if (pattern != NULL && strnlen(pattern, 2 * LK_NAME_MAX + 1) > 2 * LK_NAME_MAX)
        return lk_fail(LK_INVALID, "a pattern has at most %d bytes", 2 * LK_NAME_MAX);
    const lk_engine_t *engine = lk_client_enter(walk->client, LK_CLIENT_DRAINING);
    if (engine == NULL)
        return lk_thread_error()->status;
    GString *glob = g_string_new(NULL);
    lk_append_literal_glob(glob, engine->store->prefix);
    g_string_append(glob, pattern != NULL ? pattern : "*");
    scan_t scan = {walk, g_string_free(glob, FALSE), engine->store->prefix_length, "", NULL};
    if ((engine->store->capabilities & LK_CAN_MIRROR) != 0)
        scan.seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    lk_client_unlock(walk->client);

    walk->skips_foreign = true;
    const lk_status_t status = walk_shards(&scan);
    lk_fork_block();
    g_clear_pointer(&scan.seen, g_hash_table_destroy);
    lk_fork_unblock();
    g_free(scan.glob);
    return status;
}
