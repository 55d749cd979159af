/* Operations that leave no claim. Each has a poll of its own. */
#include "store/quorum/quorum_parts.h"

#include <string.h>

/* Enough for a healthy member to show at connect that it is a misfit. */
#define GREETING_PATIENCE (50 * LK_MILLISECOND)

static bool has_answered(const lk_seat_t *seat)
{
    return seat->vote == LK_VOTE_YES || seat->vote == LK_VOTE_NO;
}

/* How long until a majority is out of its restart grace. */
static int64_t grace_left_ms(const lk_poll_t *poll)
{
    const size_t size = poll->quorum->size;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < size; i++) {
        const int64_t wait_ms = poll->seats[i].answer.hello.grace_left_ms;
        size_t open = 0;
        for (size_t j = 0; j < size; j++)
            open += has_answered(&poll->seats[j]) &&
                    poll->seats[j].answer.hello.grace_left_ms <= wait_ms;
        if (open >= poll->quorum->needed)
            least = MIN(least, wait_ms);
    }
    return least;
}

/* Where there are no tickets, the label is the key's value. */
static bool has_claim(const lk_seat_t *seat, const lk_claim_info_t *wanted)
{
    const lk_inspect_answer_t *page = &seat->answer.inspect;
    for (size_t i = 0; i < page->count; i++)
        if (page->claims[i].ticket == wanted->ticket &&
            (wanted->ticket != 0 || strcmp(page->claims[i].label, wanted->label) == 0))
            return true;
    return false;
}

static size_t count_copies(const lk_poll_t *poll, const lk_claim_info_t *claim)
{
    size_t copies = 0;
    for (size_t i = 0; i < poll->quorum->size; i++)
        copies += has_claim(&poll->seats[i], claim);
    return copies;
}

/* The claim that most servers have, if with those that were silent they could be a majority. */
static lk_answer_t holder_of(const lk_poll_t *poll, size_t answered)
{
    lk_answer_t holder = {.outcome = LK_DONE};
    size_t most = 0;
    for (size_t i = 0; i < poll->quorum->size; i++) {
        const lk_answer_t *answer = &poll->seats[i].answer;
        for (size_t j = 0; j < answer->inspect.count; j++) {
            const size_t copies = count_copies(poll, &answer->inspect.claims[j]);
            if (copies <= most || lk_poll_is_blocked_by(poll, answered - copies))
                continue;
            most = copies;
            holder.storage = answer->storage;
            holder.inspect = (lk_inspect_answer_t){&answer->inspect.claims[j], 1, 0};
        }
    }
    return holder;
}

static lk_answer_t merge(const lk_poll_t *poll, lk_tally_t tally)
{
    const lk_opcode_t opcode = poll->request->op.opcode;
    if (opcode == LK_OP_HELLO)
        return (lk_answer_t){.outcome = LK_DONE, .hello.grace_left_ms = grace_left_ms(poll)};
    if (opcode == LK_OP_INSPECT && tally.of[LK_VOTE_NO] == 0)
        return holder_of(poll, tally.answered);

    /* A claim that goes from every server is still one claim. Busy here means "ask again". */
    lk_answer_t merged = {.outcome = tally.of[LK_VOTE_NO] > 0 ? LK_BUSY : LK_DONE};
    for (size_t i = 0; i < poll->quorum->size && opcode != LK_OP_INSPECT; i++) {
        const lk_removal_answer_t *removal = &poll->seats[i].answer.removal;
        merged.removal.removed = MAX(merged.removal.removed, removal->removed);
        merged.removal.more |= removal->more;
    }
    return merged;
}

static void judge_all(lk_poll_t *poll)
{
    const lk_quorum_t *quorum = poll->quorum;
    const lk_tally_t tally = lk_poll_tally(poll);
    const bool greets = poll->request->op.opcode == LK_OP_HELLO;
    const lk_time_t patience = greets ? MIN(GREETING_PATIENCE, quorum->patience) : quorum->patience;
    const lk_error_t *failure = lk_poll_gravest_failure(poll);
    lk_error_t error;
    if (greets && lk_members_check(quorum, &error) != LK_OK)
        lk_poll_fail(poll, &error);
    else if (greets && failure != NULL && failure->status != LK_UNAVAILABLE)
        lk_poll_fail(poll, failure);
    else if (lk_poll_is_blocked_by(poll, tally.of[LK_VOTE_FAILED]))
        lk_poll_fail_for_lack_of_majority(poll);
    else if (tally.answered >= quorum->needed && !lk_poll_lingers(poll, patience, lk_now()))
        lk_poll_answer(poll, merge(poll, tally));
    else if (poll->linger_until != 0)
        lk_timer_start(quorum->setup.loop, &poll->timer, poll->linger_until);
}

static void close_poll(lk_poll_t *poll)
{
    for (size_t i = 0; i < poll->quorum->size; i++)
        lk_seat_withdraw(&poll->seats[i]);
    lk_poll_free(poll);
}

static void review(lk_poll_t *poll)
{
    judge_all(poll);
    if (poll->decided)
        close_poll(poll);
}

static void on_timer(lk_timer_t *timer)
{
    review(LK_CONTAINER(timer, lk_poll_t, timer));
}

static void on_vote(void *owner, const lk_answer_t *answer)
{
    lk_seat_t *seat = owner;
    lk_seat_answered(seat, answer);
    lk_seat_vote(seat, answer);
    review(seat->poll);
}

static void on_sole_answer(void *owner, const lk_answer_t *answer)
{
    lk_seat_t *seat = owner;
    lk_poll_t *poll = seat->poll;
    lk_seat_answered(seat, answer);
    lk_poll_answer(poll, *answer);
    close_poll(poll);
}

void lk_quorum_admin_take(lk_quorum_t *quorum, lk_quorum_op_t *request)
{
    lk_poll_t *poll = lk_poll_new(quorum, sizeof *poll, on_timer);
    lk_poll_open(poll, request);
    lk_op_t op = request->op;
    op.shard = 0;
    if (op.opcode == LK_OP_DISCOVER) {
        lk_poll_answer(poll, (lk_answer_t){.outcome = LK_DONE, .discover.shards = quorum->size});
        close_poll(poll);
    } else if (op.subject.name_length == 0 && op.opcode != LK_OP_HELLO) {
        lk_seat_t *seat = &poll->seats[request->op.shard % quorum->size];
        lk_seat_send(seat, &op, on_sole_answer);
    } else {
        /* Whichever shard is greeted, what counts is whether the quorum as a whole is fit. */
        lk_members_probe(quorum, lk_now());
        for (size_t i = 0; i < quorum->size; i++)
            lk_seat_send(&poll->seats[i], &op, on_vote);
    }
}
