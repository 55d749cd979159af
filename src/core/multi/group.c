#include "core/multi/group.h"

#include "base/backoff.h"
#include "core/claim/waiters.h"
#include "core/hold/release.h"

#include <string.h>

#define FIRST_PATIENCE LK_SECOND
#define LONGEST_PATIENCE (3600 * LK_SECOND)

typedef struct part {
    lk_request_t request;
    struct attempt *attempt;
    size_t listed_at;
} part_t;

typedef struct attempt {
    lk_hold_t *whole;
    const lk_tickets_t *own_tickets;
    lk_terms_t terms;
    lk_terms_t part_terms; /* the same, but a loss is announced only once all are held */
    lk_done_cb done;       /* NULL if the caller blocks */
    size_t first;          /* the round in progress is the parts from here ... */
    size_t end;            /* ... up to here */
    bool tries_only;
    unsigned joint_waits; /* rounds so far in which several parts on one name queued */
    atomic_size_t pending;
    lk_future_t result;
    size_t count;
    part_t parts[];
} attempt_t;

int lk_group_compare_names(const lk_lock_t *a, const lk_lock_t *b)
{
    const lk_settings_t *one = &lk_lock_client(a)->settings;
    const lk_settings_t *other = &lk_lock_client(b)->settings;
    LK_ORDER_BY(strcmp(a->subject.name, b->subject.name));
    LK_ORDER_BY(g_strcmp0(one->prefix, other->prefix));
    LK_ORDER_BY(LK_COMPARE(one->format, other->format));
    LK_ORDER_BY(LK_COMPARE(one->database, other->database));
    LK_ORDER_BY(g_strcmp0(one->service, other->service));
    LK_ORDER_BY(LK_COMPARE(one->addresses->port, other->addresses->port));
    return strcmp(one->addresses->host, other->addresses->host);
}

static attempt_t *attempt_new(lk_hold_t *whole, const lk_terms_t *terms, lk_done_cb done)
{
    const lk_group_t *group = whole->lock->group;
    attempt_t *attempt = g_malloc0(sizeof *attempt + group->count * sizeof(part_t));
    attempt->whole = whole;
    attempt->done = done;
    attempt->terms = *terms;
    lk_terms_keep(&attempt->terms);
    attempt->part_terms = attempt->terms;
    attempt->part_terms.options.on_lost = NULL;
    attempt->part_terms.options.on_doubt = NULL;
    for (size_t i = 0; i < group->count; i++) {
        const struct lk_member *member = &group->members[i];
        if (whole->members[member->listed_at] != NULL)
            continue;
        part_t *part = &attempt->parts[attempt->count++];
        lk_request_init(&part->request, member->lock, &attempt->part_terms);
        part->request.insists = part->request.is_part = true;
        part->attempt = attempt;
        part->listed_at = member->listed_at;
    }
    attempt->end = attempt->count;
    attempt->tries_only = attempt->count > 1;
    return attempt;
}

static void attempt_free(attempt_t *attempt)
{
    for (size_t i = 0; i < attempt->count; i++)
        g_free(attempt->parts[i].request.own_tickets.items);
    lk_terms_clear(&attempt->terms);
    g_free(attempt);
}

static bool shares_name_with_previous(const attempt_t *attempt, size_t index)
{
    return index > 0 && lk_group_compare_names(attempt->parts[index - 1].request.lock,
                                               attempt->parts[index].request.lock) == 0;
}

/* Lets Redis tell whether a part would wait behind another on the same name. */
static void name_own_tickets(attempt_t *attempt, size_t index)
{
    part_t *part = &attempt->parts[index];
    lk_tickets_t *tickets = &part->request.own_tickets;
    g_free(tickets->items);
    *tickets =
        attempt->own_tickets != NULL ? attempt->own_tickets[part->listed_at] : (lk_tickets_t){0};
    tickets->items = g_memdup2(tickets->items, tickets->count * sizeof *tickets->items);
    while (shares_name_with_previous(attempt, index) &&
           attempt->parts[--index].request.hold != NULL)
        lk_tickets_add(tickets, attempt->parts[index].request.hold);
}

/* Returns with the mutex of the last part's client, which it also returns. */
static lk_client_t *start_round(attempt_t *attempt)
{
    const size_t first = attempt->first;
    const size_t end = attempt->end;
    for (size_t i = first; i < end; i++)
        name_own_tickets(attempt, i);
    atomic_store(&attempt->pending, end - first);
    lk_client_t *locked = NULL;
    for (size_t i = first; i < end; i++) {
        lk_request_t *request = &attempt->parts[i].request;
        locked = lk_client_switch(locked, request->future.client);
        request->tries_only = attempt->tries_only;
        lk_request_start(request);
    }
    return locked;
}

