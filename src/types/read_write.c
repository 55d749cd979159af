#include "core/hold/handle.h"

enum {
    READ,
    WRITE
};

static const lk_type_def_t read_write = {
    .size = sizeof read_write,
    .name = "rwlock",
    .modes = (const char *const[]){[READ] = "read", [WRITE] = "write"},
    .mode_count = 2,
    .conflicts = (const bool[]){false, true, true, true},
    .downgrade_from = "write",
    .downgrade_to = "read",
};

lk_lock_t *lk_read_new(lk_client_t *client, const char *name)
{
    return lk_lock_new(lk_type_stock(client, &read_write), name, READ, "", 0);
}

lk_lock_t *lk_write_new(lk_client_t *client, const char *name)
{
    return lk_lock_new(lk_type_stock(client, &read_write), name, WRITE, "", 0);
}
