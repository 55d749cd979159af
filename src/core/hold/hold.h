/* A hold: what a caller gets. It is one turn on a claim, or the holds of a multi-lock together. */
#ifndef LK_CORE_HOLD_HOLD_H
#define LK_CORE_HOLD_HOLD_H

#include "core/claim/claim.h"
#include "core/hold/listener.h"

struct lk_hold {
    atomic_uint references;
    uint16_t forks; /* the client's when it was made; in a child, the rest is not to be followed */
    bool undelivered : 1; /* no caller has it yet, so nobody is at work under it */
    bool muted : 1;
    bool in_doubt : 1; /* as last reported */
    bool guarding : 1; /* a guarded write is in flight */
    lk_lock_t *lock;
    uint64_t token;
    lk_time_t began_at;
    lk_claim_t *claim; /* NULL once it has ended, and for a multi-lock */

    char *loss;                        /* why, once it is lost */
    struct lk_listener *listener;      /* its own callbacks, or NULL */
    struct lk_attachment *attachments; /* the listeners that hear of it */
    lk_hold_t *members[];              /* of a multi-lock, in the order listed */
};

static inline size_t lk_hold_size(const lk_hold_t *hold)
{
    return hold->lock->group != NULL ? hold->lock->group->count : 1;
}

static inline lk_client_t *lk_hold_client(const lk_hold_t *hold)
{
    return lk_lock_client(hold->lock);
}

/* Whether it was made before a fork of which this process is the child. */
static inline bool lk_hold_is_inherited(const lk_hold_t *hold)
{
    return hold->forks != lk_hold_client(hold)->forks;
}

/* Under the mutex. */
lk_hold_t *lk_hold_new(lk_claim_t *claim, uint64_t token, lk_time_t now);

/* With its members still to be filled in, each with a reference. */
lk_hold_t *lk_hold_new_whole(lk_lock_t *lock, const lk_options_t *options);

lk_hold_t *lk_hold_ref(lk_hold_t *hold);

/* Never under a mutex. Accepts NULL. */
void lk_hold_unref(lk_hold_t *hold);

/* The rest are for a hold on one claim, under its client's mutex. */

/* Its claim, or NULL if that is gone or belongs to a parent process. */
lk_claim_t *lk_hold_claim(const lk_hold_t *hold);

/* As lk_hold_check(), setting the thread's error. */
lk_status_t lk_hold_state(const lk_hold_t *hold, lk_time_t now);

/* The caller is about to get `hold`, and with it its member number `index`. From now on its
 * listener hears of that member. */
void lk_hold_deliver(lk_hold_t *hold, size_t index);

void lk_hold_set_doubt(lk_hold_t *hold, bool in_doubt);

/* Wakes those who wait for something about a hold to change, so that they look again. */
void lk_holds_wake(lk_engine_t *engine);

void lk_hold_lose(lk_hold_t *hold, const char *why);

/* Ends the hold and releases or passes on its claim. `future` may be NULL. */
void lk_hold_end(lk_hold_t *hold, lk_future_t *future);

/* The hold is being given up, so whatever becomes of its claim is no loss. */
void lk_hold_mute(lk_hold_t *hold);

/* Ends the hold and leaves its claim in Redis. */
void lk_hold_abandon(lk_hold_t *hold);

#endif
