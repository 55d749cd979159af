#include "core/claim/waiters.h"

#include "core/client/cancel.h"
#include "core/client/cancellable.h"
#include "core/client/errand.h"
#include "core/hold/hold.h"

#define BURST (2 * LK_MILLISECOND)
#define LONGEST_REST (50 * LK_MILLISECOND)

/* How soon operators see a new holder, or a new waiter, of a shared claim. */
#define SHOW_HOLDER_AFTER (50 * LK_MILLISECOND)
#define SHOW_WAITER_AFTER LK_SECOND

/* Lets the store's own timeout, which knows the cause, come first. */
#define GIVE_UP_SLACK (5 * LK_MILLISECOND)

guint lk_line_hash(const void *claim)
{
    return ((const lk_claim_t *)claim)->lock->name_hash;
}

gboolean lk_line_equal(const void *a, const void *b)
{
    const lk_lock_t *one = ((const lk_claim_t *)a)->lock;
    const lk_lock_t *other = ((const lk_claim_t *)b)->lock;
    return lk_lock_same_name(one, other) && lk_lock_same_claim(one, other);
}

static lk_request_t *request_at(const lk_list_t *hook)
{
    return LK_CONTAINER(hook, lk_request_t, future.hook);
}

static lk_request_t *head_of(const lk_claim_t *claim)
{
    return claim->line_length > 0 ? request_at(claim->line.next) : NULL;
}

void lk_line_complete(const lk_claim_t *claim, lk_op_t *op)
{
    const lk_request_t *head = claim->line_length > 0 ? head_of(claim) : NULL;
    if (op->opcode == LK_OP_ACQUIRE)
        op->acquire.tries = claim->overdue == claim->line_length;
    if (op->opcode == LK_OP_ACQUIRE && head != NULL) {
        op->acquire.own_tickets = head->own_tickets.items;
        op->acquire.own_count = head->own_tickets.count;
    } else if (op->opcode == LK_OP_TRANSFER && head != NULL) {
        op->transfer.from = *head->claim_id;
    }
}

void lk_line_describe(const lk_claim_t *claim, lk_claimant_t *claimant,
                      uint32_t queued[LK_QUEUED_THREADS_MAX])
{
    const lk_list_t *hook = claim->line.next;
    if (claim->hold == NULL && claim->line_length > 0) {
        claimant->thread = request_at(hook)->terms->thread;
        claimant->label = request_at(hook)->terms->options.label;
        hook = hook->next;
    }
    for (size_t i = 0; i < LK_QUEUED_THREADS_MAX && hook != &claim->line; i++, hook = hook->next)
        if (request_at(hook)->terms->thread != 0)
            queued[claimant->queued_count++] = request_at(hook)->terms->thread;
}

static void finish(lk_engine_t *engine, lk_request_t *request, lk_status_t status,
                   const char *message, lk_time_t now)
{
    lk_claim_t *claim = g_steal_pointer(&request->claim);
    if (claim != NULL) {
        claim->line_length--;
        claim->overdue -= request->overdue;
    }
    lk_cancellable_remove(engine, request);
    lk_error_t error;
    if (status != LK_OK)
        lk_error_set(&error, status, "\"%.200s\": %s", request->lock->subject.name, message);
    const char *full = status != LK_OK ? error.message : NULL;
    /* A multi-lock's first attempt is not a wait that ran out. */
    if (status != LK_TIMEOUT || !request->tries_only || now >= request->terms->wait_until)
        lk_report(engine, LK_EVENT_ACQUIRE, request->lock, status, now - request->terms->began_at,
                  full);
    lk_future_resolve(&request->future, status, full);
}

static void unshare_claim(lk_claim_t *claim)
{
    if (claim->shared)
        g_hash_table_remove(lk_claim_engine(claim)->lines, claim);
    claim->shared = false;
}

static void end_claim(lk_claim_t *claim, lk_life_event_kind_t ending)
{
    unshare_claim(claim);
    lk_claim_post(claim, ending);
}

