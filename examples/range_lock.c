/* A lock type from a Lua rule: byte ranges of a file, as with fcntl(). The argument "FROM-TO" names
 * the bytes from FROM up to but not including TO.
 *
 *     range_lock redis://127.0.0.1:6379
 *     range_lock latchkey.conf
 */
#include "example.h"

static const lk_type_def_t byte_range = {
    .size = sizeof byte_range,
    .name = "byte-range",
    .modes = (const char *const[]){"read", "write"},
    .mode_count = 2,
    .rule = "local function bounds(claim)\n"
            "    local from, to = string.match(claim.arg, '^(%d+)%-(%d+)$')\n"
            "    assert(from and tonumber(from) < tonumber(to), 'a range is FROM-TO')\n"
            "    return tonumber(from), tonumber(to)\n"
            "end\n"
            "local a_from, a_to = bounds(a)\n"
            "local b_from, b_to = bounds(b)\n"
            "return a.mode == 'write' and a_from < b_to and b_from < a_to",
};

/* Tries once, and gives the hold or NULL. Hold objects let one thread play several users. */
static lk_hold_t *try_range(const lk_type_t *type, const char *mode, const char *range)
{
    lk_lock_t *lock = checked(lk_custom_new(type, "ledger.db", mode, range));
    lk_options_t once = LK_OPTIONS_INIT;
    once.wait_ms = 0;
    lk_hold_t *hold;
    const lk_status_t status = lk_acquire(lock, &once, &hold);
    if (status != LK_TIMEOUT)
        check(status);
    printf("%s %s: %s\n", mode, range, status == LK_OK ? "granted" : "busy");
    lk_lock_free(lock);
    return hold;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage", "range_lock URL|CONFIG_FILE");
    lk_client_t *client = connect_to(argv[1]);
    const lk_type_t *type;
    check(lk_type_register(client, &byte_range, &type));

    static const char *const wanted[][2] = {
        {"write", "0-4096"},   {"read", "4000-5000"},  {"read", "4096-8192"},
        {"read", "6000-9000"}, {"write", "8500-8501"}, {"write", "9000-9100"},
    };
    lk_hold_t *holds[sizeof wanted / sizeof wanted[0]];
    const size_t count = sizeof wanted / sizeof wanted[0];
    for (size_t i = 0; i < count; i++)
        holds[i] = try_range(type, wanted[i][0], wanted[i][1]);
    for (size_t i = 0; i < count; i++)
        if (holds[i] != NULL)
            check(lk_release(holds[i]));

    lk_close(client);
    return EXIT_SUCCESS;
}
