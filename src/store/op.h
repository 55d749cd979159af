/* One request to a store, and its answer. Every format answers in the same shape. */
#ifndef LK_STORE_OP_H
#define LK_STORE_OP_H

#include "os/loop.h"
#include "store/subject.h"

/* The numbers are shared with the Lua, where each handler says how it reads an operation. */
typedef enum lk_op_kind {
    LK_OP_DISCOVER = 0, /* no I/O once the topology is known; `number` is the count of shards */
    LK_OP_HELLO = 1,    /* checks a shard; `wait_ms` is what is left of its restart grace */
    LK_OP_ACQUIRE = 2,
    LK_OP_RENEW = 3, /* with a narrower mode, also the downgrade */
    LK_OP_RELEASE = 4,
    LK_OP_INSPECT = 5,
    LK_OP_FORCE = 6,
    LK_OP_SWEEP = 7,
    LK_OP_SCAN = 8,
    LK_OP_INFO = 9,
    LK_OP_TRANSFER = 10,
    LK_OP_GUARD = 11,
    LK_OP_ARM = 12,
    LK_OP_COUNT = 13,
    LK_OP_AWAIT = 14,
    LK_OP_SEAL = 15 /* from the quorum store to its members only */
} lk_op_kind_t;

enum {
    LK_OP_TRY = 1,       /* an acquire that must not queue */
    LK_OP_RESENT = 2,    /* an earlier attempt may have run */
    LK_OP_HOLDING = 4,   /* a renewal: the client runs under the claim. Else: `ticket` is exact */
    LK_OP_PATIENT = 8,   /* does not time out behind other work while the server keeps answering */
    LK_OP_ROUTINE = 16,  /* nobody is waiting for it, so other operations go first */
    LK_OP_IN_DOUBT = 32, /* set as it is sent, from `doubt_at` */
    LK_OP_BRIEF = 64     /* a release of a claim that was confirmed a moment ago */
};

/* Evidence that one server has not restarted: it lasts as long as one life of that server. A store
 * keeps it fresh for as long as anyone else holds a reference. */
typedef struct lk_contact {
    size_t references;
    lk_time_t sure_until; /* holds that rest on it are in doubt from then on */
    uint64_t stamp;
    bool reachable;
    bool replaced; /* the server restarted or was deposed: what rests on it must be renewed */
} lk_contact_t;

lk_contact_t *lk_contact_ref(lk_contact_t *contact);
void lk_contact_unref(lk_contact_t *contact); /* accepts NULL */

typedef enum lk_outcome {
    LK_DONE = 0,    /* for a claim: granted */
    LK_QUEUED = 1,  /* the claim has a place */
    LK_BUSY = 2,    /* refused; nothing was stored */
    LK_MISSING = 3, /* no such live claim */
    LK_FAILED
} lk_outcome_t;

/* The ticket of an answer that fails with LK_DEADLOCK. */
typedef enum lk_deadlock {
    LK_DEADLOCK_DIRECT = 1,
    LK_DEADLOCK_THROUGH_WAITERS = 2
} lk_deadlock_t;

typedef struct lk_answer {
    lk_outcome_t outcome;
    bool uncertain; /* some attempt may have run without its answer being this one */
    uint64_t ticket;
    int64_t wait_ms;   /* after which what is in the way may have run out */
    uint64_t number;   /* for a place, the count of reaps that a grant message has to match */
    lk_time_t sent_at; /* of the attempt that was answered */
    lk_contact_t *contact;
    const char *text;
    size_t text_length;
    const lk_error_t *error; /* if it failed */
} lk_answer_t;

typedef enum __attribute__((packed)) lk_stage {
    LK_STAGE_UNROUTED,
    LK_STAGE_QUEUED,
    LK_STAGE_SENT,
    LK_STAGE_UNACKNOWLEDGED,
    LK_STAGE_PAUSED
} lk_stage_t;

typedef struct lk_op {
    lk_op_kind_t kind;
    unsigned flags;
    uint64_t ticket;
    int64_t lease_ms;
    int64_t place_ms;
    uint64_t stamp;     /* of the contact that the claim rests on, or 0 */
    lk_time_t doubt_at; /* when the hold falls into doubt, or 0 */
    size_t shard;       /* for an operation with no key */
    lk_time_t deadline; /* 0: `timeout_ms` after submission */

    /* Once, from the loop, by the deadline. The answer is valid during the call,
     * and the store frees the operation. Clearing it abandons the operation: it is then sent no
     * more, but for a release. */
    void (*done)(struct lk_op *op, const lk_answer_t *answer);
    void *owner;

    /* Set by lk_op_new(). `data` is the key, the body and the extra, back to back. */
    const lk_kind_t *type;
    uint32_t key_length;
    uint32_t body_length;
    uint32_t extra_length;

    /* The store's. */
    lk_list_t hook;
    lk_timer_t timer;
    struct lk_store *store;
    struct lk_lane *lane;
    struct lk_node *pinned_to;
    struct lk_node *asked_to;
    lk_answer_t *held_answer;
    lk_error_t *trouble;
    lk_time_t released_at;
    lk_stage_t stage;
    uint8_t attempts;
    bool alone;
    bool finished;

    char data[];
} lk_op_t;

/* `subject` may be NULL for an operation with no key, and `claimant` for one with no claim. The
 * body describes the claim in full, or is its id alone for the kinds that need no more. Nothing
 * passed here is referred to afterwards but the subject's kind. */
lk_op_t *lk_op_new(const struct lk_store *store, lk_op_kind_t kind, const lk_subject_t *subject,
                   const lk_claimant_t *claimant, const void *extra, size_t extra_length);

/* A key that a lock could have, by which LK_OP_HELLO and LK_OP_INFO check rights. Empty with no
 * prefix, since the rights may then cover only some names. Free it with g_free(). */
char *lk_sample_key(const char *prefix);

/* For an operation that is not with a store. */
void lk_op_free(lk_op_t *op);

static inline const char *lk_op_body(const lk_op_t *op)
{
    return op->data + op->key_length;
}

static inline const char *lk_op_extra(const lk_op_t *op)
{
    return lk_op_body(op) + op->body_length;
}

#endif
