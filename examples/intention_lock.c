/* A lock type from a conflict table: the intention modes of a database. A transaction announces on
 * the table what it will do to rows (IS to read some, IX to write some), so that one who wants the
 * whole table (S, X) has a single lock to wait for.
 *
 *     intention_lock redis://127.0.0.1:6379
 *     intention_lock latchkey.conf
 */
#include "example.h"

static const char *const modes[] = {"IS", "IX", "S", "X"};

static const bool conflicts[] = {
    /*       IS IX S  X */
    /* IS */ 0, 0, 0, 1,
    /* IX */ 0, 0, 1, 1,
    /* S  */ 0, 1, 0, 1,
    /* X  */ 1, 1, 1, 1,
};

static const lk_type_def_t intention = {
    .size = sizeof intention,
    .name = "intention",
    .modes = modes,
    .mode_count = 4,
    .conflicts = conflicts,
    .downgrade_from = "X",
    .downgrade_to = "S",
};

/* Another transaction tries the table once. Hold objects let one thread play both. */
static void try_table(const lk_type_t *type, const char *mode)
{
    lk_lock_t *table = checked(lk_custom_new(type, "orders", mode, NULL));
    lk_options_t once = LK_OPTIONS_INIT;
    once.wait_ms = 0;
    lk_hold_t *hold;
    const lk_status_t status = lk_acquire(table, &once, &hold);
    if (status != LK_TIMEOUT)
        check(status == LK_OK ? lk_release(hold) : status);
    printf("%s on the table: %s\n", mode, status == LK_OK ? "granted" : "busy");
    lk_lock_free(table);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage", "intention_lock URL|CONFIG_FILE");
    lk_client_t *client = connect_to(argv[1]);
    const lk_type_t *type;
    check(lk_type_register(client, &intention, &type));

    lk_lock_t *table = checked(lk_custom_new(type, "orders", "IX", NULL));
    lk_lock_t *row = checked(lk_custom_new(type, "orders/42", "X", NULL));
    check(lk_lock(table));
    check(lk_lock(row));
    puts("Writing row 42, under IX on the table");
    for (size_t i = 0; i < intention.mode_count; i++)
        try_table(type, modes[i]);
    check(lk_unlock(row));
    check(lk_unlock(table));
    puts("Done with the row");
    try_table(type, "X");

    lk_lock_free(row);
    lk_lock_free(table);
    lk_close(client);
    return EXIT_SUCCESS;
}
