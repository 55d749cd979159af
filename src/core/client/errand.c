#include "core/client/errand.h"

/* In case the reply does not come after all. */
#define LONGEST_IN_TRAY LK_MILLISECOND

#define SHUT_AFTER_PASSING (10 * LK_MILLISECOND)

typedef struct lk_errands {
    lk_engine_t *engine;
    lk_task_t collection;
    lk_timer_t limit; /* runs while the tray is open */
    lk_time_t shut_until;
} errands_t;

/* What an open tray has under its errands. A shut one is NULL. */
static lk_errand_t bottom;

static bool leave_in_tray(lk_client_t *client, lk_errand_t *errand)
{
    lk_errand_t *top = atomic_load(&client->tray);
    if (top == NULL)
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

static void collect(errands_t *errands)
{
    const lk_engine_t *engine = errands->engine;
    lk_timer_stop(engine->loop, &errands->limit);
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
    collect(LK_CONTAINER(task, errands_t, collection));
}

static void on_limit(lk_timer_t *timer)
{
    collect(LK_CONTAINER(timer, errands_t, limit));
}

struct lk_errands *lk_errands_new(lk_engine_t *engine)
{
    errands_t *errands = g_new(errands_t, 1);
    *errands = (errands_t){engine, .collection.run = on_collection, .limit.fire = on_limit};
    return errands;
}

void lk_errands_free(struct lk_errands *errands)
{
    collect(errands);
    lk_list_remove(&errands->collection.hook);
    g_free(errands);
}

void lk_errands_note_passing(struct lk_errands *errands, lk_time_t now)
{
    errands->shut_until = now + SHUT_AFTER_PASSING;
}

void lk_errands_on_reply_due(void *owner, bool due)
{
    const lk_engine_t *engine = owner;
    errands_t *errands = engine->errands;
    if (lk_timer_is_running(&errands->limit)) {
        if (!due)
            lk_loop_defer(engine->loop, &errands->collection);
        return;
    }
    if (!due || !lk_loop_is_crowded(engine->loop))
        return;
    const lk_time_t now = lk_now();
    if (now >= errands->shut_until) {
        lk_timer_start(engine->loop, &errands->limit, now + LONGEST_IN_TRAY);
        atomic_store(&engine->client->tray, &bottom);
    }
}