static void release_parts(attempt_t *attempt, size_t from, lk_time_t give_up_at)
{
    g_autofree lk_hold_t **holds = g_new(lk_hold_t *, attempt->count);
    size_t count = 0;
    for (size_t i = from; i < attempt->count; i++)
        if (attempt->parts[i].request.hold != NULL)
            holds[count++] = g_steal_pointer(&attempt->parts[i].request.hold);
    lk_release_all(holds, count, give_up_at);
    for (size_t i = 0; i < count; i++)
        lk_hold_unref(holds[i]);
}

/* The first part whose hold is missing or cannot be relied on. */
static size_t first_lacking(const attempt_t *attempt)
{
    size_t index = 0;
    while (index < attempt->count && attempt->parts[index].request.hold != NULL &&
           (attempt->end < attempt->count ||
            lk_hold_check(attempt->parts[index].request.hold) == LK_OK))
        index++;
    return index;
}

static bool may_pass_with_time(const attempt_t *attempt, const lk_request_t *request)
{
    const lk_status_t status = request->future.status;
    if (attempt->part_terms.wait_until < attempt->terms.wait_until)
        return status == LK_TIMEOUT || status == LK_UNAVAILABLE;
    /* One that is stuck behind others who wait for another part is freed when that is given up. */
    return attempt->tries_only &&
           (status == LK_TIMEOUT || (status == LK_DEADLOCK && request->waits_indirectly));
}

/* A member that was granted early must not spend the hold's `lease_ms` on the wait for the rest. */
static void restart_limit(lk_hold_t *hold, lk_time_t now)
{
    lk_claim_t *claim = lk_hold_claim(hold);
    if (claim == NULL || lk_claim_check(claim, now) == LK_LOST)
        return;
    claim->life.ends_at = lk_safe_until(now, claim->life.limit_ms);
    lk_claim_prompt(claim, now);
}

/* False if a client was closed meanwhile, which has released its members. */
static bool deliver(attempt_t *attempt)
{
    lk_hold_t *whole = attempt->whole;
    const lk_options_t *options = &attempt->terms.options;
    bool intact = true;
    const bool at_once = attempt->count == 1 || (attempt->first == 0 && attempt->tries_only);
    const lk_time_t now = lk_now();
    /* First, because a loss notice may look at them as soon as one is delivered. */
    for (size_t i = 0; i < attempt->count; i++)
        whole->members[attempt->parts[i].listed_at] = attempt->parts[i].request.hold;
    lk_client_t *locked = NULL;
    for (size_t i = 0; i < attempt->count; i++) {
        lk_hold_t *hold = attempt->parts[i].request.hold;
        locked = lk_client_switch(locked, lk_hold_client(hold));
        if (options->lease_ms > 0 && !at_once)
            restart_limit(hold, now);
        lk_hold_deliver(whole, attempt->parts[i].listed_at);
        intact &= lk_hold_claim(hold) != NULL;
    }
    lk_client_switch(locked, NULL);
    for (size_t i = 0; !intact && i < attempt->count; i++)
        lk_hold_ref(attempt->parts[i].request.hold); /* the parts keep theirs, to release */
    return intact;
}

/* Plans the round for a part. Holding a later one while waiting for it could close a cycle. */
static void plan_for(attempt_t *attempt, size_t lacking, lk_time_t now)
{
    size_t first = lacking;
    size_t end = lacking + 1;
    /* A try beside its fellows on the name shows whether one of those is what is in its way. */
    const bool just_tried = attempt->first == lacking && attempt->end == end;
    attempt->tries_only = shares_name_with_previous(attempt, lacking) && !just_tried;
    while (!attempt->tries_only && shares_name_with_previous(attempt, first))
        first--;
    while (!attempt->tries_only && end < attempt->count && shares_name_with_previous(attempt, end))
        end++;
    if (end - first > 1) {
        const lk_time_t patience =
            lk_backoff(FIRST_PATIENCE, LONGEST_PATIENCE, attempt->joint_waits++, (uint64_t)now);
        attempt->part_terms.wait_until = MIN(attempt->terms.wait_until, now + patience);
    }
    release_parts(attempt, first, 0);
    attempt->first = first;
    attempt->end = end;
}

