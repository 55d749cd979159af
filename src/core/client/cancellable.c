#include "core/client/cancellable.h"

#include "core/claim/waiters.h"
#include "core/client/cancel.h"

#include <sys/epoll.h>

/* `cancel` is followed only while a request keeps it alive. */
static void end_requests(const lk_engine_t *engine, const lk_cancel_t *cancel)
{
    const lk_list_t *requests = NULL;
    while ((requests = g_hash_table_lookup(engine->cancellable, cancel)) != NULL &&
           lk_cancel_is_set(cancel))
        lk_line_cancel(LK_CONTAINER(requests->next, lk_request_t, cancel_hook));
}

static void on_bell(lk_fd_watch_t *watch, uint32_t events)
{
    (void)events;
    lk_engine_t *engine = LK_CONTAINER(watch, lk_engine_t, cancellations);
    const uint64_t count = lk_cancel_count();
    const lk_cancel_t *cancel = NULL;
    for (; engine->cancellations_seen < count &&
           (cancel = lk_cancel_at(engine->cancellations_seen)) != NULL;
         engine->cancellations_seen++)
        end_requests(engine, cancel);
    if (engine->cancellations_seen == count)
        return;

    engine->cancellations_seen = count;
    guint in_use = 0;
    g_autofree void **all = g_hash_table_get_keys_as_array(engine->cancellable, &in_use);
    for (guint i = 0; i < in_use; i++)
        end_requests(engine, all[i]);
}

bool lk_cancellable_add(lk_engine_t *engine, lk_request_t *request)
{
    lk_fd_watch_t *watch = &engine->cancellations;
    if (watch->events == 0) {
        *watch = (lk_fd_watch_t){.ready = on_bell, .fd = lk_cancel_fd(), .foreign = true};
        engine->cancellations_seen = lk_cancel_count();
    }
    if (!lk_loop_watch(engine->loop, watch, EPOLLIN | EPOLLET))
        return false;
    lk_cancel_t *cancel = request->terms->options.cancel;
    lk_list_t *requests = g_hash_table_lookup(engine->cancellable, cancel);
    if (requests == NULL) {
        requests = g_new(lk_list_t, 1);
        lk_list_init(requests);
        g_hash_table_insert(engine->cancellable, cancel, requests);
    }
    lk_list_append(requests, &request->cancel_hook);
    return true;
}

void lk_cancellable_remove(lk_engine_t *engine, lk_request_t *request)
{
    const lk_list_t *neighbour = request->cancel_hook.next;
    if (neighbour == NULL)
        return;
    lk_list_remove(&request->cancel_hook);
    if (lk_list_is_empty(neighbour))
        g_hash_table_remove(engine->cancellable, request->terms->options.cancel);
}
