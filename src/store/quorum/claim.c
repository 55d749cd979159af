/* One claim on all the servers. Its poll lasts from its first request until no server can have it,
 * and each request of the core's supersedes the one before. */
#include "store/quorum/quorum_parts.h"

#include "base/backoff.h"

enum {
    SPREAD_ATTEMPTS = 6,
    ANY_EARLIER_LIFE = 1 /* as a stamp */
};

typedef enum step {
    STEP_ASKING,
    STEP_SEALING, /* writing the greatest ticket back */
    STEP_RENEWING,
    STEP_RELEASING,
    STEP_HELD, /* until the next request, it is spread to the servers that lack it */
    STEP_OVER
} step_t;

typedef struct claim {
    lk_poll_t poll;
    uint64_t serial;
    step_t step;
    uint64_t ticket;
    int64_t longest_lease_ms;
    lk_majority_t *basis; /* what the core's hold rests on, or NULL */

    /* Until when nobody else can have been granted the lock. Only so long may the claim be written
     * to a server that does not have it. */
    lk_time_t exclusive_until;
    bool puts_back;
    unsigned spread_attempts;
    lk_time_t spread_at;
} claim_t;

static void on_answer(void *owner, const lk_answer_t *answer);

static claim_t *claim_of(const lk_seat_t *seat)
{
    return LK_CONTAINER(seat->poll, claim_t, poll);
}

static bool is_fenced(const claim_t *claim)
{
    return (claim->poll.quorum->store.capabilities & LK_CAN_FENCE) != 0;
}

static bool is_releasing(const lk_seat_t *seat)
{
    return seat->op != NULL && seat->opcode == LK_OP_RELEASE;
}

static void rest_on(claim_t *claim, lk_majority_t *majority)
{
    if (majority != NULL)
        lk_contact_ref(&majority->contact);
    if (claim->basis != NULL)
        lk_contact_unref(&claim->basis->contact);
    claim->basis = majority;
}

/* The life in which this server had the claim, if the hold rests on that. */
static const lk_contact_t *basis_at(const lk_seat_t *seat)
{
    const claim_t *claim = claim_of(seat);
    return claim->basis != NULL ? claim->basis->parts[seat - claim->poll.seats] : NULL;
}

/* Each server gives the claim a ticket of its own at first, so all but a renewal go by its id. */
static lk_op_t question(const lk_seat_t *seat, lk_opcode_t opcode)
{
    const claim_t *claim = claim_of(seat);
    const lk_op_t *asked = &claim->poll.request->op;
    lk_op_t op = *asked;
    op.opcode = opcode;
    op.repeats = opcode == LK_OP_ACQUIRE && seat->touched;
    op.routine &= opcode == LK_OP_RENEW;
    if (opcode == LK_OP_ACQUIRE) {
        op.acquire = asked->opcode == LK_OP_ACQUIRE ? asked->acquire : (lk_acquire_op_t){0};
        op.acquire.tries = true;
        op.acquire.ticket_floor = 0;
    } else if (opcode == LK_OP_SEAL) {
        op.seal = (lk_seal_op_t){.ticket = claim->ticket};
    } else if (opcode == LK_OP_RELEASE) {
        op.release = (lk_release_op_t){0};
    } else {
        op.stamp = 0;
    }
    if ((opcode == LK_OP_RENEW && claim->puts_back) ||
        (opcode == LK_OP_RELEASE && claim->basis != NULL))
        op.stamp = basis_at(seat) != NULL ? basis_at(seat)->stamp : ANY_EARLIER_LIFE;
    return op;
}

static void ask(lk_seat_t *seat)
{
    const lk_op_t op = question(seat, seat->poll->request->op.opcode);
    lk_seat_send(seat, &op, on_answer);
}

static void seal(lk_seat_t *seat)
{
    const lk_op_t op = question(seat, LK_OP_SEAL);
    lk_seat_reopen(seat);
    lk_seat_send(seat, &op, on_answer);
}

