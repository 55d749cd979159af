/* A hold: what a caller gets. It is one turn on a claim, or the holds of a multi-lock together. */
#ifndef LK_CORE_HOLD_HOLD_H
#define LK_CORE_HOLD_HOLD_H

#include "core/claim/claim.h"

struct lk_hold {
    atomic_uint references;
    uint16_t forks; /* the client's when it was made; in a child, the rest is not to be followed */
    atomic_bool announced; /* of a multi-lock: a member has run `on_lost` */
    bool undelivered : 1;  /* no caller has it yet, so nobody is at work under it */
    bool muted : 1;
    bool guarding : 1; /* a guarded write is in flight */
    lk_lock_t *lock;
    uint64_t token;
    lk_time_t began_at;
    lk_claim_t *claim; /* NULL once it has ended, and for a multi-lock */

    lk_lost_cb on_lost;
    void *user_data;
    struct lk_loss *loss; /* once it is lost */
    lk_hold_t *whole;     /* the multi-lock's hold that `on_lost` is about; not counted */
    lk_hold_t *members[]; /* of a multi-lock, in the order listed */
};

static inline size_t lk_hold_size(const lk_hold_t *hold)
{
    return hold->lock->group != NULL ? hold->lock->group->count : 1;
}

static inline lk_client_t *lk_hold_client(const lk_hold_t *hold)
{
    return lk_lock_client(hold->lock);
}

/* Under the mutex. */
lk_hold_t *lk_hold_new(lk_claim_t *claim, uint64_t token, lk_time_t now);

/* With its members still to be filled in, each with a reference. */
lk_hold_t *lk_hold_new_whole(lk_lock_t *lock);

lk_hold_t *lk_hold_ref(lk_hold_t *hold);

/* Never under a mutex. Accepts NULL. */
void lk_hold_unref(lk_hold_t *hold);

/* Not under a mutex. The loss of a member that was held before is announced for `whole`, unless it
 * has a notice already. */
void lk_hold_join_whole(lk_hold_t *member, lk_hold_t *whole);

/* Not under a mutex. The member may live on, but its loss is no longer announced for `whole`.
 * Returns whether it was. */
bool lk_hold_leave_whole(lk_hold_t *member, const lk_hold_t *whole);

/* The rest are for a hold on one claim, under its client's mutex. */

/* Its claim, or NULL if that is gone or belongs to a parent process. */
lk_claim_t *lk_hold_claim(const lk_hold_t *hold);

/* As lk_hold_check(), setting the thread's error. */
lk_status_t lk_hold_state(const lk_hold_t *hold, lk_time_t now);

/* The caller is about to get it: from now on a loss is announced, an earlier one too. */
void lk_hold_deliver(lk_hold_t *hold, const lk_options_t *options);

void lk_hold_lose(lk_hold_t *hold, const char *why);

/* Ends the hold and releases or passes on its claim. `future` may be NULL. */
void lk_hold_end(lk_hold_t *hold, lk_future_t *future);

/* The hold is being given up, so whatever becomes of its claim is no loss. */
void lk_hold_mute(lk_hold_t *hold);

/* Ends the hold and leaves its claim in Redis. */
void lk_hold_abandon(lk_hold_t *hold);

#endif
