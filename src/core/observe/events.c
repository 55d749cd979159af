#include "core/observe/events.h"

#include <inttypes.h>
#include <string.h>

/* Waking a thread for each lock and unlock would cost a fifth of their round trips. */
#define GATHERING (2 * LK_MILLISECOND)

enum {
    LONGEST_BACKLOG = 65536,
    EVENTS_PER_JOB = 256
};

const lk_time_t lk_bucket_bounds[LK_BUCKET_COUNT] = {
    100 * LK_MICROSECOND, 500 * LK_MICROSECOND, LK_MILLISECOND,
    5 * LK_MILLISECOND,   10 * LK_MILLISECOND,  50 * LK_MILLISECOND,
    100 * LK_MILLISECOND, 500 * LK_MILLISECOND, LK_SECOND,
    10 * LK_SECOND,       60 * LK_SECOND,       LK_NEVER,
};

typedef struct lk_events {
    lk_engine_t *engine;
    lk_list_t queue; /* of record_t */
    size_t count;
    bool dropping;
    bool observing; /* `job` is queued or running */
    lk_timer_t gathering;
    lk_task_t job;
} events_t;

typedef struct record {
    lk_list_t hook;
    lk_event_t event;
    char text[];
} record_t;

const char *lk_event_name(lk_event_kind_t kind)
{
    static const char *const names[] = {
        [LK_EVENT_ACQUIRE] = "acquire",
        [LK_EVENT_RELEASE] = "release",
        [LK_EVENT_LOST] = "lost",
        [LK_EVENT_RENEW_FAILED] = "renew_failed",
        [LK_EVENT_DISCONNECTED] = "disconnected",
        [LK_EVENT_RECONNECTED] = "reconnected",
        [LK_EVENT_DROPPED] = "dropped",
        [LK_EVENT_DOUBT] = "doubt",
        [LK_EVENT_CONFIRMED] = "confirmed",
        [LK_EVENT_GRACE_DIFFERS] = "grace_differs",
    };
    return (size_t)kind < G_N_ELEMENTS(names) ? names[kind] : "unknown";
}

void lk_observe(lk_client_t *client, lk_observer_cb observer, void *user_data)
{
    if (client == NULL)
        return;
    lk_client_lock(client);
    client->observer = observer;
    client->observer_data = user_data;
    lk_client_unlock(client);
}

/* One job at a time drains the queue, which keeps the events in order. */
static void run_observer(lk_task_t *job)
{
    events_t *events = LK_CONTAINER(job, events_t, job);
    lk_client_t *client = events->engine->client;
    lk_list_t *hook = NULL;
    for (int i = 0; i < EVENTS_PER_JOB && (hook = lk_list_pop(&events->queue)) != NULL; i++) {
        record_t *record = LK_CONTAINER(hook, record_t, hook);
        const lk_observer_cb observer = client->observer;
        void *user_data = client->observer_data;
        events->count--;
        lk_client_unlock(client);
        if (observer != NULL)
            observer(&record->event, user_data);
        g_free(record);
        lk_client_lock(client);
    }
    events->observing = events->count > 0;
    if (events->observing)
        lk_pool_push(events->engine->callbacks, job);
}

void lk_events_flush(struct lk_events *events)
{
    const lk_engine_t *engine = events->engine;
    lk_timer_stop(engine->loop, &events->gathering);
    if (events->observing || events->count == 0)
        return;
    events->observing = true;
    lk_pool_push(engine->callbacks, &events->job);
}

static void on_gathered(lk_timer_t *timer)
{
    lk_events_flush(LK_CONTAINER(timer, events_t, gathering));
}

struct lk_events *lk_events_new(lk_engine_t *engine)
{
    events_t *events = g_new(events_t, 1);
    *events = (events_t){engine, .gathering.fire = on_gathered, .job.run = run_observer};
    lk_list_init(&events->queue);
    return events;
}

void lk_events_free(struct lk_events *events)
{
    lk_timer_stop(events->engine->loop, &events->gathering);
    g_free(events);
}

static bool is_observed(const lk_engine_t *engine)
{
    return engine->client->observer != NULL && engine->callbacks != NULL;
}

static void queue_event(const lk_engine_t *engine, lk_event_t event)
{
    events_t *events = engine->events;
    const bool was_dropping = events->dropping;
    events->dropping = events->count >= LONGEST_BACKLOG / (was_dropping ? 2 : 1);
    if (events->dropping && was_dropping)
        return;
    if (events->dropping)
        event = (lk_event_t){LK_EVENT_DROPPED, LK_OK, "", "", 0, "the observer is too slow"};

    const size_t name_size = strlen(event.name) + 1;
    const size_t message_size = strlen(event.message) + 1;
    record_t *record = g_malloc(sizeof *record + name_size + message_size);
    record->event = event;
    record->event.name = memcpy(record->text, event.name, name_size);
    record->event.message = memcpy(record->text + name_size, event.message, message_size);
    lk_list_append(&events->queue, &record->hook);
    events->count++;
    if (event.status != LK_OK || engine->client->state == LK_CLIENT_CLOSED) {
        lk_events_flush(events);
    } else if (!events->observing && !lk_timer_is_running(&events->gathering)) {
        lk_timer_start(engine->loop, &events->gathering, lk_now() + GATHERING);
    }
}

static void add_sample(lk_histogram_t *histogram, lk_time_t elapsed)
{
    size_t bucket = 0;
    while (elapsed > lk_bucket_bounds[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->total_us += (uint64_t)(elapsed / LK_MICROSECOND);
}

void lk_report(lk_engine_t *engine, lk_event_kind_t kind, const lk_lock_t *lock, lk_status_t status,
               lk_time_t elapsed, const char *message)
{
    lk_counters_t *counters = lock->type->counters;
    if (kind == LK_EVENT_ACQUIRE) {
        counters->acquires[status]++;
        add_sample(&counters->waits, elapsed);
    } else if (kind == LK_EVENT_RELEASE) {
        add_sample(&counters->holds, elapsed);
    }
    counters->losses += kind == LK_EVENT_LOST;
    counters->doubts += kind == LK_EVENT_DOUBT;
    counters->failed_renewals += kind == LK_EVENT_RENEW_FAILED;
    if (is_observed(engine))
        queue_event(engine, (lk_event_t){kind, status, lock->subject.name, lock->type->spec.name,
                                         elapsed / LK_MICROSECOND, message != NULL ? message : ""});
}

void lk_events_on_connection(void *owner, const char *address, const lk_error_t *error)
{
    lk_engine_t *engine = owner;
    engine->client->reconnects += error == NULL;
    if (!is_observed(engine))
        return;
    if (error != NULL)
        queue_event(engine, (lk_event_t){LK_EVENT_DISCONNECTED, error->status, address, "", 0,
                                         error->message});
    else
        queue_event(engine, (lk_event_t){LK_EVENT_RECONNECTED, LK_OK, address, "", 0, ""});
}

void lk_events_on_grace_differs(void *owner, const char *address, int64_t other_grace_ms)
{
    lk_engine_t *engine = owner;
    if (!is_observed(engine))
        return;
    g_autofree char *message =
        g_strdup_printf("another client of %s has restart_grace_ms=%" PRId64
                        ", and this one has %" PRId64 "; give them all the same",
                        address, other_grace_ms, engine->client->settings.restart_grace_ms);
    queue_event(engine, (lk_event_t){LK_EVENT_GRACE_DIFFERS, LK_MISMATCH, address, "", 0, message});
}
