/* The counters of core/lock/counters.h in Prometheus's text format. */
#include "base/escape.h"
#include "core/observe/events.h"

#include <inttypes.h>
#include <string.h>

/* The types that share a name, added up. */
typedef struct series {
    char *label;
    lk_counters_t counters;
} series_t;

static char *new_label(const char *name)
{
    GString *out = g_string_new("type=\"");
    lk_escape_append(out, name, LK_ESCAPE_PROMETHEUS);
    return g_string_free(g_string_append_c(out, '"'), FALSE);
}

static void add_histogram(lk_histogram_t *sum, const lk_histogram_t *part)
{
    for (size_t i = 0; i < LK_BUCKET_COUNT; i++)
        sum->buckets[i] += part->buckets[i];
    sum->total_us += part->total_us;
}

static void add_counters(lk_counters_t *sum, const lk_counters_t *part)
{
    for (size_t i = 0; i < LK_STATUS_COUNT; i++)
        sum->acquires[i] += part->acquires[i];
    sum->losses += part->losses;
    sum->doubts += part->doubts;
    sum->failed_renewals += part->failed_renewals;
    add_histogram(&sum->waits, &part->waits);
    add_histogram(&sum->holds, &part->holds);
}

/* Ends with a NULL label. */
static series_t *new_series(const GPtrArray *types)
{
    series_t *all = g_new0(series_t, types->len + 1);
    for (guint i = 0; i < types->len; i++) {
        const lk_type_t *type = types->pdata[i];
        char *label = new_label(type->spec.name);
        series_t *series = all;
        while (series->label != NULL && strcmp(series->label, label) != 0)
            series++;
        g_free(series->label);
        series->label = label;
        add_counters(&series->counters, type->counters);
    }
    return all;
}

static void put_head(GString *out, const char *name, const char *kind, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind);
}

/* Whatever the locale. */
static const char *seconds(uint64_t us, char text[G_ASCII_DTOSTR_BUF_SIZE])
{
    return g_ascii_formatd(text, G_ASCII_DTOSTR_BUF_SIZE, "%.15g", (double)us / G_USEC_PER_SEC);
}

static void put_histograms(GString *out, const series_t *all, size_t offset, const char *name,
                           const char *help)
{
    put_head(out, name, "histogram", help);
    for (const series_t *series = all; series->label != NULL; series++) {
        const lk_histogram_t *histogram = G_STRUCT_MEMBER_P(&series->counters, offset);
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        uint64_t count = 0;
        for (size_t i = 0; i < LK_BUCKET_COUNT; i++) {
            const lk_time_t bound = lk_bucket_bounds[i];
            count += histogram->buckets[i];
            g_string_append_printf(
                out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, series->label,
                bound == LK_NEVER ? "+Inf" : seconds((uint64_t)(bound / LK_MICROSECOND), text),
                count);
        }
        g_string_append_printf(out, "%s_sum{%s} %s\n%s_count{%s} %" PRIu64 "\n", name,
                               series->label, seconds(histogram->total_us, text), name,
                               series->label, count);
    }
}

static void put_counters(GString *out, const series_t *all, size_t offset, const char *name,
                         const char *help)
{
    put_head(out, name, "counter", help);
    for (const series_t *series = all; series->label != NULL; series++)
        g_string_append_printf(out, "%s{%s} %" PRIu64 "\n", name, series->label,
                               G_STRUCT_MEMBER(uint64_t, &series->counters, offset));
}

static void put_acquires(GString *out, const series_t *all)
{
    static const char name[] = "latchkey_acquires_total";
    put_head(out, name, "counter", "Waits for a lock that have ended, by their result.");
    for (const series_t *series = all; series->label != NULL; series++) {
        for (lk_status_t status = LK_OK; status < LK_STATUS_COUNT; status++) {
            const uint64_t count = series->counters.acquires[status];
            /* Those that alerts are built on are there from the start. */
            if (count == 0 && status > LK_UNAVAILABLE)
                continue;
            g_autofree char *result = g_ascii_strdown(lk_status_name(status) + strlen("LK_"), -1);
            g_string_append_printf(out, "%s{%s,result=\"%s\"} %" PRIu64 "\n", name, series->label,
                                   result, count);
        }
    }
}

static void put_single(GString *out, uint64_t value, const char *name, const char *kind,
                       const char *help)
{
    put_head(out, name, kind, help);
    g_string_append_printf(out, "%s %" PRIu64 "\n", name, value);
}

char *lk_metrics(lk_client_t *client)
{
    if (client == NULL) {
        lk_fail(LK_INVALID, "the client is NULL");
        return NULL;
    }
    lk_client_lock(client);
    series_t *all = new_series(client->types);
    const uint64_t reconnects = client->reconnects;
    const size_t holds = client->engine != NULL ? client->engine->hold_count : 0;
    lk_client_unlock(client);

    lk_fork_block();
    GString *out = g_string_new(NULL);
    put_acquires(out, all);
    put_counters(out, all, offsetof(lk_counters_t, acquires[LK_TIMEOUT]), "latchkey_timeouts_total",
                 "Waits that ran out while somebody else held the lock.");
    put_counters(out, all, offsetof(lk_counters_t, losses), "latchkey_losses_total",
                 "Holds that ended before their release.");
    put_counters(out, all, offsetof(lk_counters_t, doubts), "latchkey_doubts_total",
                 "Times that a hold fell into doubt.");
    put_counters(out, all, offsetof(lk_counters_t, failed_renewals),
                 "latchkey_failed_renewals_total", "Renewals that failed and were tried again.");
    put_histograms(out, all, offsetof(lk_counters_t, waits), "latchkey_wait_seconds",
                   "How long waits took, whatever their result.");
    put_histograms(out, all, offsetof(lk_counters_t, holds), "latchkey_hold_seconds",
                   "How long holds lasted until their release.");
    put_single(out, holds, "latchkey_holds", "gauge", "Holds that this client has now.");
    put_single(out, reconnects, "latchkey_reconnects_total", "counter",
               "Connections to a primary that were lost and made again.");
    char *text = g_string_free(out, FALSE);
    lk_fork_unblock();

    for (series_t *series = all; series->label != NULL; series++)
        g_free(series->label);
    g_free(all);
    return text;
}