static void hand_over(lk_claim_t *claim, lk_request_t *request, lk_time_t now)
{
    lk_engine_t *engine = lk_claim_engine(claim);
    const lk_store_t *store = engine->store;
    const lk_terms_t *terms = request->terms;
    uint64_t token = request->token;
    if (request->kind == LK_REQUEST_LOCK && (store->capabilities & LK_CAN_FENCE) != 0)
        token = (claim->life.ticket << store->token_shift) + claim->passes;
    claim->passes++;
    claim->thread = terms->thread;
    if (claim->label != NULL || terms->options.label != NULL) {
        g_free(claim->label);
        claim->label = g_strdup(terms->options.label);
    }
    request->hold = lk_hold_new(claim, token, now);
    request->hold->undelivered = request->future.then != NULL || request->is_part;
    request->sure_until = lk_claim_sure_until(claim);
    finish(engine, request, LK_OK, NULL, now);
}

static void pass_to(lk_claim_t *claim, lk_request_t *request, lk_time_t now)
{
    hand_over(claim, request, now);
    if (claim->life.send_at > now + SHOW_HOLDER_AFTER)
        lk_claim_prompt(claim, now + SHOW_HOLDER_AFTER);
}

static bool may_pass(const lk_claim_t *claim, lk_time_t now)
{
    const lk_store_t *store = lk_claim_engine(claim)->store;
    const bool has_token =
        (store->capabilities & LK_CAN_FENCE) == 0 || claim->passes >> store->token_shift == 0;
    return claim->shared && has_token && !claim->unpassable && now < claim->burst_began + BURST &&
           lk_claim_check(claim, now) == LK_OK && !claim->contact->replaced;
}

/* Gives the line a new claim at the back of the list, and returns the old one. */
static lk_claim_t *requeue(lk_claim_t *claim, lk_time_t now)
{
    const unsigned capabilities = lk_claim_engine(claim)->store->capabilities;
    const bool others_poll = (capabilities & (LK_CAN_QUEUE | LK_CAN_WAKE)) == 0;
    const lk_time_t tenure = now - claim->burst_began;
    lk_claim_t *old = lk_claim_split(claim);
    if (!others_poll || tenure >= BURST)
        claim->burst_began = 0;
    /* Processes that can only poll get their turn only if this one stands back. */
    if (others_poll && tenure >= BURST)
        claim->life.send_at = now + MIN(tenure / 4, LONGEST_REST);
    return old;
}

/* Ends a claim that nobody holds, leaving any line with a new one. */
static void retire(lk_claim_t *claim, lk_life_event_kind_t ending, lk_future_t *releaser,
                   lk_time_t now)
{
    const lk_status_t state = claim->passes > 0 ? lk_claim_check(claim, now) : LK_LOST;
    const bool goes_on = claim->line_length > 0;
    lk_claim_t *old = goes_on ? requeue(claim, now) : claim;
    old->parted = state != LK_LOST;
    old->doubted = state == LK_UNAVAILABLE;
    if (releaser != NULL && (!goes_on || old->doubted))
        lk_future_park(g_steal_pointer(&releaser), &old->releaser);
    end_claim(old, ending);
    if (goes_on)
        lk_claim_post(claim, LK_LIFE_TICK);
    lk_future_resolve(releaser, LK_OK, NULL);
}

/* Waking a thread takes far longer than most holds. So the head is only nudged, and others may use
 * the claim until it is up; if it then finds the claim taken, it is next for certain. */
void lk_line_on_release(lk_claim_t *claim, lk_life_event_kind_t ending, lk_future_t *releaser)
{
    const lk_time_t now = lk_now();
    lk_request_t *head = head_of(claim);
    if (head == NULL || ending != LK_LIFE_LEAVE || !may_pass(claim, now)) {
        retire(claim, ending, releaser, now);
        return;
    }
    lk_future_resolve(releaser, LK_OK, NULL);
    if (head->insists) {
        pass_to(claim, head, now);
    } else if (!head->nudged) {
        head->nudged = true;
        lk_loop_signal(lk_claim_engine(claim)->loop, &head->future.sleeper);
    }
}

static bool is_free(const lk_claim_t *claim)
{
    return claim->life.phase == LK_PHASE_HELD && claim->hold == NULL;
}

void lk_line_on_nudged(lk_request_t *request)
{
    request->nudged = false;
    request->insists = true;
    if (is_free(request->claim))
        lk_line_on_release(request->claim, LK_LIFE_LEAVE, NULL);
}

/* After requests have left the line. */
static void tidy(lk_claim_t *claim)
{
    if (claim->hold == NULL && (claim->line_length == 0 || is_free(claim)))
        lk_line_on_release(claim, LK_LIFE_LEAVE, NULL);
}

