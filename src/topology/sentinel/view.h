/* What one sentinel says about a service, and what several say together. No I/O. */
#ifndef LK_TOPOLOGY_SENTINEL_VIEW_H
#define LK_TOPOLOGY_SENTINEL_VIEW_H

#include "topology/acks.h"

#define LK_SENTINELS_MAX 64

/* The questions, in the order to ask them. The leader of a failover shows the new epoch beside the
 * old address in SENTINEL MASTER, so the address is asked for apart, and after the epoch. */
typedef enum lk_sentinel_question {
    LK_SENTINEL_MASTER,
    LK_SENTINEL_REPLICAS,
    LK_SENTINEL_ADDRESS,
    LK_SENTINEL_MYID,
    LK_SENTINEL_SENTINELS
} lk_sentinel_question_t;

typedef struct lk_sentinel_view {
    char id[LK_RUN_ID_SIZE];
    uint64_t epoch;
    lk_address_t primary;
    lk_address_t monitored; /* whose replicas these are; not `primary` late in a failover */
    lk_roster_t replicas;
    unsigned known_replicas; /* those with `replica-announced no` too */
    uint64_t silence_ms;     /* since `monitored` last answered it */
    uint64_t down_after_ms;
    bool lost; /* it cannot reach `monitored` */
    bool failing_over;
    unsigned sentinels;   /* how many it knows of, itself included */
    unsigned peers_heard; /* the others that it has heard from just now */
} lk_sentinel_view_t;

/* Adds the answer to a question. False if it is malformed. */
bool lk_sentinel_view_read(lk_sentinel_view_t *view, lk_sentinel_question_t question,
                           const redisReply *reply);

/* The address in one element of SENTINEL SENTINELS, and its id or "". False if it is down. */
bool lk_sentinel_peer_read(const redisReply *peer, lk_address_t *address, const char **id);

typedef struct lk_sentinel_poll {
    const lk_sentinel_view_t *views[LK_SENTINELS_MAX];
    unsigned count;
    unsigned electorate; /* start it at the least number of sentinels that there are */
} lk_sentinel_poll_t;

/* Adds a view, unless its sentinel has been heard under another address. */
void lk_sentinel_poll_add(lk_sentinel_poll_t *poll, const lk_sentinel_view_t *view);

/* The view with the highest epoch, and among equals the most backing. NULL if there is none. */
const lk_sentinel_view_t *lk_sentinel_poll_best(const lk_sentinel_poll_t *poll);

/* Whether a majority of all sentinels name this primary. */
bool lk_sentinel_poll_backs(const lk_sentinel_poll_t *poll, const lk_address_t *primary);

/* The most replicas that any sentinel which names this primary lists. */
unsigned lk_sentinel_poll_listed(const lk_sentinel_poll_t *poll, const lk_address_t *primary);

/* Whether this sentinel names another primary than the one of `epoch`, and is not merely behind,
 * or is about to. */
bool lk_sentinel_view_objects(const lk_sentinel_view_t *view, const lk_address_t *primary,
                              uint64_t epoch);

/* Whether the sentinels that name this primary and reach it make a majority, together with the
 * peers that they hear. If so, `roster` is the most that any of them knows of its replicas. */
bool lk_sentinel_poll_vouches(const lk_sentinel_poll_t *poll, const lk_address_t *primary,
                              lk_roster_t *roster);

#endif
