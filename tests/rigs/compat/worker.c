/* A client that is built twice, on the last release and on today's library, so it uses only what
 * both have. It connects to the URL in its argument and answers each line with a status's name and
 * perhaps more. It keeps its holds on a stack.
 *
 *   take WAIT_MS LOCK...    several make a multi-lock; adds the token
 *   adopt RECEIPT LOCK      adds the token
 *   release, check, downgrade, write KEY, detach (adds the receipt)    on the newest hold
 *   contend FILE LOCK       takes turns with others that map FILE
 *   force NAME              adds the number removed
 *   inspect NAME            adds TYPE/MODE/STATE/PID for each claim
 *   arm NAME COUNT, down NAME (adds what is left), await NAME WAIT_MS
 *
 * LOCK is KIND,NAME[,ARGUMENT], with the kinds of new_lock(). */
#include <latchkey/latchkey.h>

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 20000,
    TURNS = 100
};

static lk_client_t *client;
static GQueue holds = G_QUEUE_INIT;
static GString *details;

static int64_t number(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

/* In both types "a" and "b" conflict with each other: by the rule, only if their arguments match.
 */
static lk_lock_t *new_custom(bool ruled, const char *name, char **mode_and_argument)
{
    static const lk_type_t *types[2];
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = ruled ? "ruled" : "tabled";
    def.modes = (const char *const[]){"a", "b"};
    def.mode_count = 2;
    def.conflicts = ruled ? NULL : (const bool[]){false, true, true, false};
    def.rule = ruled ? "return a.mode ~= b.mode and a.arg == b.arg" : NULL;
    if (types[ruled] == NULL && lk_type_register(client, &def, &types[ruled]) != LK_OK)
        g_error("%s", lk_last_error());
    return lk_custom_new(types[ruled], name, mode_and_argument[0], mode_and_argument[1]);
}

static lk_lock_t *new_lock(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ",", -1);
    const char *kind = parts[0], *name = parts[1];
    if (g_str_equal(kind, "mutex"))
        return lk_mutex_new(client, name);
    if (g_str_equal(kind, "fair"))
        return lk_fair_new(client, name);
    if (g_str_equal(kind, "read"))
        return lk_read_new(client, name);
    if (g_str_equal(kind, "write"))
        return lk_write_new(client, name);
    if (g_str_equal(kind, "semaphore"))
        return lk_semaphore_new(client, name, (unsigned)number(parts[2]));
    if (g_str_equal(kind, "striped"))
        return lk_striped_new(client, name, 1000, parts[2]);
    return new_custom(g_str_equal(kind, "rule"), name, parts + 2);
}

static lk_status_t take(char **locks, int64_t wait_ms, const char *receipt)
{
    g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func((GDestroyNotify)lk_lock_free);
    for (; *locks != NULL; locks++)
        g_ptr_array_add(made, new_lock(*locks));
    if (made->len > 1)
        g_ptr_array_add(made, lk_multi_new((lk_lock_t **)made->pdata, made->len));
    lk_lock_t *lock = made->pdata[made->len - 1];
    lk_options_t options = LK_OPTIONS_INIT;
    options.wait_ms = wait_ms;
    lk_hold_t *hold = NULL;
    const lk_status_t status = receipt != NULL ? lk_adopt(lock, receipt, &options, &hold)
                                               : lk_acquire(lock, &options, &hold);
    if (status == LK_OK) {
        g_queue_push_head(&holds, hold);
        g_string_printf(details, " %" PRIu64, lk_hold_token(hold));
    }
    return status;
}

typedef struct board {
    atomic_int inside;
    atomic_int holder;
    atomic_int changes; /* of holder */
    _Atomic uint64_t token;
} board_t;

