/* Lock-and-unlock cycles against the user's own server, on names of its own. */
#include "cli/output/json.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/parser.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    RIVALS = 4,
    SAMPLES = 4096, /* of each thread's times */
    WAIT_MS = 5000,
    PROGRESS_MS = 100
};

static char *seconds_option, *threads_option;

typedef struct load {
    const char *title;
    size_t threads;
    bool contended; /* each thread has its own client, and they all want one lock */
} load_t;

typedef struct round {
    atomic_bool over;
    atomic_uint_fast64_t cycles;
    atomic_int code;
} round_t;

typedef struct worker {
    round_t *round;
    lk_client_t *own_client;
    lk_lock_t *lock;
    pthread_t thread;
    bool started;
    uint64_t cycles;
    int64_t samples_us[SAMPLES];
} worker_t;

/* Every cycle has the same chance of being among the samples. */
static void sample(worker_t *worker, GRand *random, int64_t took_us)
{
    const uint64_t seen = worker->cycles++;
    const uint64_t slot =
        seen < SAMPLES ? seen : (uint64_t)g_rand_double_range(random, 0, (double)seen + 1);
    if (slot < SAMPLES)
        worker->samples_us[slot] = took_us;
}

static void *work(void *data)
{
    worker_t *worker = data;
    round_t *round = worker->round;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    lk_options_t options = LK_OPTIONS_INIT;
    options.wait_ms = WAIT_MS;
    options.label = "latchkey bench";
    while (!round->over) {
        const int64_t began = g_get_monotonic_time();
        lk_status_t status = lk_lock_with(worker->lock, &options);
        if (status == LK_OK)
            status = lk_unlock(worker->lock);
        if (status != LK_OK) {
            if (!atomic_exchange(&round->over, true))
                round->code = cli_check(status);
            break;
        }
        sample(worker, random, g_get_monotonic_time() - began);
        round->cycles++;
    }
    return NULL;
}

static int prepare(worker_t *workers, const load_t *load, lk_client_t *client)
{
    g_autofree char *run = g_uuid_string_random();
    for (size_t i = 0; i < load->threads; i++) {
        worker_t *worker = &workers[i];
        const int code = load->contended ? cli_connect(&worker->own_client) : 0;
        if (code != 0)
            return code;
        g_autofree char *name = g_strdup_printf("bench:%s:%zu", run, load->contended ? 0 : i);
        worker->lock = lk_mutex_new(load->contended ? worker->own_client : client, name);
    }
    return 0;
}

/* Returns how long it ran. */
static int64_t run_round(round_t *round, worker_t *workers, const load_t *load, int64_t length_ms)
{
    const bool shows_progress = isatty(STDERR_FILENO);
    const int64_t began = cli_now_ms();
    for (size_t i = 0; i < load->threads && !round->over; i++) {
        workers[i].round = round;
        workers[i].started = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
        if (!workers[i].started && !atomic_exchange(&round->over, true)) {
            cli_say("cannot start %zu threads", load->threads);
            round->code = CLI_EXIT_SYSTEM;
        }
    }
    int64_t spent_ms = 0;
    while (!round->over && cli_caught_signal() == 0 &&
           (spent_ms = cli_now_ms() - began) < length_ms) {
        if (shows_progress)
            (void)fprintf(stderr, "\r\033[K%s: %" PRId64 "%%, %" PRIu64 " cycles", load->title,
                          100 * spent_ms / length_ms, (uint64_t)round->cycles);
        g_usleep((gulong)MIN(PROGRESS_MS, length_ms - spent_ms) * 1000);
    }
    round->over = true;
    for (size_t i = 0; i < load->threads && workers[i].started; i++)
        pthread_join(workers[i].thread, NULL);
    if (shows_progress)
        (void)fputs("\r\033[K", stderr);
    return cli_now_ms() - began;
}

