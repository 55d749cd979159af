#include "core/claim/state.h"

#include "base/backoff.h"

#include <glib.h>

/* Most holds are over before these, and then cost neither a renewal nor a subscription. */
#define RAISE_AFTER (20 * LK_MILLISECOND)
#define WATCH_AFTER (50 * LK_MILLISECOND)

#define LONGEST_POLL (50 * LK_MILLISECOND)
#define LONGEST_RETRY (250 * LK_MILLISECOND)

static int64_t place_ms(const lk_life_t *life)
{
    return MIN(LK_PLACE_LEASE_MS, life->lease_ms);
}

/* At a third of the lease, rounded down to a grid so that renewals fall due in batches. */
static lk_time_t renewal_time(lk_time_t sent_at, int64_t lease_ms)
{
    const lk_time_t period = lease_ms * LK_MILLISECOND / 3;
    const lk_time_t due = sent_at + period;
    return due - due % (period / 64 + 1);
}

static lk_time_t poll_time(lk_life_t *life, lk_time_t now)
{
    const unsigned attempt = life->refusals;
    life->refusals = (uint8_t)MIN(life->refusals + 1, UINT8_MAX);
    return now + lk_backoff(LK_MILLISECOND, LONGEST_POLL, attempt, (uint64_t)now);
}

static void retry_later(lk_life_t *life, lk_time_t now)
{
    const lk_time_t longest = MIN(LONGEST_RETRY, life->lease_ms * LK_MILLISECOND / 10);
    life->send_at = now + lk_backoff(4 * LK_MILLISECOND, longest, life->failures, (uint64_t)now);
    life->failures = (uint8_t)MIN(life->failures + 1, UINT8_MAX);
}

static unsigned drop_op(lk_life_t *life)
{
    const bool was_in_flight = life->in_flight;
    life->in_flight = false;
    return was_in_flight ? LK_DO_DROP_OP : 0;
}

static unsigned lose(lk_life_t *life)
{
    life->phase = LK_PHASE_LOST;
    return drop_op(life) | LK_DO_LOSE;
}

static void prompt(lk_life_t *life, lk_time_t due)
{
    life->send_at = MIN(life->send_at, due);
    life->prompted |= life->in_flight;
}

static void confirm_hold(lk_life_t *life, lk_time_t sent_at)
{
    const lk_time_t until = MIN(lk_safe_until(sent_at, life->asked_ms), life->ends_at);
    life->valid_until = MAX(life->valid_until, until);
    life->send_at = until < life->ends_at ? renewal_time(sent_at, life->asked_ms) : LK_NEVER;
}

static unsigned on_granted(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_time_t sent_at = event->answer->sent_at;
    life->ends_at = life->limit_ms > 0 ? lk_safe_until(sent_at, life->limit_ms) : LK_NEVER;
    life->valid_until = 0;
    confirm_hold(life, sent_at);
    if (life->latch || now < MIN(life->valid_until, event->sure_until)) {
        life->phase = LK_PHASE_HELD;
        return LK_DO_GRANT;
    }
    /* The answer came too late to be of use, but the claim may still be there. */
    life->phase = LK_PHASE_WAITING;
    life->valid_until = 0;
    life->send_at = now;
    return 0;
}

/* A grant moves no deadline, so a waiter that takes the message's word for it runs on the short
 * lease of its place until that is raised, and a stall of Redis just then costs it the lock. That
 * is worth a round trip saved only if the hold is brief. Any other waiter asks first, which
 * confirms its full lease or sets its limit. */
static unsigned on_grant_message(lk_life_t *life, const lk_life_event_t *event, uint32_t reaps,
                                 lk_time_t now)
{
    const lk_time_t room_to_raise = place_ms(life) * LK_MILLISECOND / 3;
    if (!event->brief || reaps != life->reaps || life->limit_ms > 0 ||
        now + room_to_raise >= life->valid_until || now >= event->sure_until) {
        prompt(life, now);
        return 0;
    }
    life->phase = LK_PHASE_HELD;
    life->ends_at = LK_NEVER;
    life->send_at = now + MIN(RAISE_AFTER, room_to_raise / 4);
    life->prompted = false;
    life->failures = 0;
    return drop_op(life) | LK_DO_GRANT;
}