static void plant(lk_seat_t *seat)
{
    lk_op_t op = question(seat, is_fenced(claim_of(seat)) ? LK_OP_SEAL : LK_OP_ACQUIRE);
    if (op.opcode == LK_OP_SEAL)
        op.seal.plants = true;
    op.deadline = 0;
    seat->vote = LK_VOTE_PENDING;
    lk_seat_send(seat, &op, on_answer);
}

/* A frozen server runs what it was sent when it thaws, so the release waits for it. */
static void undo(lk_seat_t *seat)
{
    lk_op_t op = question(seat, LK_OP_RELEASE);
    op.deadline = lk_after_ms(lk_now(), claim_of(seat)->longest_lease_ms);
    seat->undoing = true;
    lk_seat_send(seat, &op, on_answer);
}

static void withdraw_all_but_releases(claim_t *claim)
{
    for (size_t i = 0; i < claim->poll.quorum->size; i++)
        if (!is_releasing(&claim->poll.seats[i]))
            lk_seat_withdraw(&claim->poll.seats[i]);
}

/* Takes the claim off every server that may have it. */
static void end(claim_t *claim)
{
    withdraw_all_but_releases(claim);
    for (size_t i = 0; i < claim->poll.quorum->size; i++) {
        lk_seat_t *seat = &claim->poll.seats[i];
        if (!seat->touched)
            lk_seat_withdraw(seat);
        else if (seat->op == NULL)
            undo(seat);
    }
    rest_on(claim, NULL);
    claim->step = STEP_OVER;
}

static void fail_for_now(claim_t *claim, const char *message)
{
    lk_error_t error;
    lk_error_set(&error, LK_UNAVAILABLE, "%s", message);
    lk_poll_fail(&claim->poll, &error);
}

/* What the members that said yes have promised together. */
static lk_answer_t grant_of(claim_t *claim)
{
    const lk_poll_t *poll = &claim->poll;
    lk_majority_t *majority = lk_majority_of(poll, true);
    lk_answer_t grant = {.outcome = LK_DONE, .sent_at = LK_NEVER, .contact = &majority->contact};
    for (size_t i = 0; i < poll->quorum->size; i++) {
        const lk_seat_t *seat = &poll->seats[i];
        if (seat->vote == LK_VOTE_YES) {
            grant.sent_at = MIN(grant.sent_at, seat->answer.sent_at);
            grant.claim.ticket = MAX(grant.claim.ticket, seat->answer.claim.ticket);
        }
    }
    claim->exclusive_until =
        MIN(majority->contact.sure_until, lk_safe_until(grant.sent_at, poll->request->op.lease_ms));
    return grant;
}

static void hold(claim_t *claim, lk_answer_t grant)
{
    rest_on(claim, LK_CONTAINER(grant.contact, lk_majority_t, contact));
    claim->step = STEP_HELD;
    claim->spread_attempts = 0;
    claim->spread_at = 0;
    grant.claim.ticket = claim->ticket;
    lk_poll_answer(&claim->poll, grant);
}

static void start_sealing(claim_t *claim, uint64_t ticket)
{
    lk_quorum_t *quorum = claim->poll.quorum;
    claim->step = STEP_SEALING;
    claim->ticket = ticket;
    quorum->store.highest_ticket = MAX(quorum->store.highest_ticket, ticket);
    for (size_t i = 0; i < quorum->size; i++)
        if (claim->poll.seats[i].vote == LK_VOTE_YES)
            seal(&claim->poll.seats[i]);
}

/* The first majority has to last until the second is in. Otherwise somebody could have come and
 * gone in between, with a greater ticket. */
static void on_majority_granted(claim_t *claim, lk_time_t now)
{
    const bool sealed = claim->step == STEP_SEALING;
    const lk_time_t granted_until = claim->exclusive_until;
    const lk_answer_t grant = grant_of(claim);
    if (now >= (sealed ? granted_until : claim->exclusive_until)) {
        fail_for_now(claim, "a majority granted it, but too late to be relied on");
        end(claim);
    } else if (sealed || !is_fenced(claim)) {
        hold(claim, grant);
    } else {
        start_sealing(claim, grant.claim.ticket);
    }
}

