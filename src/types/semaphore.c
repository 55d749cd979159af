/* No conflicts, only a capacity, which each handle brings. */
#include "core/hold/handle.h"

static const lk_type_def_t semaphore = {
    .size = sizeof semaphore,
    .name = "semaphore",
    .modes = (const char *const[]){"permit"},
    .mode_count = 1,
    .conflicts = (const bool[]){false},
};

lk_lock_t *lk_semaphore_new(lk_client_t *client, const char *name, unsigned permits)
{
    if (permits < 1 || permits > LK_PERMITS_MAX) {
        lk_fail(LK_INVALID, "a semaphore has 1 to %d permits, not %u", LK_PERMITS_MAX, permits);
        return NULL;
    }
    return lk_lock_new(lk_type_stock(client, &semaphore), name, 0, "", permits);
}