static unsigned on_queued(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_answer_t *answer = event->answer;
    life->phase = LK_PHASE_WAITING;
    life->valid_until = lk_safe_until(answer->sent_at, place_ms(life));
    life->reaps = (uint32_t)answer->claim.reaps;
    life->send_at = MIN(renewal_time(answer->sent_at, place_ms(life)),
                        lk_after_ms(now, answer->claim.wait_ms + 1));
    if ((event->capabilities & LK_CAN_WAKE) == 0) {
        const lk_time_t poll_at = poll_time(life, now);
        life->send_at = MIN(life->send_at, poll_at);
    }
    if (life->promised_ticket != life->ticket)
        return 0;
    life->promised_ticket = 0;
    return on_grant_message(life, event, life->promised_reaps, now);
}

static void on_refused(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_time_t poll_at = poll_time(life, now);
    lk_time_t due = poll_at;
    if ((event->capabilities & LK_CAN_QUEUE) != 0)
        due = now; /* that was a try, and whoever still wants the claim wants a place */
    else if ((event->capabilities & LK_CAN_WAKE) != 0)
        due = now + LK_SECOND; /* messages get lost */
    life->stored = false;
    life->send_at = MIN(due, lk_after_ms(now, event->answer->claim.wait_ms + 1));
}

static unsigned on_answer_unheld(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_answer_t *answer = event->answer;
    switch (answer->outcome) {
    case LK_DONE:
    case LK_QUEUED:
        life->ticket = answer->claim.ticket;
        life->stored = life->exact = true;
        return answer->outcome == LK_DONE ? on_granted(life, event, now)
                                          : on_queued(life, event, now);
    case LK_BUSY:
        on_refused(life, event, now);
        return 0;
    case LK_MISSING:
        /* A place that has lapsed queues again under a new ticket. */
        life->phase = LK_PHASE_ASKING;
        life->stored = life->exact = false;
        life->refusals = 0;
        life->send_at = life->adopting ? LK_NEVER : now;
        return life->adopting ? LK_DO_FAIL : 0;
    case LK_FAILED:
        life->stored |= answer->uncertain;
        retry_later(life, now);
        return answer->error->status == LK_UNAVAILABLE ? 0 : LK_DO_FAIL;
    }
    return 0;
}

static unsigned on_answer_held(lk_life_t *life, const lk_answer_t *answer, lk_time_t now)
{
    if (answer->outcome == LK_DONE) {
        confirm_hold(life, answer->sent_at);
    } else if (answer->outcome == LK_FAILED && answer->error->status != LK_MISMATCH) {
        retry_later(life, now);
    } else {
        life->stored = false;
        return lose(life);
    }
    return 0;
}

static void start_leaving(lk_life_t *life, lk_time_t now)
{
    life->phase = life->stored && !life->latch ? LK_PHASE_LEAVING : LK_PHASE_GONE;
    life->exact |= life->adopting;
    life->ends_at = lk_after_ms(now, life->lease_ms);
    life->send_at = now;
    life->prompted = false;
}

static void on_answer_undoing(lk_life_t *life, const lk_answer_t *answer, lk_time_t now)
{
    life->exact = answer->outcome == LK_DONE || answer->outcome == LK_QUEUED;
    if (life->exact)
        life->ticket = answer->claim.ticket;
    life->stored =
        life->exact || (answer->outcome == LK_FAILED && (life->stored || answer->uncertain));
    start_leaving(life, now);
}

