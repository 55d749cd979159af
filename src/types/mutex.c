#include "core/hold/handle.h"

static const lk_type_def_t mutex = {
    .size = sizeof mutex,
    .name = "mutex",
    .modes = (const char *const[]){"exclusive"},
    .mode_count = 1,
    .conflicts = (const bool[]){true},
    .pass_locally = true,
};

lk_lock_t *lk_mutex_new(lk_client_t *client, const char *name)
{
    return lk_lock_new(lk_type_stock(client, &mutex), name, 0, "", 0);
}
