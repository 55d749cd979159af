#include "core/hold/hold.h"

#include "core/claim/waiters.h"

#include <string.h>

/* How long a release waits for a loss notice that has begun. No longer, because the notice may be
 * waiting for a mutex that the releasing thread holds. */
#define NOTICE_COURTESY_MS 100

typedef struct lk_loss {
    lk_task_t job;
    lk_hold_t *hold;
    bool queued;
    bool running;
    pthread_t runner;
    lk_future_t *releaser;
    char why[];
} loss_t;

lk_hold_t *lk_hold_new(lk_claim_t *claim, uint64_t token, lk_time_t now)
{
    lk_engine_t *engine = lk_claim_engine(claim);
    lk_hold_t *hold = g_new(lk_hold_t, 1);
    *hold = (lk_hold_t){
        .references = 1,
        .forks = engine->client->forks,
        .lock = lk_lock_ref(claim->lock),
        .token = token,
        .began_at = now,
        .claim = claim,
    };
    claim->hold = hold;
    engine->hold_count++;
    return hold;
}

lk_hold_t *lk_hold_new_whole(lk_lock_t *lock)
{
    lk_hold_t *hold = g_malloc0(sizeof *hold + lock->group->count * sizeof(lk_hold_t *));
    hold->references = 1;
    hold->lock = lk_lock_ref(lock);
    return hold;
}

lk_hold_t *lk_hold_ref(lk_hold_t *hold)
{
    atomic_fetch_add_explicit(&hold->references, 1, memory_order_relaxed);
    return hold;
}

static bool drop_reference(lk_hold_t *hold)
{
    return hold != NULL && atomic_fetch_sub(&hold->references, 1) == 1;
}

static void destroy(lk_hold_t *hold)
{
    lk_lock_free(hold->lock);
    g_free(hold->loss);
    g_free(hold);
}

void lk_hold_unref(lk_hold_t *hold)
{
    if (!drop_reference(hold))
        return;
    for (size_t i = 0; hold->lock->group != NULL && i < hold->lock->group->count; i++)
        if (drop_reference(hold->members[i]))
            destroy(hold->members[i]);
    destroy(hold);
}

static bool is_inherited(const lk_hold_t *hold)
{
    return hold->forks != lk_hold_client(hold)->forks;
}

lk_claim_t *lk_hold_claim(const lk_hold_t *hold)
{
    return is_inherited(hold) ? NULL : hold->claim;
}

lk_status_t lk_hold_state(const lk_hold_t *hold, lk_time_t now)
{
    const lk_claim_t *claim = lk_hold_claim(hold);
    const lk_status_t status = claim != NULL ? lk_claim_check(claim, now) : LK_LOST;
    const char *name = hold->lock->subject.name;
    if (status == LK_UNAVAILABLE)
        return lk_fail(status,
                       "\"%.200s\" is in doubt: Redis has been out of reach for restart_grace_ms",
                       name);
    if (status == LK_OK)
        return status;
    const char *why = "its lease ran out";
    if (is_inherited(hold))
        why = "it belongs to the parent process";
    else if (hold->loss != NULL)
        why = hold->loss->why;
    return lk_fail(status, "\"%.200s\" was lost: %s", name, why);
}

static void run_notice(lk_task_t *job)
{
    loss_t *loss = LK_CONTAINER(job, loss_t, job);
    lk_hold_t *hold = loss->hold;
    lk_client_t *client = lk_hold_client(hold);
    const lk_lost_cb on_lost = g_steal_pointer(&hold->on_lost);
    lk_hold_t *whole = NULL;
    if (on_lost != NULL &&
        (hold->whole == NULL || !atomic_exchange(&hold->whole->announced, true))) {
        whole = hold->whole != NULL ? lk_hold_ref(hold->whole) : NULL;
        void *user_data = hold->user_data;
        loss->running = true;
        loss->runner = pthread_self();
        (void)lk_hold_state(hold, lk_now());
        lk_client_unlock(client);
        on_lost(whole != NULL ? whole : hold, user_data);
        lk_client_lock(client);
        loss->running = false;
        lk_future_resolve(loss->releaser, LK_LOST, loss->why);
    }
    lk_client_unlock(client);
    lk_hold_unref(hold);
    lk_hold_unref(whole);
    lk_client_lock(client);
}

static void announce_loss(lk_hold_t *hold)
{
    loss_t *loss = hold->loss;
    const lk_engine_t *engine = lk_hold_client(hold)->engine;
    if (loss == NULL || loss->queued || hold->on_lost == NULL || engine == NULL ||
        engine->callbacks == NULL)
        return;
    loss->queued = true;
    loss->hold = lk_hold_ref(hold);
    loss->job.run = run_notice;
    lk_pool_push(engine->callbacks, &loss->job);
}

void lk_hold_deliver(lk_hold_t *hold, const lk_options_t *options)
{
    hold->undelivered = false;
    hold->on_lost = options->on_lost;
    hold->user_data = options->user_data;
    announce_loss(hold);
}

static void record_loss(lk_hold_t *hold, const char *why)
{
    const size_t size = strlen(why) + 1;
    hold->loss = g_malloc0(sizeof(loss_t) + size);
    memcpy(hold->loss->why, why, size);
    lk_report(lk_hold_client(hold)->engine, LK_EVENT_LOST, hold->lock, LK_LOST,
              lk_now() - hold->began_at, why);
}