static unsigned on_answer(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_answer_t *answer = event->answer;
    const bool failed = answer->outcome == LK_FAILED;
    unsigned actions = 0;
    if (!failed) {
        life->failures = 0;
        life->confirmed_at = answer->sent_at;
        life->prompted |= answer->contact->replaced;
    }
    switch (life->phase) {
    case LK_PHASE_ASKING:
    case LK_PHASE_WAITING:
        actions = on_answer_unheld(life, event, now);
        /* What prompted a waiter is stale once the answer is a grant. */
        if (life->phase == LK_PHASE_HELD)
            life->prompted = answer->contact->replaced;
        break;
    case LK_PHASE_HELD:
        actions = on_answer_held(life, answer, now);
        break;
    case LK_PHASE_UNDOING:
        on_answer_undoing(life, answer, now);
        break;
    case LK_PHASE_LEAVING:
        if (failed && answer->error->status == LK_UNAVAILABLE && now < life->ends_at)
            retry_later(life, now);
        else
            life->phase = LK_PHASE_GONE;
        break;
    case LK_PHASE_LOST:
    case LK_PHASE_GONE:
        break;
    }
    if (life->prompted && !failed)
        life->send_at = now;
    life->prompted = false;
    return actions;
}

static unsigned on_notice(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const lk_notice_t *notice = event->notice;
    const bool is_own = life->exact && notice->ticket == life->ticket;
    if (life->phase == LK_PHASE_HELD && is_own && notice->kind == LK_NOTICE_FORCED) {
        life->stored = false;
        return lose(life);
    }
    if (life->phase == LK_PHASE_ASKING && notice->kind == LK_NOTICE_GRANTED) {
        life->promised_ticket = notice->ticket;
        life->promised_reaps = (uint32_t)notice->reaps;
    } else if (life->phase == LK_PHASE_WAITING && is_own && notice->kind == LK_NOTICE_GRANTED) {
        return on_grant_message(life, event, (uint32_t)notice->reaps, now);
    } else if (life->phase <= LK_PHASE_WAITING && (is_own || !life->exact)) {
        /* The answer in flight may be from before this news, so it is not to be trusted. */
        life->send_at = now;
        life->stored |= life->in_flight;
        return drop_op(life);
    }
    return 0;
}

static unsigned on_leave(lk_life_t *life, lk_time_t now)
{
    if (life->phase == LK_PHASE_ASKING && life->in_flight && !life->latch) {
        life->phase = LK_PHASE_UNDOING;
        return 0;
    }
    start_leaving(life, now);
    return drop_op(life);
}

static unsigned on_event(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    const bool alive = life->phase <= LK_PHASE_HELD;
    switch (event->kind) {
    case LK_LIFE_TICK:
        return 0;
    case LK_LIFE_ANSWER:
        return on_answer(life, event, now);
    case LK_LIFE_NOTICE:
        return on_notice(life, event, now);
    case LK_LIFE_PROMPT:
        if (alive)
            prompt(life, event->due);
        return 0;
    case LK_LIFE_RESTART:
        if (!alive || !life->exact)
            return 0;
        life->send_at = now;
        return drop_op(life);
    case LK_LIFE_LOSE:
        return life->phase == LK_PHASE_HELD ? lose(life) : 0;
    case LK_LIFE_LEAVE:
        return life->phase <= LK_PHASE_LOST ? on_leave(life, now) : 0;
    case LK_LIFE_FORGET:
        life->phase = LK_PHASE_GONE;
        return drop_op(life);
    }
    return 0;
}

static lk_time_t watch_time(const lk_life_t *life, unsigned capabilities)
{
    if (life->watching || (capabilities & LK_CAN_WAKE) == 0)
        return LK_NEVER;
    if (life->phase == LK_PHASE_HELD)
        return (capabilities & LK_CAN_TELL_FORCED) != 0 ? life->confirmed_at + WATCH_AFTER
                                                        : LK_NEVER;
    const bool polls = life->refusals > 0 && (capabilities & LK_CAN_QUEUE) == 0;
    return life->phase == LK_PHASE_WAITING || (life->phase == LK_PHASE_ASKING && polls) ? 0
                                                                                        : LK_NEVER;
}

