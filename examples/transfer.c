/* A transfer between two accounts in SQLite, under a multi-lock and fenced by its tokens. No lease
 * stops a process that was paused from writing when it wakes, so the database has to refuse it.
 *
 *     transfer 'redis://127.0.0.1:6379?watchdog_ms=2000' bank.db savings cash 30
 *
 * Press Ctrl-Z at the prompt, make another transfer, and then resume this one with `fg`. */
#include "example.h"

#include <inttypes.h>
#include <sqlite3.h>

typedef struct account {
    const char *name;
    int64_t token;
    int64_t balance;
} account_t;

/* The read raises the fence too. If only writes did, a paused holder could write between its
 * successor's read and write, and that update would be lost. A new account starts with 100. */
static const char fenced_read[] = "INSERT INTO accounts VALUES (?1, ?2, 100) ON CONFLICT (name)"
                                  " DO UPDATE SET fence = ?2 WHERE fence <= ?2 RETURNING balance";
static const char fenced_write[] =
    "UPDATE accounts SET balance = ?3 WHERE name = ?1 AND fence = ?2 RETURNING balance";

static sqlite3 *db;

static void check_sql(int result)
{
    require(result == SQLITE_OK, "SQLite", sqlite3_errmsg(db));
}

static void execute(const char *sql)
{
    check_sql(sqlite3_exec(db, sql, NULL, NULL, NULL));
}

/* False if a later holder has been at the account. */
static bool run_fenced(const char *sql, account_t *account)
{
    sqlite3_stmt *statement;
    check_sql(sqlite3_prepare_v2(db, sql, -1, &statement, NULL));
    check_sql(sqlite3_bind_text(statement, 1, account->name, -1, SQLITE_STATIC));
    check_sql(sqlite3_bind_int64(statement, 2, account->token));
    if (sql == fenced_write)
        check_sql(sqlite3_bind_int64(statement, 3, account->balance));
    const bool admitted = sqlite3_step(statement) == SQLITE_ROW;
    if (admitted)
        account->balance = sqlite3_column_int64(statement, 0);
    check_sql(sqlite3_finalize(statement)); /* which repeats an error of the step */
    return admitted;
}

static bool run_on_both(const char *sql, account_t *from, account_t *to)
{
    execute("BEGIN IMMEDIATE");
    const bool admitted = run_fenced(sql, from) && run_fenced(sql, to);
    execute(admitted ? "COMMIT" : "ROLLBACK");
    return admitted;
}

/* Returns why not, or NULL. */
static const char *transfer(account_t *from, account_t *to, int64_t amount)
{
    if (!run_on_both(fenced_read, from, to))
        return "fenced off by a later holder";
    if (from->balance < amount)
        return "too little money";
    printf("%s has %" PRId64 " and %s has %" PRId64 ". Press Enter to move %" PRId64 ".\n",
           from->name, from->balance, to->name, to->balance, amount);
    fflush(stdout);
    if (getchar() != '\n')
        return "not confirmed";
    /* lk_hold_check() here would not be enough: the pause could come just after it. */
    from->balance -= amount;
    to->balance += amount;
    return run_on_both(fenced_write, from, to) ? NULL : "fenced off by a later holder";
}

int main(int argc, char **argv)
{
    require(argc == 6, "usage", "transfer URL|CONFIG_FILE DATABASE FROM TO AMOUNT");
    account_t from = {.name = argv[3]}, to = {.name = argv[4]};
    require(strcmp(from.name, to.name) != 0, from.name, "named twice");
    const int64_t amount = number(argv[5], 1, INT32_MAX);
    check_sql(sqlite3_open(argv[2], &db));
    check_sql(sqlite3_busy_timeout(db, 10000));
    execute("CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, fence INT, balance INT)");

    /* A multi-lock cannot deadlock with a transfer in the other direction. */
    lk_client_t *client = connect_to(argv[1]);
    lk_lock_t *each[] = {checked(lk_mutex_new(client, from.name)),
                         checked(lk_mutex_new(client, to.name))};
    lk_lock_t *both = checked(lk_multi_new(each, 2));
    check(lk_lock(both));
    from.token = (int64_t)lk_hold_token(lk_hold_member(lk_current_hold(both), 0));
    to.token = (int64_t)lk_hold_token(lk_hold_member(lk_current_hold(both), 1));
    require(from.token != 0, "format", "has no fencing tokens");

    const char *refusal = transfer(&from, &to, amount);
    if (refusal)
        printf("Refused: %s\n", refusal);
    else
        printf("Done: %" PRId64 " and %" PRId64 "\n", from.balance, to.balance);
    if (lk_unlock(both) != LK_OK) /* the database has had the last word either way */
        warnx("%s", lk_last_error());

    lk_lock_free(both);
    lk_lock_free(each[0]);
    lk_lock_free(each[1]);
    lk_close(client);
    require(sqlite3_close(db) == SQLITE_OK, "SQLite", "the database is still in use");
    return refusal ? EXIT_FAILURE : EXIT_SUCCESS;
}
