#include "store/quorum/quorum_parts.h"

#include "store/redis/redis.h"

static void forget_answer(lk_seat_t *seat)
{
    lk_contact_unref(seat->answer.contact);
    lk_answer_clear(&seat->answer);
    g_free((lk_error_t *)seat->answer.error);
    seat->answer = (lk_answer_t){0};
}

static void forget_answers(lk_poll_t *poll)
{
    for (size_t i = 0; i < poll->quorum->size; i++)
        forget_answer(&poll->seats[i]);
}

lk_poll_t *lk_poll_new(lk_quorum_t *quorum, size_t size, void (*on_timer)(lk_timer_t *timer))
{
    lk_poll_t *poll = g_malloc0(size);
    poll->quorum = quorum;
    poll->timer.fire = on_timer;
    poll->seats = g_new(lk_seat_t, quorum->size);
    for (size_t i = 0; i < quorum->size; i++)
        poll->seats[i] = (lk_seat_t){.poll = poll, .member = &quorum->members[i]};
    lk_list_append(&quorum->polls, &poll->hook);
    return poll;
}

void lk_poll_free(lk_poll_t *poll)
{
    forget_answers(poll);
    lk_timer_stop(poll->quorum->setup.loop, &poll->timer);
    lk_list_remove(&poll->hook);
    g_free(poll->request);
    g_free(poll->seats);
    g_free(poll);
}

void lk_seat_reopen(lk_seat_t *seat)
{
    forget_answer(seat);
    seat->vote = LK_VOTE_PENDING;
}

void lk_poll_open(lk_poll_t *poll, lk_quorum_op_t *request)
{
    g_free(poll->request);
    poll->request = request;
    poll->decided = false;
    poll->linger_until = 0;
    for (size_t i = 0; i < poll->quorum->size; i++)
        lk_seat_reopen(&poll->seats[i]);
}

void lk_seat_send(lk_seat_t *seat, const lk_op_t *op, lk_answer_cb done)
{
    lk_member_t *member = seat->member;
    lk_store_t *store = member->store;
    store->highest_ticket = MAX(store->highest_ticket, member->quorum->store.highest_ticket);
    if (op->opcode == LK_OP_RELEASE && member->releases++ == 0)
        member->released_at = lk_now();
    seat->opcode = op->opcode;
    seat->op = store->methods->submit(store, op, done, seat);
}

static void vacate(lk_seat_t *seat)
{
    seat->member->releases -= seat->opcode == LK_OP_RELEASE;
    seat->op = NULL;
}

void lk_seat_answered(lk_seat_t *seat, const lk_answer_t *answer)
{
    vacate(seat);
    if (seat->member->releases > 0 && answer->outcome != LK_FAILED)
        seat->member->released_at = lk_now();
    lk_member_note(seat->member, answer);
}

void lk_seat_withdraw(lk_seat_t *seat)
{
    lk_pending_t *op = seat->op;
    if (op == NULL)
        return;
    const bool stores = seat->opcode != LK_OP_RELEASE;
    vacate(seat);
    if (lk_redis_withdraw(op) && stores)
        seat->touched = true;
}

static void vote_failed(lk_seat_t *seat, const lk_error_t *error)
{
    seat->vote = LK_VOTE_FAILED;
    seat->answer.error = g_memdup2(error, sizeof *error);
}

static bool may_count(const lk_seat_t *seat, const lk_answer_t *answer)
{
    const lk_poll_t *poll = seat->poll;
    for (size_t i = 0; i < poll->quorum->size; i++) {
        const lk_contact_t *counted = poll->seats[i].answer.contact;
        if (counted != NULL && counted->stamp == answer->contact->stamp)
            return false;
    }
    return !lk_redis_is_sharded(seat->member->store);
}

void lk_seat_vote(lk_seat_t *seat, const lk_answer_t *answer)
{
    if (seat->vote != LK_VOTE_PENDING)
        return;
    if (answer->outcome == LK_FAILED) {
        vote_failed(seat, answer->error);
        seat->answer.uncertain = answer->uncertain;
    } else if (!may_count(seat, answer)) {
        char name[LK_ADDRESS_TEXT_SIZE];
        lk_error_t error;
        lk_error_set(&error, LK_UNAVAILABLE, "%s is not an independent server",
                     lk_member_name(seat->member, name));
        vote_failed(seat, &error);
    } else {
        seat->vote = answer->outcome == LK_DONE ? LK_VOTE_YES : LK_VOTE_NO;
        seat->answer = lk_answer_keep(answer);
        lk_contact_ref(answer->contact);
    }
    if (seat->poll->decided)
        forget_answer(seat);
}