static lk_time_t send_time(const lk_life_t *life)
{
    const bool talks = life->phase <= LK_PHASE_HELD || life->phase == LK_PHASE_LEAVING;
    return talks && !life->in_flight ? life->send_at : LK_NEVER;
}

/* Enough to reach the end of a limited hold once the safety margin has been taken off. */
static int64_t renewal_lease_ms(const lk_life_t *life, lk_time_t now)
{
    if (life->phase != LK_PHASE_HELD || life->ends_at == LK_NEVER)
        return life->lease_ms;
    const int64_t left_ms = (life->ends_at - now) / LK_MILLISECOND;
    return MIN(life->lease_ms, left_ms + left_ms / 99 + 5);
}

unsigned lk_life_step(lk_life_t *life, const lk_life_event_t *event, lk_time_t now)
{
    unsigned actions = 0;
    if (event->kind == LK_LIFE_ANSWER)
        life->in_flight = false;
    /* First of all, so that a hold which has once read as lost cannot be revived by an answer. */
    if (life->phase == LK_PHASE_HELD && now >= life->valid_until && !life->latch)
        actions = lose(life);
    actions |= on_event(life, event, now);

    /* After a refusal the owner gets a turn to give up before the next attempt. */
    const bool refused = event->kind == LK_LIFE_ANSWER && event->answer->outcome == LK_BUSY;
    if (refused)
        return actions;
    if (now >= send_time(life)) {
        life->in_flight = true;
        life->asked_ms = renewal_lease_ms(life, now);
        actions |= LK_DO_SEND;
    }
    if (now >= watch_time(life, event->capabilities)) {
        life->watching = true;
        actions |= LK_DO_WATCH;
    }
    return actions;
}

lk_time_t lk_life_wake_at(const lk_life_t *life, unsigned capabilities)
{
    const lk_time_t lapse_at = life->phase == LK_PHASE_HELD ? life->valid_until : LK_NEVER;
    return MIN(MIN(send_time(life), watch_time(life, capabilities)), lapse_at);
}

lk_op_t lk_life_request(const lk_life_t *life, lk_time_t now)
{
    lk_op_t op = {.patient = true, .lease_ms = life->lease_ms, .place_ms = place_ms(life)};
    if (life->latch) {
        op.opcode = LK_OP_AWAIT;
        op.await.round = life->exact ? life->ticket : 0;
    } else if (life->phase == LK_PHASE_LEAVING) {
        op.opcode = LK_OP_RELEASE;
        op.release = life->exact ? (lk_release_op_t){.knows_ticket = true, .ticket = life->ticket}
                                 : (lk_release_op_t){.ticket_floor = life->ticket};
    } else if (life->phase == LK_PHASE_ASKING && life->adopting) {
        op.opcode = LK_OP_TRANSFER;
        op.repeats = life->stored;
        op.transfer.ticket = life->ticket;
    } else if (life->phase == LK_PHASE_ASKING) {
        op.opcode = LK_OP_ACQUIRE;
        op.repeats = life->stored;
        op.acquire.ticket_floor = life->ticket;
    } else {
        const bool held = life->phase == LK_PHASE_HELD;
        op.opcode = LK_OP_RENEW;
        op.routine = held && life->valid_until - now >= life->lease_ms * LK_MILLISECOND / 3;
        op.lease_ms = renewal_lease_ms(life, now);
        op.renew = (lk_renew_op_t){.ticket = life->ticket, .holding = held};
    }
    return op;
}

bool lk_life_is_blocked(const lk_life_t *life)
{
    if (life->failures > 0)
        return false;
    return life->phase == LK_PHASE_WAITING ? life->valid_until > 0 : life->refusals > 0;
}
