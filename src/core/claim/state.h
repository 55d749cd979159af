/* A claim's life: one function of (claim, event, now) that does no I/O and reads no clock. */
#ifndef LK_CORE_CLAIM_STATE_H
#define LK_CORE_CLAIM_STATE_H

#include "store/store.h"

#define LK_PLACE_LEASE_MS 3000

typedef enum __attribute__((packed)) lk_phase {
    LK_PHASE_ASKING,  /* it has no place yet */
    LK_PHASE_WAITING, /* it has a ticket, and no grant that can be used */
    LK_PHASE_HELD,
    LK_PHASE_LOST,
    LK_PHASE_UNDOING, /* given up while its acquire is in flight */
    LK_PHASE_LEAVING,
    LK_PHASE_GONE
} lk_phase_t;

/* To begin, zero it, set the terms, and step it with LK_LIFE_TICK. */
typedef struct lk_life {
    int64_t lease_ms; /* of each grant and renewal */
    int64_t limit_ms; /* of the whole hold, or 0 */
    int64_t asked_ms; /* the lease in the last request, which is all that its answer confirms */
    uint64_t ticket;  /* while asking, a floor for it; but exact when adopting */

    lk_time_t confirmed_at; /* when the last request that succeeded was sent */
    lk_time_t valid_until;  /* of the hold or the place */
    lk_time_t ends_at;      /* of a limited hold, or of the attempts to release */
    lk_time_t send_at;

    /* A grant message counts only if nothing has been reaped since the last acknowledged answer:
     * a deposed primary reaps holders that are alive and well at its successor. */
    uint32_t reaps;
    uint32_t promised_reaps;
    uint64_t promised_ticket; /* from a grant message that came ahead of the answer, or 0 */

    lk_phase_t phase;
    uint8_t failures;  /* in a row */
    uint8_t refusals;  /* in a row */
    bool adopting : 1; /* a term: the claim exists, under another id */
    bool latch : 1;    /* a term: there is nothing to hold, only something to wait for */
    bool in_flight : 1;
    bool prompted : 1;
    bool stored : 1; /* Redis may have it */
    bool exact : 1;  /* `ticket` is its own */
    bool watching : 1;
} lk_life_t;

typedef enum lk_life_event_kind {
    LK_LIFE_TICK,
    LK_LIFE_ANSWER,
    LK_LIFE_NOTICE,
    LK_LIFE_PROMPT,  /* ask Redis again, by `due` */
    LK_LIFE_RESTART, /* its contact was replaced */
    LK_LIFE_LOSE,
    LK_LIFE_LEAVE,
    LK_LIFE_FORGET /* ends it and leaves in Redis whatever is there */
} lk_life_event_kind_t;

typedef struct lk_life_event {
    lk_life_event_kind_t kind;
    unsigned capabilities; /* the store's */
    lk_time_t sure_until;  /* of the contact that the claim rests on */
    bool brief;            /* a hold on this name is likely to be brief */
    const lk_answer_t *answer;
    const lk_notice_t *notice;
    lk_time_t due;
} lk_life_event_t;

/* What the caller has to do after a step, in this order. */
enum {
    LK_DO_DROP_OP = 1, /* abandon the operation in flight */
    LK_DO_SEND = 2,    /* submit lk_life_request() */
    LK_DO_WATCH = 4,
    LK_DO_GRANT = 8,
    LK_DO_FAIL = 16, /* it will never be granted, for the reason in the answer */
    LK_DO_LOSE = 32
};

unsigned lk_life_step(lk_life_t *life, const lk_life_event_t *event, lk_time_t now);

/* When it next needs LK_LIFE_TICK. */
lk_time_t lk_life_wake_at(const lk_life_t *life, unsigned capabilities);

/* The operation to send now, without its subject, its claimant and its contact. */
lk_op_t lk_life_request(const lk_life_t *life, lk_time_t now);

/* Whether the last word from Redis was that somebody else is in the way. */
bool lk_life_is_blocked(const lk_life_t *life);

#endif
