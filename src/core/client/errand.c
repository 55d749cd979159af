#include "core/client/errand.h"

/* In case the reply does not come after all. */
#define LONGEST_IN_TRAY LK_MILLISECOND

#define SHUT_AFTER_SHARING (10 * LK_MILLISECOND)

/* What an open tray has under its errands. A shut one is NULL. */
static lk_errand_t bottom;

static bool leave_in_tray(lk_client_t *client, lk_errand_t *errand)
{
    lk_errand_t *top = atomic_load(&client->tray);
    /* A callback keeps to its own thread, by which a release knows that it is in a loss notice. */
    if (top == NULL || lk_pool_is_running())
        return false;
    lk_parking_prepare(&errand->future->sleeper.parking);
    do
        errand->next = top;
    while (top != NULL && !atomic_compare_exchange_weak(&client->tray, &top, errand));
    return top != NULL;
}

void lk_errand_run(lk_errand_t *errand)
{
    lk_client_t *client = errand->future->client;
    lk_sleeper_t *sleeper = &errand->future->sleeper;
    if (leave_in_tray(client, errand)) {
        lk_park(&sleeper->parking);
        return;
    }
    lk_client_lock(client);
    const bool awaits_reply = errand->run(errand);
    if (client->engine != NULL)
        lk_loop_wait(client->engine->loop, sleeper, awaits_reply);
    else
        lk_client_unlock(client);
}

void lk_errands_collect(lk_engine_t *engine)
{
    lk_timer_stop(engine->loop, &engine->tray_limit);
    lk_errand_t *oldest = NULL;
    for (lk_errand_t *top = atomic_exchange(&engine->client->tray, NULL), *below = NULL;
         top != NULL && top != &bottom; top = below) {
        below = top->next;
        top->next = oldest;
        oldest = top;
    }
    if (oldest == NULL)
        return;
    const lk_error_t own_error = *lk_thread_error();
    for (lk_errand_t *errand = oldest; errand != NULL; errand = errand->next)
        lk_loop_adopt(engine->loop, &errand->future->sleeper, errand->run(errand));
    *lk_thread_error() = own_error;
}

static void on_collection(lk_task_t *task)
{
    lk_errands_collect(LK_CONTAINER(task, lk_engine_t, collection));
}

static void on_limit(lk_timer_t *timer)
{
    lk_errands_collect(LK_CONTAINER(timer, lk_engine_t, tray_limit));
}

void lk_errands_init(lk_engine_t *engine)
{
    engine->collection.run = on_collection;
    engine->tray_limit.fire = on_limit;
}

static bool is_open(const lk_engine_t *engine)
{
    return lk_timer_is_running(&engine->tray_limit);
}

void lk_errands_note_sharing(lk_engine_t *engine, lk_time_t now)
{
    engine->tray_shut_until = now + SHUT_AFTER_SHARING;
}

void lk_errands_on_reply_due(void *owner, bool due)
{
    lk_engine_t *engine = owner;
    if (is_open(engine)) {
        if (!due)
            lk_loop_defer(engine->loop, &engine->collection);
        return;
    }
    if (!due || !lk_loop_is_crowded(engine->loop))
        return;
    const lk_time_t now = lk_now();
    if (now >= engine->tray_shut_until) {
        lk_timer_start(engine->loop, &engine->tray_limit, now + LONGEST_IN_TRAY);
        atomic_store(&engine->client->tray, &bottom);
    }
}
