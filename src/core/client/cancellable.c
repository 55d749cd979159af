#include "core/client/cancellable.h"

#include "core/client/cancel.h"

#include <glib.h>
#include <sys/epoll.h>

struct lk_cancellable {
    lk_loop_t *loop;
    void (*end)(lk_list_t *wait);
    GHashTable *waits; /* from each lk_cancel_t in use to a list */
    uint64_t seen;     /* how many of the process's cancellations have been dealt with */
    lk_fd_watch_t bell;
};

/* `cancel` may have been freed, so it is followed only while a wait is found to keep it alive. */
static void end_waits(const lk_cancellable_t *cancellable, const lk_cancel_t *cancel)
{
    const lk_list_t *waits = NULL;
    while ((waits = g_hash_table_lookup(cancellable->waits, cancel)) != NULL &&
           lk_cancel_is_set(cancel))
        cancellable->end(waits->next);
}

static void on_bell(lk_fd_watch_t *watch, uint32_t events)
{
    (void)events;
    lk_cancellable_t *cancellable = LK_CONTAINER(watch, lk_cancellable_t, bell);
    const uint64_t count = lk_cancel_count();
    const lk_cancel_t *cancel = NULL;
    for (; cancellable->seen < count && (cancel = lk_cancel_at(cancellable->seen)) != NULL;
         cancellable->seen++)
        end_waits(cancellable, cancel);
    if (cancellable->seen == count)
        return;

    /* The log has been overwritten, or is being written, so look at every wait. */
    cancellable->seen = count;
    guint in_use = 0;
    g_autofree void **all = g_hash_table_get_keys_as_array(cancellable->waits, &in_use);
    for (guint i = 0; i < in_use; i++)
        end_waits(cancellable, all[i]);
}

lk_cancellable_t *lk_cancellable_new(lk_loop_t *loop, void (*end)(lk_list_t *wait))
{
    lk_cancellable_t *cancellable = g_new(lk_cancellable_t, 1);
    *cancellable =
        (lk_cancellable_t){loop, end, .waits = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return cancellable;
}

void lk_cancellable_free(lk_cancellable_t *cancellable)
{
    lk_loop_watch(cancellable->loop, &cancellable->bell, 0);
    g_hash_table_destroy(cancellable->waits);
    g_free(cancellable);
}

bool lk_cancellable_add(lk_cancellable_t *cancellable, lk_cancel_t *cancel, lk_list_t *wait)
{
    if (cancellable->bell.events == 0) {
        cancellable->bell =
            (lk_fd_watch_t){.ready = on_bell, .fd = lk_cancel_fd(), .foreign = true};
        cancellable->seen = lk_cancel_count();
    }
    if (!lk_loop_watch(cancellable->loop, &cancellable->bell, EPOLLIN | EPOLLET))
        return false;
    lk_list_t *waits = g_hash_table_lookup(cancellable->waits, cancel);
    if (waits == NULL) {
        waits = g_new(lk_list_t, 1);
        lk_list_init(waits);
        g_hash_table_insert(cancellable->waits, cancel, waits);
    }
    lk_list_append(waits, wait);
    return true;
}

void lk_cancellable_remove(lk_cancellable_t *cancellable, const lk_cancel_t *cancel,
                           lk_list_t *wait)
{
    const lk_list_t *neighbour = wait->next;
    if (neighbour == NULL)
        return;
    lk_list_remove(wait);
    if (lk_list_is_empty(neighbour))
        g_hash_table_remove(cancellable->waits, cancel);
}
