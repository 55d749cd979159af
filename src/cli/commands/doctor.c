/* Checks each server, and says what each finding means for the promises and how to mend it. */
#include "cli/command.h"
#include "cli/output/json.h"
#include "cli/output/report.h"
#include "cli/output/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOW_US = 20000,
    SKEWED_US = 500000,
    NEARLY_FULL_PERCENT = 90
};

typedef enum level {
    FINE,
    WARNING,
    FAILURE
} level_t;

typedef struct exam {
    const lk_server_info_t *server;
    GString *out;
    unsigned counts[FAILURE + 1];
} exam_t;

/* `advice` says what it means and how to mend it, in lines; or is "". */
static G_GNUC_PRINTF(5, 6) void find(exam_t *exam, const char *check, level_t level,
                                     const char *advice, const char *format, ...)
{
    static const char *const words[] = {[FINE] = "ok", [WARNING] = "warn", [FAILURE] = "fail"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *finding = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    exam->counts[level]++;
    GString *out = exam->out;
    if (cli_globals.json) {
        g_autofree char *one_line = g_strdelimit(g_strdup(advice), "\n", ' ');
        cli_json_raw(out, NULL, "{");
        cli_json_text(out, "server", exam->server->address);
        cli_json_text(out, "check", check);
        cli_json_text(out, "level", words[level]);
        cli_json_text(out, "finding", finding);
        cli_json_text(out, "advice", one_line);
        g_string_append_c(out, '}');
        return;
    }
    g_autofree char *loud = g_ascii_strup(words[level], -1);
    g_string_append_printf(out, "  %-4s  %-11s  ", level == FINE ? words[level] : loud, check);
    cli_put_text(out, finding);
    g_auto(GStrv) lines = g_strsplit(advice, "\n", -1);
    for (char **line = lines; *line != NULL; line++)
        g_string_append_printf(out, "\n%21s%s", "", *line);
    g_string_append_c(out, '\n');
}

static void check_version(exam_t *exam)
{
    const lk_server_info_t *server = exam->server;
    find(exam, "version", server->too_old ? FAILURE : FINE,
         server->too_old
             ? "Locks are kept by Functions, which came with Redis 7. Upgrade the server."
             : "",
         "%s %s", server->software, server->version);
}

static void check_eviction(exam_t *exam)
{
    const lk_server_info_t *server = exam->server;
    const level_t level = server->evicts_locks                     ? FAILURE
                          : server->evictable != LK_EVICTABLE_NONE ? WARNING
                                                                   : FINE;
    const char *advice = "";
    if (server->evictable == LK_EVICTABLE_ALL) {
        advice = "With a memory limit, a held lock can be evicted and get a second holder.\n"
                 "CONFIG SET maxmemory-policy noeviction, or keep locks on another server.";
    } else if (server->evictable == LK_EVICTABLE_EXPIRING) {
        advice = "Keys with a TTL can be evicted. So native locks get none and dead ones stay,\n"
                 "and with a memory limit the other formats are refused.\n"
                 "Run `latchkey sweep` daily, or CONFIG SET maxmemory-policy noeviction.";
    }
    find(exam, "eviction", level, advice, "%s, %s memory limit", server->eviction_policy,
         server->memory_limit > 0 ? "with a" : "no");
}

static void check_memory(exam_t *exam)
{
    const int64_t limit = exam->server->memory_limit;
    if (limit <= 0)
        return;
    const double percent = 100.0 * (double)exam->server->memory_used / (double)limit;
    const level_t level = percent >= 100 && exam->server->evictable == LK_EVICTABLE_NONE ? FAILURE
                          : percent >= NEARLY_FULL_PERCENT                               ? WARNING
                                                                                         : FINE;
    find(exam, "memory", level,
         level == FINE ? ""
                       : "A full server grants no lock, though holders keep theirs.\n"
                         "Free some memory, or raise maxmemory.",
         "%.0f%% of %.1f MiB is in use", percent, (double)limit / (1 << 20));
}

static void check_persistence(exam_t *exam)
{
    const char *log = exam->server->append_only ? "on" : "off";
    if (exam->server->save_failed)
        find(exam, "persistence", WARNING,
             "Redis refuses writes while it cannot save, so locks are not granted or renewed.\n"
             "See its log, and check its disk.",
             "the last write to disk failed");
    else if (exam->server->survives_restart)
        find(exam, "persistence", FINE, "",
             "append-only file %s; after a restart, holders restore their claims", log);
    else
        find(exam, "persistence", WARNING,
             "A restart that forgets a lock gives it a second holder. Use format=native with\n"
             "restart_grace_ms above 0, or else appendonly yes and appendfsync always.",
             "append-only file %s, and this client has no restart grace", log);
}

static void check_replicas(exam_t *exam)
{
    if (*exam->server->replica_of != '\0') {
        find(exam, "replicas", FAILURE, "A replica grants no lock. Name the primary in the URL.",
             "this is a replica of %s", exam->server->replica_of);
        return;
    }
    const unsigned count = exam->server->replicas;
    const unsigned online = exam->server->replicas_online;
    if (online < count)
        find(exam, "replicas", WARNING,
             "Writes that no holder can restore wait for replicas. Check the replicas' logs.",
             "only %u of %u are online", online, count);
    else if (count > 0 && !exam->server->waits_for_replicas)
        find(exam, "replicas", WARNING,
             "A failover can give a lock to two holders. Leave replica_acks at auto.",
             "%u online, but this client waits for none", online);
    else if (count > 0)
        find(exam, "replicas", FINE, "",
             "%u online; grants wait for replicas, to survive a failover", online);
    else
        find(exam, "replicas", FINE, "",
             "none; while this server is down, it grants and renews nothing");
}

static void check_access(exam_t *exam)
{
    static const struct {
        const char *word;
        level_t level;
        const char *meaning;
    } rights[] = {
        {" wait", WARNING, "Without wait, nothing is granted once there is a replica.\n"},
        {"subscribe", WARNING, "Without channels, waiters poll and hand-offs are slow.\n"},
        {"publish", WARNING, "Without publishing, other clients' waiters are not woken.\n"},
        {" function", FINE,
         "Without function|load, run `latchkey install` after an upgrade,\n"
         "and after a restart that loses data.\n"},
        {" scan", FINE, "Without scan, this user cannot list or sweep locks.\n"},
        {" type", FINE, "Without type, this user cannot force or sweep locks.\n"},
    };
    const char *lacking = exam->server->lacking;
    g_autoptr(GString) advice = g_string_new(NULL);
    level_t level = FINE;
    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++) {
        if (strstr(lacking, rights[i].word) != NULL) {
            level = MAX(level, rights[i].level);
            g_string_append(advice, rights[i].meaning);
        }
    }
    if (level != FINE)
        g_string_append(advice, "`latchkey install` prints the ACL rule.");
    find(exam, "acl", level, g_strchomp(advice->str), "this user %s%s",
         *lacking != '\0' ? "is denied:" : "has every right that locks use", lacking);
}