void lk_hold_lose(lk_hold_t *hold, const char *why)
{
    if (hold->loss != NULL || hold->muted)
        return;
    record_loss(hold, why);
    announce_loss(hold);
}

static void part_from_claim(lk_hold_t *hold, lk_life_event_kind_t ending, lk_future_t *future)
{
    lk_claim_t *claim = g_steal_pointer(&hold->claim);
    claim->hold = NULL;
    lk_claim_engine(claim)->hold_count--;
    lk_line_on_release(claim, ending, future);
}

void lk_hold_mute(lk_hold_t *hold)
{
    hold->muted = true;
    lk_report(lk_hold_client(hold)->engine, LK_EVENT_RELEASE, hold->lock, LK_OK,
              lk_now() - hold->began_at, NULL);
}

void lk_hold_abandon(lk_hold_t *hold)
{
    if (lk_hold_claim(hold) != NULL)
        part_from_claim(hold, LK_LIFE_FORGET, NULL);
}

static void answer_lost(lk_hold_t *hold, lk_future_t *future, lk_time_t now)
{
    loss_t *loss = is_inherited(hold) ? NULL : hold->loss;
    if (future == NULL)
        return;
    if (loss != NULL && loss->running && !pthread_equal(loss->runner, pthread_self())) {
        lk_future_park(future, &loss->releaser);
        lk_future_limit(future, lk_after_ms(now, NOTICE_COURTESY_MS), LK_LOST, loss->why);
    } else {
        lk_future_resolve(future, LK_LOST, lk_last_error());
    }
}

void lk_hold_end(lk_hold_t *hold, lk_future_t *future)
{
    const lk_time_t now = lk_now();
    lk_client_t *client = lk_hold_client(hold);
    const bool lost = lk_hold_state(hold, now) == LK_LOST;
    hold->on_lost = NULL;
    hold->whole = NULL;
    if (lk_hold_claim(hold) != NULL) {
        if (lost && hold->loss == NULL)
            record_loss(hold, "its lease ran out");
        lk_report(client->engine, LK_EVENT_RELEASE, hold->lock, lost ? LK_LOST : LK_OK,
                  now - hold->began_at, NULL);
        part_from_claim(hold, LK_LIFE_LEAVE, lost ? NULL : future);
    }
    if (lost)
        answer_lost(hold, future, now);
    else if (future != NULL && !future->resolved)
        lk_future_limit(future, lk_after_ms(now, client->settings.timeout_ms), LK_UNAVAILABLE,
                        "Redis did not confirm the release in time; the library goes on trying");
}

const lk_hold_t *lk_hold_member(const lk_hold_t *hold, size_t index)
{
    if (hold == NULL || index >= lk_hold_size(hold))
        return NULL;
    return hold->lock->group != NULL ? hold->members[index] : hold;
}

lk_status_t lk_hold_check(const lk_hold_t *hold)
{
    if (hold == NULL)
        return lk_fail(LK_INVALID, "the hold is NULL");
    lk_status_t worst = LK_OK;
    for (size_t i = 0; i < lk_hold_size(hold) && worst != LK_LOST; i++) {
        const lk_hold_t *member = lk_hold_member(hold, i);
        lk_client_lock(lk_hold_client(member));
        const lk_status_t status = lk_hold_state(member, lk_now());
        lk_client_unlock(lk_hold_client(member));
        worst = status != LK_OK ? status : worst;
    }
    return worst;
}

uint64_t lk_hold_token(const lk_hold_t *hold)
{
    return hold != NULL ? lk_hold_member(hold, 0)->token : 0;
}

int64_t lk_hold_remaining_ms(const lk_hold_t *hold)
{
    lk_time_t until = hold != NULL ? LK_NEVER : 0;
    for (size_t i = 0; hold != NULL && i < lk_hold_size(hold); i++) {
        const lk_hold_t *member = lk_hold_member(hold, i);
        lk_client_lock(lk_hold_client(member));
        const lk_claim_t *claim = lk_hold_claim(member);
        const bool held = claim != NULL && claim->life.phase == LK_PHASE_HELD;
        until = MIN(until, held ? claim->life.valid_until : 0);
        lk_client_unlock(lk_hold_client(member));
    }
    const lk_time_t left = until - lk_now();
    return MAX(left, 0) / LK_MILLISECOND;
}

void lk_hold_join_whole(lk_hold_t *member, lk_hold_t *whole)
{
    lk_client_lock(lk_hold_client(member));
    if (member->on_lost == NULL) {
        member->whole = whole;
        member->on_lost = whole->on_lost;
        member->user_data = whole->user_data;
        announce_loss(member);
    }
    lk_client_unlock(lk_hold_client(member));
}

bool lk_hold_leave_whole(lk_hold_t *member, const lk_hold_t *whole)
{
    lk_client_lock(lk_hold_client(member));
    const bool announced_for_it = member->whole == whole;
    if (announced_for_it) {
        member->whole = NULL;
        member->on_lost = NULL;
    }
    lk_client_unlock(lk_hold_client(member));
    return announced_for_it;
}
