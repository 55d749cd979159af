#include "core/claim/claim.h"

#include "core/claim/doubt.h"
#include "core/claim/waiters.h"
#include "core/hold/hold.h"

static void step(lk_claim_t *claim, lk_life_event_t event, const char *why_lost);

static void on_job(lk_task_t *job)
{
    lk_claim_post(LK_CONTAINER(job, lk_claim_t, job), LK_LIFE_TICK);
}

/* Renewals fall due by the thousand, so they are built on the watchdog pool, a slice at a time. */
static void on_timer(lk_timer_t *timer)
{
    lk_claim_t *claim = LK_CONTAINER(timer, lk_claim_t, timer);
    lk_pool_push(lk_claim_engine(claim)->watchdog, &claim->job);
}

static lk_claim_t *allocate(lk_lock_t *lock)
{
    lk_claim_t *claim = g_new(lk_claim_t, 1);
    *claim = (lk_claim_t){
        .lock = lk_lock_ref(lock),
        .timer.fire = on_timer,
        .job.run = on_job,
        .weight = 1,
        .mode = lock->subject.mode,
    };
    lk_list_init(&claim->line);
    return claim;
}

static void begin(lk_engine_t *engine, lk_claim_t *claim, lk_life_t terms)
{
    claim->serial = ++engine->last_serial;
    claim->life = terms;
    if (!terms.adopting)
        claim->life.ticket = engine->store->highest_ticket;
    g_hash_table_add(engine->claims, claim);
    if (terms.latch)
        g_hash_table_add(engine->latches, claim);
}

lk_claim_t *lk_claim_new(lk_engine_t *engine, lk_lock_t *lock, const lk_life_t *terms)
{
    lk_claim_t *claim = allocate(lock);
    begin(engine, claim, *terms);
    return claim;
}

static void stop_watching(lk_engine_t *engine, lk_claim_t *claim)
{
    if (claim->watcher.channel != NULL)
        engine->store->methods->unsubscribe(engine->store, &claim->watcher);
}

lk_claim_t *lk_claim_split(lk_claim_t *claim)
{
    lk_engine_t *engine = lk_claim_engine(claim);
    lk_claim_t *old = allocate(claim->lock);
    old->serial = claim->serial;
    old->life = claim->life;
    old->contact = g_steal_pointer(&claim->contact);
    old->op = g_steal_pointer(&claim->op);
    old->hold = g_steal_pointer(&claim->hold);
    if (old->op != NULL)
        old->op->owner = old;
    if (old->hold != NULL)
        old->hold->claim = old;
    g_hash_table_add(engine->claims, old);

    lk_list_remove(&claim->doubt_hook); /* the old one is no longer held, or is about to end */
    claim->passes = 0;
    claim->unpassable = false;
    begin(engine, claim,
          (lk_life_t){.lease_ms = old->life.lease_ms, .watching = old->life.watching});
    return old;
}

static void destroy(lk_engine_t *engine, lk_claim_t *claim)
{
    stop_watching(engine, claim);
    lk_timer_stop(engine->loop, &claim->timer);
    lk_list_remove(&claim->job.hook);
    lk_future_resolve(claim->releaser, LK_OK, NULL);
    g_hash_table_remove(engine->claims, claim);
    if (claim->life.latch)
        g_hash_table_remove(engine->latches, claim);
    lk_contact_unref(claim->contact);
    lk_lock_free(claim->lock);
    g_free(claim->trouble);
    g_free(claim->label);
    g_free(claim);
    if (g_hash_table_size(engine->claims) == 0)
        LK_LIST_EACH (hook, &engine->drainers)
            lk_future_resolve(LK_CONTAINER(hook, lk_future_t, hook), LK_OK, NULL);
}

lk_time_t lk_claim_sure_until(const lk_claim_t *claim)
{
    return MIN(claim->life.valid_until, claim->contact->sure_until);
}

lk_status_t lk_claim_check(const lk_claim_t *claim, lk_time_t now)
{
    if (claim->life.phase != LK_PHASE_HELD || now >= claim->life.valid_until)
        return LK_LOST;
    return now < claim->contact->sure_until ? LK_OK : LK_UNAVAILABLE;
}

