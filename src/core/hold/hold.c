#include "core/hold/hold.h"

#include "core/claim/doubt.h"
#include "core/claim/waiters.h"

/* How often lk_hold_await() looks at a multi-lock's other members, which may be of other clients.
 */
#define MEMBERS_RECHECK_MS 10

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

lk_hold_t *lk_hold_new_whole(lk_lock_t *lock, const lk_options_t *options)
{
    lk_hold_t *hold = g_malloc0(sizeof *hold + lock->group->count * sizeof(lk_hold_t *));
    hold->references = 1;
    hold->lock = lk_lock_ref(lock);
    lk_listener_init(hold, options);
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
    g_free(hold->listener);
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

lk_claim_t *lk_hold_claim(const lk_hold_t *hold)
{
    return lk_hold_is_inherited(hold) ? NULL : hold->claim;
}

static const char *doubt_cause(const lk_claim_t *claim)
{
    if (claim->contact->why_unsure != NULL)
        return claim->contact->why_unsure;
    return claim->trouble != NULL ? claim->trouble
                                  : "Redis has not confirmed it for restart_grace_ms";
}

lk_status_t lk_hold_state(const lk_hold_t *hold, lk_time_t now)
{
    const lk_claim_t *claim = lk_hold_claim(hold);
    const lk_status_t status = claim != NULL ? lk_claim_check(claim, now) : LK_LOST;
    const char *name = hold->lock->subject.name;
    if (status == LK_UNAVAILABLE)
        return lk_fail(status, "\"%.200s\" is in doubt: %s", name, doubt_cause(claim));
    if (status == LK_OK)
        return status;
    const char *why = "its lease ran out";
    if (lk_hold_is_inherited(hold))
        why = "it belongs to the parent process";
    else if (hold->loss != NULL)
        why = hold->loss;
    return lk_fail(status, "\"%.200s\" was lost: %s", name, why);
}

void lk_hold_deliver(lk_hold_t *hold, size_t index)
{
    ((lk_hold_t *)lk_hold_member(hold, index))->undelivered = false;
    lk_listener_attach(hold, index);
}

void lk_holds_wake(lk_engine_t *engine)
{
    LK_LIST_EACH (hook, &engine->hold_waiters)
        lk_future_resolve(LK_CONTAINER(hook, lk_future_t, hook), LK_OK, NULL);
}

void lk_hold_set_doubt(lk_hold_t *hold, bool in_doubt)
{
    if (hold->in_doubt == in_doubt || hold->loss != NULL)
        return;
    lk_engine_t *engine = lk_hold_client(hold)->engine;
    hold->in_doubt = in_doubt;
    lk_report(engine, in_doubt ? LK_EVENT_DOUBT : LK_EVENT_CONFIRMED, hold->lock,
              in_doubt ? LK_UNAVAILABLE : LK_OK, lk_now() - hold->began_at,
              in_doubt ? doubt_cause(hold->claim) : NULL);
    lk_listeners_notify(hold);
    lk_holds_wake(engine);
}

static void record_loss(lk_hold_t *hold, const char *why)
{
    lk_engine_t *engine = lk_hold_client(hold)->engine;
    hold->loss = g_strdup(why);
    lk_report(engine, LK_EVENT_LOST, hold->lock, LK_LOST, lk_now() - hold->began_at, why);
    lk_listeners_notify(hold);
    lk_holds_wake(engine);
}

void lk_hold_lose(lk_hold_t *hold, const char *why)
{
    if (hold->loss == NULL && !hold->muted)
        record_loss(hold, why);
}

static void part_from_claim(lk_hold_t *hold, lk_life_event_kind_t ending, lk_future_t *future)
{
    lk_claim_t *claim = g_steal_pointer(&hold->claim);
    claim->hold = NULL;
    lk_claim_engine(claim)->hold_count--;
    if (hold->in_doubt)
        lk_holds_wake(lk_claim_engine(claim));
    lk_line_on_release(claim, ending, future);
}

void lk_hold_mute(lk_hold_t *hold)
{
    hold->muted = true;
    lk_listeners_detach(hold);
    lk_report(lk_hold_client(hold)->engine, LK_EVENT_RELEASE, hold->lock, LK_OK,
              lk_now() - hold->began_at, NULL);
}

void lk_hold_abandon(lk_hold_t *hold)
{
    if (lk_hold_claim(hold) != NULL)
        part_from_claim(hold, LK_LIFE_FORGET, NULL);
}

void lk_hold_end(lk_hold_t *hold, lk_future_t *future)
{
    const lk_time_t now = lk_now();
    lk_client_t *client = lk_hold_client(hold);
    const bool lost = lk_hold_state(hold, now) == LK_LOST;
    lk_listeners_detach(hold);
    if (lk_hold_claim(hold) != NULL) {
        if (lost && hold->loss == NULL)
            record_loss(hold, "its lease ran out");
        lk_report(client->engine, LK_EVENT_RELEASE, hold->lock, lost ? LK_LOST : LK_OK,
                  now - hold->began_at, NULL);
        if (!hold->undelivered)
            lk_brevity_note(&client->engine->brevity, hold->lock->name_hash, now - hold->began_at);
        part_from_claim(hold, LK_LIFE_LEAVE, lost ? NULL : future);
    }
    if (lost)
        lk_future_resolve(future, LK_LOST, lk_last_error());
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

/* Returns at once unless the member is in doubt. */
static void await_change(const lk_hold_t *member, lk_time_t until)
{
    lk_client_t *client = lk_hold_client(member);
    lk_client_lock(client);
    const lk_time_t now = lk_now();
    if (lk_hold_state(member, now) != LK_UNAVAILABLE) {
        lk_client_unlock(client);
        return;
    }
    /* The doubt may be so new that its timer has not fired. Were it to end before that, no change
     * would be seen, and nothing would wake this thread. */
    lk_doubt_track(member->claim, now);
    lk_future_t change = {.client = client};
    lk_list_append(&client->engine->hold_waiters, &change.hook);
    lk_future_limit(&change, MIN(until, member->claim->life.valid_until), LK_OK, NULL);
    lk_future_await(&change);
}

lk_status_t lk_hold_await(const lk_hold_t *hold, int64_t wait_ms)
{
    lk_status_t status = lk_hold_check(hold);
    if (status != LK_UNAVAILABLE)
        return status;
    const lk_time_t give_up_at = lk_after_ms(lk_now(), wait_ms);
    const size_t count = lk_hold_size(hold);
    lk_hold_t *kept = lk_hold_ref((lk_hold_t *)hold);
    for (lk_time_t now = lk_now(); status == LK_UNAVAILABLE && now < give_up_at; now = lk_now()) {
        const lk_time_t until = count > 1 ? lk_after_ms(now, MEMBERS_RECHECK_MS) : LK_NEVER;
        for (size_t i = 0; i < count && lk_now() < MIN(until, give_up_at); i++)
            await_change(lk_hold_member(hold, i), MIN(until, give_up_at));
        status = lk_hold_check(hold);
    }
    lk_hold_unref(kept);
    return status;
}

uint64_t lk_hold_token(const lk_hold_t *hold)
{
    return hold != NULL ? lk_hold_member(hold, 0)->token : 0;
}

static int64_t time_left_ms(const lk_hold_t *hold, bool until_doubt)
{
    lk_time_t until = hold != NULL ? LK_NEVER : 0;
    for (size_t i = 0; hold != NULL && i < lk_hold_size(hold); i++) {
        const lk_hold_t *member = lk_hold_member(hold, i);
        lk_client_lock(lk_hold_client(member));
        const lk_claim_t *claim = lk_hold_claim(member);
        const bool held = claim != NULL && claim->life.phase == LK_PHASE_HELD;
        until = MIN(until, held ? claim->life.valid_until : 0);
        if (held && until_doubt)
            until = MIN(until, lk_claim_sure_until(claim));
        lk_client_unlock(lk_hold_client(member));
    }
    const lk_time_t left = until - lk_now();
    return MAX(left, 0) / LK_MILLISECOND;
}

int64_t lk_hold_remaining_ms(const lk_hold_t *hold)
{
    return time_left_ms(hold, false);
}

int64_t lk_hold_certain_ms(const lk_hold_t *hold)
{
    return time_left_ms(hold, true);
}