void lk_line_fail_all(lk_claim_t *claim, lk_status_t status, const char *message)
{
    if (claim->line_length == 0)
        return;
    const lk_time_t now = lk_now();
    while (claim->line_length > 0)
        finish(lk_claim_engine(claim), head_of(claim), status, message, now);
    tidy(claim);
}

lk_time_t lk_line_give_up_at(const lk_request_t *request)
{
    const lk_time_t answer_by =
        lk_after_ms(request->terms->began_at, request->future.client->settings.timeout_ms);
    return MAX(request->terms->wait_until, answer_by + GIVE_UP_SLACK);
}

/* What the claim last heard is out of date, and the server will say no more until its grace is
 * over. In a format without a queue, "later" only means that it is somebody else's turn. */
static bool awaits_grace(const lk_claim_t *claim)
{
    const bool queues = (lk_claim_engine(claim)->store->capabilities & LK_CAN_QUEUE) != 0;
    return (claim->contact != NULL && claim->contact->replaced) ||
           (queues && claim->op != NULL && claim->op->postponed);
}

static const char *outage_cause(const lk_claim_t *claim)
{
    if (claim->trouble != NULL)
        return claim->trouble;
    return awaits_grace(claim) ? "Redis has restarted or failed over, and admits nobody yet"
                               : "Redis did not answer in time";
}

static bool is_busy(const lk_claim_t *claim, lk_time_t now)
{
    const lk_contact_t *contact = claim->contact;
    if (contact == NULL || !contact->reachable)
        return false;
    if (claim->life.phase == LK_PHASE_HELD)
        return now < contact->sure_until;
    return now < MAX(contact->sure_until, contact->heard_until) &&
           lk_life_is_blocked(&claim->life) && !awaits_grace(claim);
}

/* Ends a request whose wait is over, if it is known why or too late to find out. */
static void judge(lk_request_t *request, bool just_failed, lk_time_t now)
{
    const lk_claim_t *claim = request->claim;
    lk_engine_t *engine = lk_claim_engine(claim);
    const lk_time_t give_up_at = lk_line_give_up_at(request);
    if (is_busy(claim, now))
        finish(engine, request, LK_TIMEOUT,
               claim->life.latch ? "the latch is still closed" : "somebody else holds it", now);
    else if (now >= give_up_at || (just_failed && now >= request->terms->wait_until))
        finish(engine, request, LK_UNAVAILABLE, outage_cause(claim), now);
    else
        lk_timer_start(engine->loop, &request->future.timer, give_up_at);
}

static void mark_overdue(lk_request_t *request)
{
    request->claim->overdue += !request->overdue;
    request->overdue = true;
}

static void on_wait_over(lk_timer_t *timer)
{
    lk_request_t *request = LK_CONTAINER(timer, lk_request_t, future.timer);
    lk_claim_t *claim = request->claim;
    request->insists = true;
    mark_overdue(request);
    if (is_free(claim) && request == head_of(claim)) {
        lk_timer_start(lk_claim_engine(claim)->loop, timer, lk_line_give_up_at(request));
    } else {
        judge(request, false, lk_now());
    }
    tidy(claim);
}

static void judge_overdue(lk_claim_t *claim, lk_time_t now)
{
    uint32_t left = claim->overdue;
    LK_LIST_EACH (hook, &claim->line) {
        if (left == 0)
            return;
        if (request_at(hook)->overdue) {
            left--;
            judge(request_at(hook), claim->trouble != NULL, now);
        }
    }
}

void lk_line_on_answer(lk_claim_t *claim, lk_time_t now)
{
    if (claim->overdue == 0)
        return;
    judge_overdue(claim, now);
    tidy(claim);
}

void lk_line_on_grant(lk_claim_t *claim, lk_time_t now)
{
    lk_request_t *head = head_of(claim);
    if (claim->life.latch || lk_cancel_is_set(head->terms->options.cancel)) {
        finish(lk_claim_engine(claim), head, claim->life.latch ? LK_OK : LK_CANCELLED,
               "the wait was cancelled", now);
        tidy(claim);
        return;
    }
    if (claim->burst_began == 0)
        claim->burst_began = now;
    hand_over(claim, head, now);
    judge_overdue(claim, now);
}