typedef struct result {
    int64_t per_second;
    int64_t median_us;
    int64_t p99_us;
} result_t;

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static int measure(const load_t *load, lk_client_t *client, int64_t length_ms, result_t *result)
{
    worker_t *workers = g_new0(worker_t, load->threads);
    round_t round = {.code = prepare(workers, load, client)};
    const int64_t spent_ms = round.code == 0 ? run_round(&round, workers, load, length_ms) : 0;

    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (size_t i = 0; i < load->threads; i++) {
        g_array_append_vals(times, workers[i].samples_us, (guint)MIN(workers[i].cycles, SAMPLES));
        lk_lock_free(workers[i].lock);
        lk_close(workers[i].own_client);
    }
    g_free(workers);
    g_array_sort(times, compare_times);
    if (times->len > 0)
        *result = (result_t){(int64_t)round.cycles * 1000 / MAX(spent_ms, 1),
                             g_array_index(times, int64_t, times->len / 2),
                             g_array_index(times, int64_t, times->len * 99 / 100)};
    return round.code;
}

static void print_results(const load_t *loads, const result_t *results, size_t count)
{
    static const char *const headings[] = {"LOAD", "THREADS", "CYCLES/S", "MEDIAN", "P99", NULL};
    g_autoptr(GString) json = g_string_new("[");
    cli_table_t *table = cli_table_new(headings, false);
    for (size_t i = 0; i < count; i++) {
        const result_t *result = &results[i];
        if (cli_globals.json) {
            cli_json_raw(json, NULL, "{");
            cli_json_text(json, "load", loads[i].title);
            cli_json_number(json, "threads", (int64_t)loads[i].threads);
            cli_json_number(json, "cycles_per_second", result->per_second);
            cli_json_number(json, "median_us", result->median_us);
            cli_json_number(json, "p99_us", result->p99_us);
            g_string_append_c(json, '}');
            continue;
        }
        g_autofree char *row = g_strdup_printf(
            "%s|%zu|%" PRId64 "|%.3f ms|%.3f ms", loads[i].title, loads[i].threads,
            result->per_second, (double)result->median_us / 1000, (double)result->p99_us / 1000);
        g_auto(GStrv) cells = g_strsplit(row, "|", -1);
        cli_table_add(table, (const char *const *)cells);
    }
    cli_table_finish(table);
    if (cli_globals.json)
        cli_print(g_string_append(json, "]\n"));
}

static int bench(char **operands)
{
    (void)operands;
    int64_t length_ms = 1000;
    uint64_t threads = 16;
    if (!cli_read_seconds("--seconds", seconds_option, 10, &length_ms) ||
        !cli_read_count("--threads", threads_option, 1, 1024, &threads))
        return CLI_EXIT_USAGE;
    g_autoptr(lk_client_t) client = NULL;
    int code = cli_connect(&client);
    if (code != 0)
        return code;

    const load_t loads[] = {
        {"one thread", 1, false},
        {"a lock for each thread", threads, false},
        {"clients sharing one lock", RIVALS, true},
    };
    result_t results[G_N_ELEMENTS(loads)] = {0};
    size_t done = 0;
    cli_catch_signals(true);
    while (done < G_N_ELEMENTS(loads) && cli_caught_signal() == 0 &&
           (code = measure(&loads[done], client, length_ms, &results[done])) == 0)
        done++;
    if (done > 0)
        print_results(loads, results, done);
    return code;
}

const cli_command_t cli_bench = {
    .name = "bench",
    .operands = "",
    .summary = "Measure how fast this server locks and unlocks",
    .details =
        "It runs three loads at full speed, on names that begin with \"bench:\". A cycle is\n"
        "one lock and one unlock. It leaves nothing behind but, with format=redisson, the\n"
        "counters redisson_lock_token:*bench:*.",
    .options =
        (const GOptionEntry[]){
            CLI_VALUE("seconds", 'd', &seconds_option, "SECONDS", "For each load (default: 1)"),
            CLI_VALUE("threads", 't', &threads_option, "N", "In the second load (default: 16)"),
            {0},
        },
    .main = bench,
};
