/* Where claims live: all that the core sees of Redis. A store runs under the loop's mutex, never
 * blocks, and calls back only from the loop, never from inside a function of this header. */
#ifndef LK_STORE_STORE_H
#define LK_STORE_STORE_H

#include "config/settings.h"
#include "store/op.h"

enum {
    LK_CAN_QUEUE = 1, /* waiters get places; without it they are refused and ask again */
    LK_CAN_WAKE = 2,  /* a watcher hears when it is worth asking again */
    LK_CAN_EVICT = 4, /* a watching holder hears of a forced unlock */
    LK_CAN_FENCE = 8, /* tickets make tokens */
    LK_CAN_TRANSFER = 16,
    LK_CAN_GUARD = 32,
    LK_CAN_LATCH = 64,
    LK_CAN_MIRROR = 128 /* every shard has every lock, so a minority of them may be missed */
};

typedef enum lk_notice_kind {
    LK_NOTICE_GRANTED = 1,
    LK_NOTICE_EVICTED = 2,
    LK_NOTICE_OPENED = 3 /* a latch; the ticket is its round, and there is no serial */
} lk_notice_kind_t;

/* News of one of this client's claims. It may be lost, late, or ahead of the claim's own answer. */
typedef struct lk_notice {
    lk_notice_kind_t kind;
    uint64_t serial;
    uint64_t ticket;
    uint64_t reaps;
} lk_notice_t;

/* A claim's interest in news. Starts zeroed. */
typedef struct lk_watcher {
    lk_list_t hook;
    struct lk_channel *channel; /* NULL while it is not watching */
} lk_watcher_t;

typedef struct lk_store_events {
    void (*notice)(void *owner, const lk_notice_t *notice);

    /* The watcher may have missed news, or the format has nothing more exact to say. The callee
     * may end this watch, and no other. */
    void (*prompt)(void *owner, lk_watcher_t *watcher);

    /* A claim that carries this client's id stands first in the list of the lock that `op` is on.
     */
    void (*seen)(void *owner, const lk_op_t *op, uint64_t serial, uint64_t ticket);

    void (*contact_replaced)(void *owner, const lk_contact_t *contact);

    /* A batch has left for a server so near that what is submitted now would wait for its reply;
     * or, with false, a reply has come. */
    void (*reply_due)(void *owner, bool due);

    /* A connection was lost, with the cause, or is back, with NULL. */
    void (*connection)(void *owner, const char *address, const lk_error_t *error);
} lk_store_events_t;

typedef struct lk_store lk_store_t;

typedef struct lk_store_class {
    /* Takes the operation over. */
    void (*submit)(lk_store_t *store, lk_op_t *op);

    /* Starts watching a lock. True if the watcher may have missed news since `known_at`; if that is
     * not clear yet, a prompt follows when it is. Only with LK_CAN_WAKE. */
    bool (*watch)(lk_store_t *store, lk_watcher_t *watcher, const lk_subject_t *subject,
                  lk_time_t known_at);
    void (*unwatch)(lk_store_t *store, lk_watcher_t *watcher);

    /* LK_UNSUPPORTED unless locks of this type can be kept here. */
    lk_status_t (*admits)(const lk_store_t *store, const lk_kind_t *kind, lk_error_t *error);

    /* Optional. Whether releases that nobody waits for are about to get through. */
    bool (*is_tidying)(const lk_store_t *store);

    /* Frees the operations that are left without completing them. Nobody may be watching. */
    void (*free)(lk_store_t *store);

    /* Where shard number `shard` is, or NULL if that is not known. */
    const lk_address_t *(*address)(lk_store_t *store, size_t shard);
} lk_store_class_t;

struct lk_store {
    const lk_store_class_t *methods;
    unsigned capabilities;
    unsigned token_shift;    /* a token is ticket << token_shift, plus the passes of the claim */
    uint64_t highest_ticket; /* every claim that is made from now on gets a greater one */
    const char *prefix;
    size_t prefix_length;

    /* Unless 0, others may cut the lease of a lock that can be shared down to this. */
    int64_t shared_lease_ms;
};

/* What a store is made from. All of it must outlive the store. */
typedef struct lk_store_setup {
    lk_loop_t *loop;
    const lk_settings_t *settings;
    struct lk_tls *tls;
    const lk_identity_t *identity;
    const lk_store_events_t *events;
    void *owner;
} lk_store_setup_t;

/* The store that the settings ask for. Does no I/O. NULL on failure. */
lk_store_t *lk_store_new(const lk_store_setup_t *setup, lk_error_t *error);

#endif