void lk_line_on_failure(lk_claim_t *claim, const lk_answer_t *answer)
{
    if (answer->outcome != LK_FAILED) {
        lk_line_fail_all(claim, LK_LOST, "the receipt has been used, or its claim has run out");
        return;
    }
    head_of(claim)->waits_indirectly =
        answer->error->status == LK_DEADLOCK && answer->deadlock.through_waiters;
    lk_line_fail_all(claim, answer->error->status, answer->error->message);
}

void lk_line_on_loss(lk_claim_t *claim)
{
    if (claim->hold == NULL) {
        retire(claim, LK_LIFE_LEAVE, NULL, lk_now());
    } else if (claim->line_length > 0) {
        requeue(claim, lk_now());
        lk_claim_post(claim, LK_LIFE_TICK);
    } else {
        unshare_claim(claim);
    }
}

void lk_line_cancel(lk_request_t *request)
{
    lk_claim_t *claim = request->claim;
    finish(lk_claim_engine(claim), request, LK_CANCELLED, "the wait was cancelled", lk_now());
    tidy(claim);
}

static lk_claim_t *claim_for(lk_engine_t *engine, const lk_request_t *request, bool shared)
{
    const lk_options_t *options = &request->terms->options;
    int64_t lease_ms = options->watchdog_ms;
    if (lease_ms == 0 || (options->lease_ms > 0 && options->lease_ms < lease_ms))
        lease_ms = options->lease_ms > 0 ? options->lease_ms : engine->client->settings.watchdog_ms;
    if (engine->store->shared_lease_ms > 0 && request->lock->type->kind.mode_count > 1)
        lease_ms = MIN(lease_ms, engine->store->shared_lease_ms);
    const lk_life_t terms = {
        .lease_ms = lease_ms,
        .limit_ms = options->lease_ms,
        .ticket = request->token >> engine->store->token_shift,
        .adopting = request->kind == LK_REQUEST_ADOPT,
        .latch = request->kind == LK_REQUEST_LATCH,
    };
    lk_claim_t *claim = lk_claim_new(engine, request->lock, &terms);
    if (request->lock->subject.capacity > 0)
        claim->weight = MAX(1, terms.adopting ? request->weight : options->permits);
    claim->shared = shared;
    if (shared)
        g_hash_table_add(engine->lines, claim);
    return claim;
}

void lk_line_join(lk_engine_t *engine, lk_request_t *request)
{
    const lk_terms_t *terms = request->terms;
    const lk_time_t now = lk_now();
    if (terms->options.cancel != NULL && !lk_cancellable_add(engine, request)) {
        finish(engine, request, LK_UNAVAILABLE, "the kernel refused to watch for cancellation",
               now);
        return;
    }
    if (lk_cancel_is_set(terms->options.cancel)) {
        finish(engine, request, LK_CANCELLED, "the wait was cancelled", now);
        return;
    }

    const bool shares = request->lock->type->pass_locally && request->kind == LK_REQUEST_LOCK &&
                        request->own_tickets.count == 0 && terms->options.lease_ms == 0 &&
                        terms->options.watchdog_ms == 0;
    lk_claim_t *claim = NULL;
    if (shares) {
        lk_claim_t probe;
        probe.lock = request->lock;
        claim = g_hash_table_lookup(engine->lines, &probe);
    }
    if (claim != NULL)
        lk_errands_note_sharing(engine, now);
    if (claim != NULL && is_free(claim) && may_pass(claim, now)) {
        pass_to(claim, request, now);
        return;
    }
    const bool fresh = claim == NULL;
    if (fresh)
        claim = claim_for(engine, request, shares);
    request->claim = claim;
    request->future.timer.fire = on_wait_over;
    lk_list_append(&claim->line, &request->future.hook);
    claim->line_length++;

    if (request->tries_only || now >= terms->wait_until) {
        mark_overdue(request);
        judge(request, false, now);
    } else {
        lk_timer_start(engine->loop, &request->future.timer, terms->wait_until);
    }
    if (fresh && claim->line_length == 0)
        end_claim(claim, LK_LIFE_FORGET); /* the caller was stalled past its time */
    else if (fresh)
        lk_claim_post(claim, LK_LIFE_TICK);
    else if (claim->hold != NULL && terms->thread != 0 && request->claim != NULL &&
             claim->life.send_at > now + SHOW_WAITER_AFTER)
        lk_claim_prompt(claim, now + SHOW_WAITER_AFTER);
}