void lk_claim_sign(const lk_claim_t *claim, lk_op_t *op, uint32_t queued[LK_QUEUED_THREADS_MAX])
{
    op->subject = claim->lock->subject;
    op->subject.mode = claim->mode;
    op->claimant = (lk_claimant_t){&lk_claim_engine(claim)->identity,
                                   claim->serial,
                                   claim->weight,
                                   claim->thread,
                                   claim->label,
                                   queued,
                                   0};
    if (queued != NULL)
        lk_line_describe(claim, &op->claimant, queued);
    if (claim->contact != NULL) {
        op->stamp = claim->contact->stamp;
        op->doubt_at = claim->contact->sure_until;
    }
}

static void answer_releaser(lk_claim_t *claim, const lk_answer_t *answer)
{
    static const char gone[] = "Redis no longer had the lock: it was deleted, forced or forgotten";
    if (answer->outcome == LK_FAILED && answer->error->status != LK_MISMATCH) {
        claim->parted &= !answer->uncertain; /* the next try may miss it for that reason */
        lk_future_resolve(claim->releaser, answer->error->status, answer->error->message);
    } else if (answer->outcome != LK_DONE && !answer->uncertain) {
        if (claim->parted)
            lk_report(lk_claim_engine(claim), LK_EVENT_LOST, claim->lock, LK_LOST, 0, gone);
        lk_future_resolve(claim->releaser, LK_LOST, gone);
    } else if (answer->outcome != LK_DONE && claim->doubted) {
        lk_future_resolve(claim->releaser, LK_UNAVAILABLE,
                          "the hold was in doubt, and Redis cannot confirm that it lasted");
    }
}

static void on_answer(void *owner, const lk_answer_t *answer)
{
    lk_claim_t *claim = owner;
    claim->op = NULL;
    g_clear_pointer(&claim->trouble, g_free);
    if (answer->outcome == LK_FAILED) {
        claim->trouble = g_strdup(answer->error->message);
        if (claim->life.phase == LK_PHASE_HELD)
            lk_report(lk_claim_engine(claim), LK_EVENT_RENEW_FAILED, claim->lock,
                      answer->error->status, 0, claim->trouble);
    } else if (claim->contact != answer->contact) {
        lk_contact_unref(claim->contact);
        claim->contact = lk_contact_ref(answer->contact);
    }
    if (answer->opcode == LK_OP_RELEASE)
        answer_releaser(claim, answer);
    step(claim, (lk_life_event_t){.kind = LK_LIFE_ANSWER, .answer = answer},
         answer->outcome == LK_MISSING
             ? "Redis no longer has it: it was deleted, forced, or forgotten in a restart"
             : NULL);
}

static void send_request(lk_engine_t *engine, lk_claim_t *claim, lk_time_t now)
{
    uint32_t queued[LK_QUEUED_THREADS_MAX];
    lk_op_t op = lk_life_request(&claim->life, now);
    lk_claim_sign(claim, &op, op.opcode != LK_OP_RELEASE ? queued : NULL);
    lk_line_complete(claim, &op);
    claim->op = engine->store->methods->submit(engine->store, &op, on_answer, claim);
}

static void report_loss(const lk_claim_t *claim, const char *why)
{
    lk_error_t cause;
    if (why != NULL)
        lk_error_set(&cause, LK_LOST, "%s", why);
    else if (claim->life.valid_until == claim->life.ends_at)
        lk_error_set(&cause, LK_LOST, "its lease_ms ran out");
    else
        lk_error_set(&cause, LK_LOST, "it could not be renewed in time: %s",
                     claim->trouble != NULL ? claim->trouble
                                            : "this process was stalled, or Redis was silent");
    if (claim->hold != NULL)
        lk_hold_lose(claim->hold, cause.message);
}

