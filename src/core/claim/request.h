/* One caller's wait for one lock, blocking or asynchronous. */
#ifndef LK_CORE_CLAIM_REQUEST_H
#define LK_CORE_CLAIM_REQUEST_H

#include "core/claim/claim.h"

/* A caller's options, checked, with its times fixed. */
typedef struct lk_terms {
    lk_options_t options;
    lk_time_t began_at;
    lk_time_t wait_until;
    uint32_t thread; /* 0 for a hold object */
} lk_terms_t;

/* LK_INVALID, with the thread's error set, if the handle or an option is bad. */
lk_status_t lk_terms_init(lk_terms_t *terms, const lk_lock_t *lock, const lk_options_t *options);

/* Takes its own copy of the label and reference to the cancellation, until lk_terms_clear(). */
void lk_terms_keep(lk_terms_t *terms);
void lk_terms_clear(lk_terms_t *terms);

typedef struct lk_tickets {
    uint64_t *items;
    size_t count;
} lk_tickets_t;

/* Appends the ticket of a hold on one claim, unless that has ended. Not under a mutex. The items
 * are freed with g_free(). */
void lk_tickets_add(lk_tickets_t *tickets, const lk_hold_t *hold);

typedef enum lk_request_kind {
    LK_REQUEST_LOCK,
    LK_REQUEST_ADOPT,
    LK_REQUEST_LATCH /* ends with no hold */
} lk_request_kind_t;

typedef struct lk_request {
    lk_future_t future;
    lk_lock_t *lock;
    const lk_terms_t *terms;
    lk_request_kind_t kind;
    bool is_part;                  /* of a multi-lock, which delivers the hold itself */
    bool tries_only;               /* whatever the terms say */
    lk_tickets_t own_tickets;      /* the thread's other claims on the name */
    const lk_claim_id_t *claim_id; /* to adopt */
    uint64_t token;                /* to adopt */
    uint32_t weight;               /* to adopt */

    /* The line's. */
    lk_claim_t *claim;
    lk_list_t cancel_hook;
    bool overdue;
    bool nudged;  /* woken to take a free claim, if it still is */
    bool insists; /* to be handed the claim, not nudged */

    lk_hold_t *hold;
    lk_time_t sure_until;
    bool waits_indirectly; /* with LK_DEADLOCK: only through others who wait */
} lk_request_t;

/* `lock` and `terms` must outlive it. */
void lk_request_init(lk_request_t *request, lk_lock_t *lock, const lk_terms_t *terms);

/* Under the mutex. Its future is resolved, now or later. */
void lk_request_start(lk_request_t *request);

/* Under the mutex: blocks until the future is resolved, and returns without it. */
void lk_request_await(lk_request_t *request);

/* Without the mutex, once the future is resolved. Makes sure that a grant has not lapsed on its way
 * to the caller. True if the result stands; false if the request has to be started again. */
bool lk_request_settle(lk_request_t *request);

/* Starts it and blocks until there is a result, which is also the thread's error. */
lk_status_t lk_request_run(lk_request_t *request);

/* Without blocking: `done` runs if and only if this returns LK_OK. */
lk_status_t lk_request_run_async(lk_lock_t *lock, const lk_terms_t *terms, lk_request_kind_t kind,
                                 lk_done_cb done);

#endif