static void refuse(claim_t *claim)
{
    lk_poll_t *poll = &claim->poll;
    lk_answer_t busy = {.outcome = LK_BUSY,
                        .claim.wait_ms = poll->request->op.lease_ms,
                        .sent_at = lk_now(),
                        .contact = &lk_majority_of(poll, false)->contact};
    for (size_t i = 0; i < poll->quorum->size; i++)
        if (poll->seats[i].vote == LK_VOTE_NO)
            busy.claim.wait_ms = MIN(busy.claim.wait_ms, poll->seats[i].answer.claim.wait_ms);
    lk_poll_answer(poll, busy);
}

/* Busy takes a majority of answers: with fewer, nobody could have the lock. */
static void judge_acquire(claim_t *claim, lk_tally_t tally, lk_time_t now)
{
    lk_poll_t *poll = &claim->poll;
    const lk_quorum_t *quorum = poll->quorum;
    const size_t against = tally.of[LK_VOTE_NO] + tally.of[LK_VOTE_FAILED];
    lk_error_t error;
    if (lk_members_check(quorum, &error) != LK_OK) {
        lk_poll_fail(poll, &error);
    } else if (tally.of[LK_VOTE_YES] >= quorum->needed) {
        on_majority_granted(claim, now);
        return;
    } else if (lk_poll_is_blocked_by(poll, tally.of[LK_VOTE_FAILED])) {
        lk_poll_fail_for_lack_of_majority(poll);
    } else if (claim->step == STEP_SEALING && lk_poll_is_blocked_by(poll, against)) {
        fail_for_now(claim, "a server that had granted it failed or forgot before it was sealed");
    } else if (claim->step == STEP_ASKING && tally.answered >= quorum->needed &&
               (lk_poll_is_blocked_by(poll, against) ||
                !lk_poll_lingers(poll, quorum->patience, now))) {
        refuse(claim);
    } else {
        return;
    }
    end(claim);
}

static bool basis_has_forgotten(const claim_t *claim)
{
    for (size_t i = 0; i < claim->poll.quorum->size; i++)
        if (claim->poll.seats[i].vote == LK_VOTE_NO && basis_at(&claim->poll.seats[i]) != NULL)
            return true;
    return false;
}

static void rest_unrenewed(claim_t *claim)
{
    claim->step = STEP_HELD;
    claim->exclusive_until = 0;
}

static void judge_renewal(claim_t *claim, lk_tally_t tally, lk_time_t now)
{
    lk_poll_t *poll = &claim->poll;
    const lk_quorum_t *quorum = poll->quorum;
    const bool all_in = tally.of[LK_VOTE_PENDING] == 0;
    if (claim->puts_back)
        claim->exclusive_until = lk_majority_refresh(quorum, claim->basis);

    if (poll->request->pending.done == NULL) {
        lk_poll_answer(poll, (lk_answer_t){0}); /* to nobody */
        rest_unrenewed(claim);
    } else if (claim->puts_back && now >= claim->exclusive_until) {
        fail_for_now(claim, "no majority has answered for a whole restart_grace_ms");
        rest_unrenewed(claim);
    } else if (tally.of[LK_VOTE_YES] >= quorum->needed) {
        hold(claim, grant_of(claim));
    } else if (lk_poll_is_blocked_by(poll, tally.of[LK_VOTE_NO]) ||
               (all_in && basis_has_forgotten(claim))) {
        lk_poll_answer(poll, (lk_answer_t){.outcome = LK_MISSING});
        end(claim);
    } else if (all_in) {
        lk_poll_fail_for_lack_of_majority(poll);
        rest_unrenewed(claim);
    }
}

static void judge_release(claim_t *claim, lk_tally_t tally, lk_time_t now)
{
    lk_poll_t *poll = &claim->poll;
    const lk_quorum_t *quorum = poll->quorum;
    if (lk_poll_is_blocked_by(poll, tally.of[LK_VOTE_NO]))
        lk_poll_answer(poll, (lk_answer_t){.outcome = LK_MISSING});
    else if (lk_poll_is_blocked_by(poll, tally.of[LK_VOTE_FAILED]))
        lk_poll_fail_for_lack_of_majority(poll);
    else if (tally.of[LK_VOTE_YES] >= quorum->needed ||
             (tally.answered >= quorum->needed && !lk_poll_lingers(poll, quorum->patience, now)))
        lk_poll_answer(poll, (lk_answer_t){.outcome = LK_DONE});
    else
        return;
    end(claim);
}

