/* A mutex with no local pass: every thread has its own place in the list. */
#include "core/hold/handle.h"

static const lk_type_def_t fair = {
    .size = sizeof fair,
    .name = "fair",
    .modes = (const char *const[]){"exclusive"},
    .mode_count = 1,
    .conflicts = (const bool[]){true},
};

lk_lock_t *lk_fair_new(lk_client_t *client, const char *name)
{
    return lk_lock_new(lk_type_stock(client, &fair), name, 0, "", 0);
}