static void check_times(exam_t *exam)
{
    const lk_server_info_t *server = exam->server;
    const bool slow = server->round_trip_us > SLOW_US;
    find(exam, "latency", slow ? WARNING : FINE,
         slow ? "Each lock and unlock takes this long, and fails if that reaches timeout_ms.\n"
                "Move closer to the server, or look at its load and its SLOWLOG."
              : "",
         "%.2f ms a round trip", (double)server->round_trip_us / 1000);

    const int64_t apart_us = llabs(server->clock_offset_us);
    const bool skewed = apart_us > SKEWED_US + server->round_trip_us / 2;
    find(exam, "clock", skewed ? WARNING : FINE,
         skewed ? "Servers' clocks have to be within 1 s of each other, and a step pauses grants.\n"
                  "Run NTP on all servers, and let it slew."
                : "",
         "%s %s this host's", cli_duration(apart_us / 1000).text,
         apart_us < 1000               ? "from"
         : server->clock_offset_us > 0 ? "ahead of"
                                       : "behind");
}

static void examine(const lk_server_info_t *server, void *data)
{
    exam_t *exam = data;
    exam->server = server;
    if (!cli_globals.json && *server->address != '\0') {
        cli_put_text(exam->out, server->address);
        g_string_append_c(exam->out, '\n');
    }
    if (server->status == LK_OK)
        find(exam, "locks", FINE, "", "can be kept here");
    else
        find(exam, "locks", FAILURE, "", "%s", server->problem);

    if (*server->info != '\0') {
        check_version(exam);
        check_eviction(exam);
        check_memory(exam);
        check_persistence(exam);
        check_replicas(exam);
    } else if (server->status == LK_OK) {
        find(exam, "info", WARNING,
             "Safety rests on eviction_policy and replica_acks being true. Allow INFO.",
             "the server does not answer INFO");
    }
    if (server->status == LK_OK)
        check_access(exam);
    if (server->grace_differs)
        find(exam, "grace", WARNING,
             "After a restart or a failover, grants may wait for the longer of the two.\n"
             "Give every client of this server the same restart_grace_ms.",
             "another client has restart_grace_ms=%" G_GINT64_FORMAT, server->other_grace_ms);
    if (server->round_trip_us >= 0)
        check_times(exam);
    if (!cli_globals.json)
        cli_print(g_string_append_c(exam->out, '\n'));
}

static int doctor(char **operands)
{
    (void)operands;
    g_autoptr(lk_client_t) client = NULL;
    const int code = cli_check(cli_connect_lazily(&client));
    if (code != 0)
        return code;
    g_autoptr(GString) out = g_string_new(cli_globals.json ? "[" : "");
    exam_t exam = {.out = out};
    const lk_status_t status = lk_examine(client, examine, &exam);
    if (status != LK_OK)
        examine(&(lk_server_info_t){.address = "",
                                    .status = status,
                                    .problem = lk_last_error(),
                                    .info = "",
                                    .round_trip_us = -1},
                &exam);

    const unsigned failures = exam.counts[FAILURE];
    const unsigned warnings = exam.counts[WARNING];
    if (cli_globals.json)
        g_string_append(out, "]\n");
    else
        g_string_append_printf(out, "%u failure%s, %u warning%s\n", failures, cli_plural(failures),
                               warnings, cli_plural(warnings));
    cli_print(out);
    return failures > 0 ? CLI_EXIT_NO : 0;
}

const cli_command_t cli_doctor = {
    .name = "doctor",
    .operands = "",
    .summary = "Check that the servers can keep locks safely",
    .details =
        "Run it with the application's own URL or file. The exit code is 1 if a check fails.",
    .main = doctor,
};
