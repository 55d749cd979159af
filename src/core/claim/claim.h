/* A claim: its life (life.h) joined to the store, the watchdog, and the line of requests that want
 * it (line.h). Everything here needs the mutex. */
#ifndef LK_CORE_CLAIM_CLAIM_H
#define LK_CORE_CLAIM_CLAIM_H

#include "core/claim/state.h"
#include "core/client/future.h"
#include "core/hold/handle.h"

typedef struct lk_claim {
    uint64_t serial; /* first, so that a pointer to the claim is its key in the engine's set */
    lk_lock_t *lock;
    lk_life_t life;
    lk_pending_t *op;
    lk_contact_t *contact;
    lk_list_t doubt_hook;
    lk_subscription_t watcher;
    lk_timer_t timer;
    lk_task_t job; /* in the watchdog pool */
    char *trouble; /* the last failure, until something succeeds */

    /* As operators see it. */
    char *label;
    uint32_t thread;
    uint32_t weight;

    lk_list_t line;
    uint32_t line_length;
    uint32_t overdue; /* requests in line whose wait is over, which want only one more answer */
    lk_hold_t *hold;
    lk_future_t *releaser;
    lk_time_t burst_began; /* since when this process has had the lock, or 0 */
    uint16_t passes;
    uint8_t mode;
    bool shared : 1;     /* it is in the engine's `lines` */
    bool unpassable : 1; /* a guarded write under it may yet land */
    bool parted : 1;     /* it is being released after a hold that was not known to be lost */
    bool doubted : 1;    /* and that hold was in doubt, so only Redis can say that all was well */
} lk_claim_t;

static inline lk_engine_t *lk_claim_engine(const lk_claim_t *claim)
{
    return lk_lock_client(claim->lock)->engine;
}

/* A claim that has not begun to ask. */
lk_claim_t *lk_claim_new(lk_engine_t *engine, lk_lock_t *lock, const lk_life_t *terms);

/* Moves the claim's life and hold to a new object, which it returns, and gives `claim` a life that
 * has not begun. The line stays where it is, however long. */
lk_claim_t *lk_claim_split(lk_claim_t *claim);

/* Any of these may free the claim. */
void lk_claim_post(lk_claim_t *claim, lk_life_event_kind_t kind);
void lk_claim_prompt(lk_claim_t *claim, lk_time_t due);
void lk_claim_lose(lk_claim_t *claim, const char *why);

/* LK_OK while it is held and can be relied on, LK_UNAVAILABLE while in doubt, else LK_LOST. */
lk_status_t lk_claim_check(const lk_claim_t *claim, lk_time_t now);

/* Until when lk_claim_check() is certain to say LK_OK, short of bad news. */
lk_time_t lk_claim_sure_until(const lk_claim_t *claim);

/* Gives an operation the claim's subject and claimant as they now stand, and the contact that it
 * rests on. `queued` is room for the claimant's queued threads, or NULL to leave the line out. */
void lk_claim_sign(const lk_claim_t *claim, lk_op_t *op, uint32_t queued[LK_QUEUED_THREADS_MAX]);

/* Calls `visit` on each claim there is now. It may free that claim and make new ones. */
void lk_claims_each(lk_engine_t *engine, void (*visit)(lk_claim_t *claim, const void *data),
                    const void *data);

/* For the store, whose owner is the engine. */
void lk_claims_on_notice(void *owner, const lk_notice_t *notice);
void lk_claims_on_prompt(void *owner, lk_subscription_t *watcher);
void lk_claims_on_seen(void *owner, const lk_subject_t *subject, uint64_t serial, uint64_t ticket);
void lk_claims_on_contact_replaced(void *owner, const lk_contact_t *contact);

#endif