/* Tells the line last of all, because the line may step the claim again, or end it. */
static void step(lk_claim_t *claim, lk_life_event_t event, const char *why_lost)
{
    lk_engine_t *engine = lk_claim_engine(claim);
    lk_store_t *store = engine->store;
    lk_life_t *life = &claim->life;
    const lk_time_t now = lk_now();
    event.capabilities = store->capabilities;
    event.brief = lk_brevity_expected(&engine->brevity, claim->lock->name_hash);
    event.sure_until = claim->contact != NULL ? claim->contact->sure_until : 0;
    unsigned actions = lk_life_step(life, &event, now);
    if ((actions & LK_DO_WATCH) != 0 &&
        store->methods->subscribe(store, &claim->watcher, &claim->lock->subject,
                                  life->confirmed_at)) {
        const lk_life_event_t missed = {LK_LIFE_PROMPT, event.capabilities, .due = now};
        actions |= lk_life_step(life, &missed, now);
    }

    if ((actions & LK_DO_DROP_OP) != 0) {
        claim->op->done = NULL;
        claim->op = NULL;
    }
    lk_doubt_track(claim, now);
    if (life->phase == LK_PHASE_GONE) {
        destroy(engine, claim);
        return;
    }
    if ((actions & LK_DO_SEND) != 0)
        send_request(engine, claim, now);
    lk_timer_start(engine->loop, &claim->timer, lk_life_wake_at(life, store->capabilities));

    if ((actions & LK_DO_LOSE) != 0 && life->phase == LK_PHASE_LOST) {
        report_loss(claim, why_lost);
        lk_line_on_loss(claim);
    } else if ((actions & LK_DO_GRANT) != 0) {
        lk_line_on_grant(claim, now);
    } else if ((actions & LK_DO_FAIL) != 0) {
        lk_line_on_failure(claim, event.answer);
    } else if (event.kind == LK_LIFE_ANSWER && life->phase <= LK_PHASE_HELD) {
        lk_line_on_answer(claim, now);
    }
}

void lk_claim_post(lk_claim_t *claim, lk_life_event_kind_t kind)
{
    step(claim, (lk_life_event_t){.kind = kind}, NULL);
}

void lk_claim_prompt(lk_claim_t *claim, lk_time_t due)
{
    step(claim, (lk_life_event_t){.kind = LK_LIFE_PROMPT, .due = due}, NULL);
}

void lk_claim_lose(lk_claim_t *claim, const char *why)
{
    step(claim, (lk_life_event_t){.kind = LK_LIFE_LOSE}, why);
}

void lk_claims_each(lk_engine_t *engine, void (*visit)(lk_claim_t *claim, const void *data),
                    const void *data)
{
    guint count = 0;
    g_autofree void **claims = g_hash_table_get_keys_as_array(engine->claims, &count);
    for (guint i = 0; i < count; i++)
        visit(claims[i], data);
}

static void deliver_notice(lk_claim_t *claim, const lk_notice_t *notice)
{
    step(claim, (lk_life_event_t){.kind = LK_LIFE_NOTICE, .notice = notice},
         notice->kind == LK_NOTICE_FORCED ? "an operator forced it open" : NULL);
}

void lk_claims_on_notice(void *owner, const lk_notice_t *notice)
{
    const lk_engine_t *engine = owner;
    if (notice->kind != LK_NOTICE_OPENED) {
        lk_claim_t *claim = g_hash_table_lookup(engine->claims, &notice->serial);
        if (claim != NULL && !claim->life.latch)
            deliver_notice(claim, notice);
        return;
    }
    guint count = 0;
    g_autofree void **waiting = g_hash_table_get_keys_as_array(engine->latches, &count);
    for (guint i = 0; i < count; i++) {
        lk_claim_t *claim = waiting[i];
        if (!claim->life.exact || claim->life.ticket == notice->ticket)
            deliver_notice(claim, notice);
    }
}

void lk_claims_on_prompt(void *owner, lk_subscription_t *watcher)
{
    const lk_engine_t *engine = owner;
    lk_claim_t *claim = LK_CONTAINER(watcher, lk_claim_t, watcher);
    if (claim->life.phase != LK_PHASE_HELD ||
        (engine->store->capabilities & LK_CAN_TELL_FORCED) != 0)
        lk_claim_prompt(claim, 0);
}

/* A failover or an old snapshot can bring back a claim that this client has released. */
void lk_claims_on_seen(void *owner, const lk_subject_t *subject, uint64_t serial, uint64_t ticket)
{
    const lk_engine_t *engine = owner;
    lk_store_t *store = engine->store;
    /* A close forgets claims that may have someone at work under them. */
    if (g_hash_table_contains(engine->claims, &serial) || engine->client->state == LK_CLIENT_CLOSED)
        return;
    const lk_op_t release = {
        .opcode = LK_OP_RELEASE,
        .subject = *subject,
        .claimant = {.identity = &engine->identity, .serial = serial},
        .release = {.knows_ticket = true, .ticket = ticket},
    };
    store->methods->submit(store, &release, NULL, NULL);
}

static void restart_if_on(lk_claim_t *claim, const void *contact)
{
    if (claim->contact == contact)
        lk_claim_post(claim, LK_LIFE_RESTART);
}

void lk_claims_on_contact_replaced(void *owner, const lk_contact_t *contact)
{
    lk_claims_each(owner, restart_if_on, contact);
}