/* So that the hold outlives any minority. What is in the way is mostly a rival's partial grant,
 * which is about to be undone. If a server that the hold rests on is gone, the majority may be too,
 * and only the renewal that follows can tell. Returns when to look again. */
static lk_time_t spread(claim_t *claim, lk_time_t now)
{
    if (now >= claim->exclusive_until || !lk_majority_stands(claim->poll.quorum, claim->basis)) {
        withdraw_all_but_releases(claim);
        return LK_NEVER;
    }
    const lk_tally_t tally = lk_poll_tally(&claim->poll);
    if (tally.of[LK_VOTE_NO] == 0 || claim->spread_attempts == SPREAD_ATTEMPTS)
        return tally.of[LK_VOTE_PENDING] > 0 ? claim->exclusive_until : LK_NEVER;
    if (now < claim->spread_at)
        return MIN(claim->spread_at, claim->exclusive_until);
    for (size_t i = 0; i < claim->poll.quorum->size; i++)
        if (claim->poll.seats[i].vote == LK_VOTE_NO)
            plant(&claim->poll.seats[i]);
    claim->spread_at =
        now + lk_backoff(8 * LK_MILLISECOND, LK_SECOND, claim->spread_attempts++, (uint64_t)now);
    return claim->exclusive_until;
}

/* A seat's question has its own deadline, but an earlier release in its place has not. */
static lk_time_t time_out_undoers(claim_t *claim, lk_time_t now)
{
    const lk_time_t deadline = claim->poll.request->op.deadline;
    lk_time_t due = LK_NEVER;
    for (size_t i = 0; i < claim->poll.quorum->size; i++) {
        lk_seat_t *seat = &claim->poll.seats[i];
        if (!seat->undoing || seat->vote != LK_VOTE_PENDING)
            continue;
        if (now >= deadline)
            lk_seat_time_out(seat);
        else
            due = deadline;
    }
    return due;
}

static lk_time_t judge(claim_t *claim, lk_time_t now)
{
    lk_poll_t *poll = &claim->poll;
    lk_time_t due = time_out_undoers(claim, now);
    const lk_tally_t tally = lk_poll_tally(poll);
    if (claim->step == STEP_RELEASING)
        judge_release(claim, tally, now);
    else if (claim->step == STEP_RENEWING)
        judge_renewal(claim, tally, now);
    else
        judge_acquire(claim, tally, now);

    if (poll->linger_until > now)
        due = MIN(due, poll->linger_until);
    if (claim->step == STEP_RENEWING && claim->puts_back)
        due = MIN(due, claim->exclusive_until);
    return poll->decided ? LK_NEVER : due;
}

static bool is_idle(const claim_t *claim)
{
    for (size_t i = 0; i < claim->poll.quorum->size; i++)
        if (claim->poll.seats[i].op != NULL)
            return false;
    return true;
}

/* After anything has happened. May free the claim. */
static void review(claim_t *claim)
{
    lk_quorum_t *quorum = claim->poll.quorum;
    const lk_time_t now = lk_now();
    lk_time_t due = claim->poll.decided ? LK_NEVER : judge(claim, now);
    if (claim->step == STEP_HELD)
        due = spread(claim, now);
    if (claim->step == STEP_OVER && is_idle(claim))
        g_hash_table_remove(quorum->claims, &claim->serial);
    else
        lk_timer_start(quorum->setup.loop, &claim->poll.timer, due);
}

static void on_timer(lk_timer_t *timer)
{
    review(LK_CONTAINER(timer, claim_t, poll.timer));
}

