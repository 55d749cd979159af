/* flock(1) across hosts: the options, and what comes before and after the program. */
#include "cli/output/report.h"
#include "cli/output/text.h"
#include "cli/parser.h"
#include "cli/run/acquire.h"
#include "cli/run/program.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static struct {
    gboolean shared, exclusive, nonblock, verbose, ignored;
    char *wait, *busy_code, *script, *keep, *kill_after, *on_doubt, *label;
    char *type, *permits, *take, *stripes, *key;
    GPtrArray *also;
} given;

typedef struct plan {
    cli_wanted_t wanted;
    uint64_t busy_code;
    int64_t keep_ms;
    cli_policy_t policy;
} plan_t;

static bool refuse(const char *why)
{
    cli_misuse("%s", why);
    return false;
}

static bool read_type(cli_lock_type_t *type)
{
    static const char *const names[] = {
        [CLI_MUTEX] = "mutex", [CLI_FAIR] = "fair", [CLI_READ] = "read", [CLI_WRITE] = "write"};
    const int choices = (given.shared != 0) + (given.exclusive != 0) + (given.type != NULL) +
                        (given.permits != NULL) + (given.stripes != NULL);
    if (choices > 1)
        return refuse("give only one of -s, -x, --type, --permits and --stripes");
    if ((given.stripes == NULL) != (given.key == NULL))
        return refuse("--stripes and --key go together");
    if (given.take != NULL && given.permits == NULL)
        return refuse("--take is for a semaphore, and needs --permits");
    *type = given.shared            ? CLI_SHARED
            : given.permits != NULL ? CLI_SEMAPHORE
            : given.stripes != NULL ? CLI_STRIPED
                                    : CLI_EXCLUSIVE;
    if (given.type == NULL)
        return true;
    for (*type = CLI_MUTEX; *type <= CLI_WRITE; (*type)++)
        if (strcmp(given.type, names[*type]) == 0)
            return true;
    return refuse("--type takes mutex, fair, read or write; for a semaphore use --permits");
}

static bool read_on_doubt(cli_on_doubt_t *choice)
{
    static const char *const names[] = {
        [CLI_PAUSE] = "pause", [CLI_KILL] = "kill", [CLI_CONTINUE] = "continue"};
    for (*choice = CLI_PAUSE; *choice <= CLI_CONTINUE; (*choice)++)
        if (given.on_doubt == NULL || strcmp(given.on_doubt, names[*choice]) == 0)
            return true;
    return refuse("--on-doubt takes pause, kill or continue");
}

static bool read_plan(plan_t *plan)
{
    cli_wanted_t *wanted = &plan->wanted;
    uint64_t count = 0;
    uint64_t take = 0;
    if (!read_type(&wanted->type) || !read_on_doubt(&plan->policy.on_doubt) ||
        !cli_read_count("--permits", given.permits, 1, LK_PERMITS_MAX, &count) ||
        !cli_read_count("--take", given.take, 1, count, &take) ||
        !cli_read_count("--stripes", given.stripes, 1, UINT_MAX, &count) ||
        !cli_read_count("-E", given.busy_code, 0, UINT8_MAX, &plan->busy_code) ||
        !cli_read_seconds("-w", given.wait, 0, &wanted->options.wait_ms) ||
        !cli_read_seconds("--keep", given.keep, 0, &plan->keep_ms) ||
        !cli_read_seconds("--kill-after", given.kill_after, 0, &plan->policy.kill_after_ms))
        return false;
    if (given.keep != NULL && given.also != NULL)
        return refuse("--keep is for one lock, so it does not go with --also");
    if (given.also != NULL && given.also->len >= LK_MULTI_MAX)
        return refuse("at most " G_STRINGIFY(LK_MULTI_MAX) " locks can be taken at once");
    if (given.nonblock)
        wanted->options.wait_ms = 0;
    wanted->options.permits = (unsigned)take;
    wanted->count = (unsigned)count;
    wanted->key = given.key;
    wanted->also = given.also;
    wanted->tells = given.verbose || isatty(STDERR_FILENO);
    return true;
}

/* Ends the hold, but leaves the lock taken until `until`. */
static lk_status_t let_go(lk_hold_t *hold, int64_t until)
{
    const int64_t keep_ms = until - cli_now_ms();
    if (keep_ms <= 0)
        return lk_release(hold);
    const lk_status_t status = lk_detach(hold, keep_ms, NULL);
    if (status != LK_UNSUPPORTED && status != LK_INVALID)
        return status;
    cli_say("%s; so this command stays for the %s that are left of --keep", lk_last_error(),
            cli_duration(keep_ms).text);
    while (cli_now_ms() < until && cli_caught_signal() == 0 && lk_hold_check(hold) != LK_LOST)
        g_usleep(20 * 1000);
    return lk_release(hold);
}