/* `lacking` is the first part's hold that cannot be relied on, or NULL if that part has none. */
static void explain_time_running_out(lk_future_t *result, const lk_hold_t *lacking)
{
    const bool in_doubt = lacking != NULL && lk_hold_check(lacking) == LK_UNAVAILABLE;
    if (!in_doubt && (result->status == LK_TIMEOUT || result->status == LK_UNAVAILABLE))
        return;
    g_free(result->message);
    result->status = in_doubt ? LK_UNAVAILABLE : LK_TIMEOUT;
    result->message = g_strdup(
        in_doubt ? lk_last_error() : "the members of the multi-lock could not all be held at once");
}

/* Looks at the round that has ended. True if there is another; else `result` is final. */
static bool plan_round(attempt_t *attempt)
{
    lk_future_t *result = &attempt->result;
    bool hopeless = false;
    g_clear_pointer(&result->message, g_free);
    result->status = LK_OK;
    for (size_t i = attempt->first; i < attempt->end; i++) {
        lk_request_t *request = &attempt->parts[i].request;
        lk_request_settle(request);
        if (request->future.status != LK_OK && !hopeless) {
            hopeless = !may_pass_with_time(attempt, request);
            g_free(result->message);
            result->status = request->future.status;
            result->message = g_steal_pointer(&request->future.message);
        }
        g_clear_pointer(&request->future.message, g_free);
    }
    attempt->part_terms.wait_until = attempt->terms.wait_until;

    const size_t lacking = first_lacking(attempt);
    if (lacking == attempt->count) {
        if (!deliver(attempt)) {
            result->status = LK_CLOSED;
            result->message = g_strdup("the client was closed");
            release_parts(attempt, 0, 0);
        }
        return false;
    }
    const lk_time_t now = lk_now();
    const lk_time_t give_up_at = lk_line_give_up_at(&attempt->parts[0].request);
    const bool advancing = result->status == LK_OK && lacking == attempt->end;
    if (!hopeless && now < (advancing ? give_up_at : attempt->terms.wait_until)) {
        plan_for(attempt, lacking, now);
        return true;
    }
    if (!hopeless)
        explain_time_running_out(result, attempt->parts[lacking].request.hold);
    /* A caller who is told that it has none should find the others free. */
    const lk_time_t confirm_by =
        lk_after_ms(now, attempt->parts[0].request.future.client->settings.timeout_ms);
    release_parts(attempt, 0, attempt->done == NULL ? MIN(give_up_at, confirm_by) : 0);
    return false;
}

lk_status_t lk_group_acquire(lk_hold_t *whole, const lk_terms_t *terms,
                             const lk_tickets_t *own_tickets)
{
    attempt_t *attempt = attempt_new(whole, terms, NULL);
    attempt->own_tickets = own_tickets;
    for (bool more = attempt->count > 0; more; more = plan_round(attempt)) {
        lk_client_t *locked = start_round(attempt);
        for (size_t i = attempt->end; i-- > attempt->first; locked = NULL) {
            lk_client_switch(locked, attempt->parts[i].request.future.client);
            lk_request_await(&attempt->parts[i].request);
        }
    }
    const lk_status_t status = lk_future_take(&attempt->result);
    attempt_free(attempt);
    return status;
}

/* The round may end, and the attempt with it, before this returns. */
static void start_round_async(attempt_t *attempt)
{
    lk_lock_t *lock = lk_lock_ref(attempt->whole->lock);
    lk_client_unlock(start_round(attempt));
    lk_lock_free(lock);
}

static void on_part_done(lk_future_t *future)
{
    attempt_t *attempt = LK_CONTAINER(future, part_t, request.future)->attempt;
    if (atomic_fetch_sub(&attempt->pending, 1) != 1)
        return;
    if (plan_round(attempt)) {
        start_round_async(attempt);
        return;
    }
    const lk_status_t status = lk_future_take(&attempt->result);
    if (status != LK_OK)
        lk_hold_unref(g_steal_pointer(&attempt->whole));
    attempt->done(status, attempt->whole, attempt->terms.options.user_data);
    attempt_free(attempt);
}

lk_status_t lk_group_acquire_async(lk_lock_t *lock, const lk_terms_t *terms, lk_done_cb done)
{
    attempt_t *attempt = attempt_new(lk_hold_new_whole(lock, &terms->options), terms, done);
    for (size_t i = 0; i < attempt->count; i++)
        attempt->parts[i].request.future.then = on_part_done;
    start_round_async(attempt);
    return LK_OK;
}