void lk_seat_time_out(lk_seat_t *seat)
{
    char name[LK_ADDRESS_TEXT_SIZE];
    lk_error_t error;
    lk_error_set(&error, LK_UNAVAILABLE, "Redis at %s did not answer in time (timeout_ms)",
                 lk_member_name(seat->member, name));
    lk_seat_vote(seat, &(lk_answer_t){.outcome = LK_FAILED, .error = &error});
}

lk_tally_t lk_poll_tally(const lk_poll_t *poll)
{
    lk_tally_t tally = {0};
    for (size_t i = 0; i < poll->quorum->size; i++)
        tally.of[poll->seats[i].vote]++;
    tally.answered = tally.of[LK_VOTE_YES] + tally.of[LK_VOTE_NO];
    return tally;
}

bool lk_poll_is_blocked_by(const lk_poll_t *poll, size_t against)
{
    return poll->quorum->size - against < poll->quorum->needed;
}

bool lk_poll_lingers(lk_poll_t *poll, lk_time_t patience, lk_time_t now)
{
    if (poll->linger_until == 0)
        poll->linger_until = MIN(now + patience, MAX(now, poll->request->op.deadline));
    for (size_t i = 0; i < poll->quorum->size; i++) {
        lk_member_t *member = poll->seats[i].member;
        if (poll->seats[i].vote != LK_VOTE_PENDING || now < member->absent_until)
            continue;
        if (now < poll->linger_until)
            return true;
        member->absent_until = LK_NEVER;
    }
    return false;
}

const lk_error_t *lk_poll_gravest_failure(const lk_poll_t *poll)
{
    const lk_error_t *gravest = NULL;
    for (size_t i = 0; i < poll->quorum->size; i++) {
        const lk_error_t *error = poll->seats[i].answer.error;
        if (error != NULL && (gravest == NULL || gravest->status == LK_UNAVAILABLE))
            gravest = error;
    }
    return gravest;
}

void lk_poll_answer(lk_poll_t *poll, lk_answer_t answer)
{
    lk_quorum_op_t *request = poll->request;
    answer.opcode = request->op.opcode;
    poll->decided = true;
    lk_timer_stop(poll->quorum->setup.loop, &poll->timer);
    if (answer.contact == NULL)
        answer.contact = poll->quorum->nowhere;
    /* What an acquire may have left behind is the quorum's to undo, not the core's. */
    for (size_t i = 0; i < poll->quorum->size && answer.opcode != LK_OP_ACQUIRE; i++)
        answer.uncertain |= poll->seats[i].answer.uncertain;
    if (request->pending.done != NULL)
        request->pending.done(request->pending.owner, &answer);
    forget_answers(poll);
}

void lk_poll_fail(lk_poll_t *poll, const lk_error_t *error)
{
    lk_poll_answer(poll, (lk_answer_t){.outcome = LK_FAILED, .error = error});
}

/* It is an outage unless the servers that refuse for good would be too many by themselves. */
void lk_poll_fail_for_lack_of_majority(lk_poll_t *poll)
{
    const lk_quorum_t *quorum = poll->quorum;
    const lk_error_t *cause = lk_poll_gravest_failure(poll);
    size_t refusals = 0;
    for (size_t i = 0; i < quorum->size; i++) {
        const lk_error_t *error = poll->seats[i].answer.error;
        refusals += error != NULL && error->status != LK_UNAVAILABLE;
    }
    lk_error_t error;
    lk_error_set(&error, lk_poll_is_blocked_by(poll, refusals) ? cause->status : LK_UNAVAILABLE,
                 "no majority, with %zu of %zu servers failing: %s",
                 lk_poll_tally(poll).of[LK_VOTE_FAILED], quorum->size, cause->message);
    lk_poll_fail(poll, &error);
}