static void on_released(lk_seat_t *seat, const lk_answer_t *answer)
{
    const claim_t *claim = claim_of(seat);
    const bool failed = answer->outcome == LK_FAILED;
    const bool was_last_try = seat->undoing;
    seat->undoing = false;
    if (claim->step == STEP_RELEASING)
        lk_seat_vote(seat, answer);
    if (failed && answer->error->status == LK_UNAVAILABLE && seat->touched && !was_last_try) {
        undo(seat);
        return;
    }
    seat->touched = false;
    if (seat->vote != LK_VOTE_PENDING)
        return;
    if (claim->poll.decided)
        seat->vote = LK_VOTE_NO;
    else
        ask(seat);
}

/* A request that was long on its way can write the claim after a successor has come and gone. So a
 * hold in doubt counts only the servers that had it while it was sure, and have not restarted. */
static bool vouches(lk_seat_t *seat, const lk_answer_t *grant)
{
    const claim_t *claim = claim_of(seat);
    const bool in_doubt = claim->step == STEP_RENEWING && claim->basis != NULL && !claim->puts_back;
    if (!in_doubt && (claim->basis == NULL || lk_now() < claim->exclusive_until))
        seat->vouching_life = grant->contact->stamp;
    return !in_doubt || seat->vouching_life == grant->contact->stamp;
}

static void on_answer(void *owner, const lk_answer_t *answer)
{
    lk_seat_t *seat = owner;
    lk_seat_answered(seat, answer);
    claim_t *claim = claim_of(seat);
    const bool granted = answer->outcome == LK_DONE;
    const bool overwritten = answer->outcome == LK_FAILED && answer->error->status == LK_MISMATCH;
    seat->touched |= answer->opcode != LK_OP_RELEASE && (granted || answer->uncertain);
    if (answer->opcode == LK_OP_RELEASE)
        on_released(seat, answer);
    else if (granted && answer->opcode == LK_OP_ACQUIRE && claim->step != STEP_ASKING &&
             is_fenced(claim))
        seal(seat);
    else if ((granted && !vouches(seat, answer)) || (overwritten && answer->opcode == LK_OP_RENEW))
        lk_seat_vote(seat, &(lk_answer_t){.outcome = LK_MISSING, .contact = answer->contact});
    else
        lk_seat_vote(seat, answer);
    review(claim);
}

static void free_claim(void *claim)
{
    rest_on(claim, NULL);
    lk_poll_free(claim);
}

GHashTable *lk_quorum_claims_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_claim);
}

static claim_t *claim_for(lk_quorum_t *quorum, const lk_quorum_op_t *request)
{
    const uint64_t serial = request->op.claimant.serial;
    claim_t *claim = g_hash_table_lookup(quorum->claims, &serial);
    if (claim != NULL)
        return claim;
    claim = LK_CONTAINER(lk_poll_new(quorum, sizeof *claim, on_timer), claim_t, poll);
    claim->serial = serial;
    claim->longest_lease_ms = quorum->setup.settings->watchdog_ms;
    for (size_t i = 0; i < quorum->size; i++)
        claim->poll.seats[i].touched = request->op.opcode != LK_OP_ACQUIRE;
    g_hash_table_insert(quorum->claims, &claim->serial, claim);
    return claim;
}

void lk_quorum_claim_take(lk_quorum_t *quorum, lk_quorum_op_t *request)
{
    claim_t *claim = claim_for(quorum, request);
    const lk_time_t now = lk_now();
    withdraw_all_but_releases(claim);
    lk_poll_open(&claim->poll, request);
    claim->longest_lease_ms = MAX(claim->longest_lease_ms, request->op.lease_ms);
    if (request->op.opcode == LK_OP_ACQUIRE) {
        claim->step = STEP_ASKING;
        lk_members_probe(quorum, now);
    } else if (request->op.opcode == LK_OP_RENEW) {
        claim->step = STEP_RENEWING;
        claim->ticket = request->op.renew.ticket;
    } else {
        claim->step = STEP_RELEASING;
    }
    /* A hold that is in doubt may have had a successor, whom a second restart has erased too. */
    claim->puts_back = claim->step == STEP_RENEWING && claim->basis != NULL &&
                       now < lk_majority_refresh(quorum, claim->basis);
    for (size_t i = 0; i < quorum->size; i++)
        if (claim->poll.seats[i].op == NULL)
            ask(&claim->poll.seats[i]);
    review(claim);
}