/* Goes on until the lock has changed hands many times. A fault ends the process. */
static lk_status_t contend(const char *path, char **locks)
{
    const int fd = open(path, O_RDWR | O_CREAT, 0600);
    g_assert(fd >= 0 && ftruncate(fd, sizeof(board_t)) == 0);
    board_t *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    lk_status_t status = LK_OK;
    while (status == LK_OK && board->changes < TURNS &&
           (status = take(locks, PATIENCE_MS, NULL)) == LK_OK) {
        lk_hold_t *hold = g_queue_pop_head(&holds);
        g_assert_cmpint(board->inside++, ==, 0);
        g_assert_cmpuint(atomic_exchange(&board->token, lk_hold_token(hold)), <,
                         lk_hold_token(hold));
        board->changes += atomic_exchange(&board->holder, getpid()) != getpid();
        g_usleep(500);
        board->inside--;
        status = lk_release(hold);
    }
    g_string_truncate(details, 0);
    return status;
}

static bool describe(const lk_claim_info_t *claim, void *unused)
{
    (void)unused;
    g_string_append_printf(details, " %s/%s/%s/%" PRId64, claim->type, claim->mode,
                           claim->granted ? "held" : "waiting", claim->pid);
    return true;
}

static lk_status_t obey_for_latch(const char *verb, char **words)
{
    lk_latch_t *latch = lk_latch_new(client, words[0]);
    lk_options_t options = LK_OPTIONS_INIT;
    lk_status_t status = LK_INVALID;
    unsigned left = 0;
    if (g_str_equal(verb, "arm")) {
        status = lk_latch_arm(latch, (unsigned)number(words[1]));
    } else if (g_str_equal(verb, "down")) {
        status = lk_latch_count_down(latch, &left);
        g_string_printf(details, " %u", left);
    } else if (g_str_equal(verb, "await")) {
        options.wait_ms = number(words[1]);
        status = lk_latch_wait(latch, &options);
    }
    lk_latch_free(latch);
    return status;
}

static lk_status_t obey(const char *verb, char **words)
{
    if (g_str_equal(verb, "take"))
        return take(words + 1, number(words[0]), NULL);
    if (g_str_equal(verb, "adopt"))
        return take(words + 1, PATIENCE_MS, words[0]);
    if (g_str_equal(verb, "release"))
        return lk_release(g_queue_pop_head(&holds));
    if (g_str_equal(verb, "check"))
        return lk_hold_check(g_queue_peek_head(&holds));
    if (g_str_equal(verb, "downgrade"))
        return lk_downgrade(g_queue_peek_head(&holds));
    if (g_str_equal(verb, "write"))
        return lk_guarded_write(g_queue_peek_head(&holds), 2, (const char *[]){"INCR", words[0]},
                                NULL, NULL);
    if (g_str_equal(verb, "contend"))
        return contend(words[0], words + 1);
    if (g_str_equal(verb, "inspect"))
        return lk_inspect(client, words[0], describe, NULL);
    if (g_str_equal(verb, "detach")) {
        char receipt[LK_RECEIPT_SIZE] = "";
        const lk_status_t status = lk_detach(g_queue_pop_head(&holds), 600000, receipt);
        g_string_printf(details, " %s", receipt);
        return status;
    }
    if (g_str_equal(verb, "force")) {
        size_t removed = 0;
        const lk_status_t status = lk_force_unlock(client, words[0], 0, &removed);
        g_string_printf(details, " %zu", removed);
        return status;
    }
    return obey_for_latch(verb, words);
}

int main(int argc, char **argv)
{
    if (argc != 2 || lk_connect(argv[1], &client) != LK_OK)
        g_error("cannot connect: %s", lk_last_error());
    details = g_string_new("");
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[1024]; fgets(line, sizeof line, stdin) != NULL; g_string_truncate(details, 0)) {
        g_auto(GStrv) words = g_strsplit(g_strchomp(line), " ", -1);
        const lk_status_t status = obey(words[0], words + 1);
        if (status != LK_OK && status != LK_TIMEOUT)
            fprintf(stderr, "%s: %s\n", line, lk_last_error());
        printf("%s%s\n", lk_status_name(status), details->str);
    }
    lk_close(client);
    return 0;
}