static int run_locked(plan_t *plan, char **argv)
{
    const cli_wanted_t *wanted = &plan->wanted;
    g_autoptr(lk_client_t) client = NULL;
    const int code = cli_connect(&client);
    if (code != 0)
        return code;

    const int64_t asked_at = cli_now_ms();
    lk_hold_t *hold = NULL;
    cli_follow_hold(client, &plan->wanted.options);
    cli_catch_signals(true);
    lk_status_t status = cli_acquire(client, wanted, &hold);
    if (status != LK_OK)
        return status == LK_TIMEOUT ? (int)plan->busy_code : cli_exit_code(status);
    const int64_t granted_at = cli_now_ms();
    if (given.verbose)
        cli_say("took %s in %s, with token %" PRIu64, wanted->name,
                cli_duration(granted_at - asked_at).text, lk_hold_token(hold));

    const cli_outcome_t outcome = cli_run_program(argv, hold, wanted->name, plan->policy);
    status = let_go(hold, outcome.started ? granted_at + plan->keep_ms : 0);
    if (outcome.ended || status == LK_OK)
        return outcome.code;
    /* The work is done, so an unconfirmed release is no reason to have it done again. */
    cli_check(status);
    return status == LK_LOST ? CLI_EXIT_LOST : outcome.code;
}

static int run(char **operands)
{
    const char *shell = g_getenv("SHELL");
    const char *by_shell[] = {shell != NULL && *shell != '\0' ? shell : "/bin/sh", "-c",
                              given.script, NULL};
    char **argv = given.script != NULL ? (char **)by_shell : operands + 1;
    if ((given.script != NULL) == (operands[1] != NULL))
        return cli_misuse("after the lock's name, give either a program or -c SCRIPT");
    plan_t plan = {
        .wanted = {.name = operands[0], .options = LK_OPTIONS_INIT},
        .busy_code = CLI_EXIT_NO,
        .policy.kill_after_ms = 3000,
    };
    if (!read_plan(&plan))
        return CLI_EXIT_USAGE;

    /* Not its arguments, which may hold secrets. */
    g_autofree char *program = g_path_get_basename(argv[0]);
    g_autofree char *label = g_strndup(program, LK_LABEL_MAX);
    lk_options_t *options = &plan.wanted.options;
    options->label = given.label != NULL ? given.label : label;
    if ((options->cancel = cli_cancellation()) == NULL)
        return cli_check(LK_UNAVAILABLE);
    return run_locked(&plan, argv);
}

/* glib's own arrays would keep only the names on one side of the first. */
static gboolean add_name(const char *option, const char *name, void *data, GError **error)
{
    (void)option;
    (void)data;
    (void)error;
    if (given.also == NULL)
        given.also = g_ptr_array_new();
    g_ptr_array_add(given.also, g_strdup(name));
    return TRUE;
}

#define ALIAS(name, letter, kind, variable)                                                        \
    {                                                                                              \
        name, letter, G_OPTION_FLAG_HIDDEN, kind, variable, NULL, NULL                             \
    }

static const GOptionEntry options[] = {
    CLI_FLAG("shared", 's', &given.shared, "Take a shared lock"),
    CLI_FLAG("exclusive", 'x', &given.exclusive, "Take an exclusive lock (the default)"),
    CLI_FLAG("nonblock", 'n', &given.nonblock, "Fail rather than wait"),
    CLI_VALUE("wait", 'w', &given.wait, "SECONDS", "Wait no longer than this"),
    CLI_VALUE("conflict-exit-code", 'E', &given.busy_code, "CODE", "If it is busy (default: 1)"),
    CLI_VALUE("command", 'c', &given.script, "SCRIPT", "Run this with the shell"),
    CLI_VALUE("keep", 0, &given.keep, "SECONDS", "Keep the lock this long from its grant"),
    CLI_VALUE("type", 0, &given.type, "TYPE", "Exactly a mutex, fair, read or write lock"),
    CLI_VALUE("permits", 0, &given.permits, "N", "A semaphore of N permits"),
    CLI_VALUE("take", 0, &given.take, "N", "Take N of the permits (default: 1)"),
    CLI_VALUE("stripes", 0, &given.stripes, "N", "A striped lock of N stripes"),
    CLI_VALUE("key", 0, &given.key, "KEY", "Take the stripe of this key"),
    {"also", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, add_name,
     "Take this lock too, all or none", "NAME"},
    CLI_VALUE("label", 0, &given.label, "TEXT", "For operators (default: the program's name)"),
    CLI_VALUE("on-doubt", 0, &given.on_doubt, "WHAT", "pause (the default), kill or continue"),
    CLI_VALUE("kill-after", 0, &given.kill_after, "SECONDS", "From TERM to KILL (default: 3)"),
    CLI_FLAG("verbose", 0, &given.verbose, "Say whom it waits for, and how long it took"),
    /* flock(1)'s other spellings. The program inherits no descriptor, with -o or without. */
    ALIAS("exclusive", 'e', G_OPTION_ARG_NONE, &given.exclusive),
    ALIAS("nb", 0, G_OPTION_ARG_NONE, &given.nonblock),
    ALIAS("timeout", 0, G_OPTION_ARG_FILENAME, &given.wait),
    ALIAS("close", 'o', G_OPTION_ARG_NONE, &given.ignored),
    {0},
};

const cli_command_t cli_run = {
    .name = "run",
    .operands = "NAME [--] PROGRAM [ARGUMENT...]",
    .summary = "Run a program under a lock, as flock(1) does on one host",
    .details = "The program gets the fencing token in LATCHKEY_TOKEN. While the hold is in doubt\n"
               "it is paused, with all that it started, and if the lock is lost they are ended.\n\n"
               "The exit code is the program's, or: 1 busy, 64 bad usage, 65 the name is of\n"
               "another type, 69 cannot run the program, 75 Redis unreachable, 76 lock lost,\n"
               "77 denied, 78 unsupported.",
    .options = options,
    .least_operands = 1,
    .most_operands = UINT_MAX,
    .runs_program = true,
    .main = run,
};
