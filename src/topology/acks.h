/* How many replicas must acknowledge a write to a server. No I/O.
 *
 * The primary's own word can only raise the number, because it loses its replicas just as it is
 * deposed. Lowering takes a second opinion. Each function that may change the number says whether
 * it did; none changes a fixed one.
 *
 * Sentinels and clusters elect a replica without asking which have a write, so there every replica
 * that is in step must acknowledge. Elsewhere, and at the least, it takes a majority. */
#ifndef LK_TOPOLOGY_ACKS_H
#define LK_TOPOLOGY_ACKS_H

#include "topology/replication.h"
#include "topology/route.h"

typedef struct lk_server {
    lk_node_t node;
    bool fixed;            /* by `replica_acks` */
    bool elected;          /* its successor will be chosen by sentinels or a cluster */
    bool followed;         /* a replica has been seen online since it became a primary */
    int64_t given_up_at;   /* a frozen replica stays online, so one counts only past this offset */
    lk_replication_t seen; /* at the last survey */
    char former_stream[LK_RUN_ID_SIZE]; /* as in `seen`, which a probe may overwrite */
} lk_server_t;

/* A primary's replicas, according to those who could promote one. */
typedef struct lk_roster {
    unsigned listed;
    unsigned standing; /* listed, and not given up */
    unsigned joined;   /* standing, and not a former primary that has yet to rejoin */
    unsigned awaited;  /* each of these must acknowledge, majority or not */
} lk_roster_t;

/* Starts afresh, for a new term as a primary. */
void lk_acks_reset(lk_server_t *server, unsigned replicas);

/* These move the number one way only. */
bool lk_acks_raise(lk_server_t *server, unsigned acks);
bool lk_acks_lower(lk_server_t *server, unsigned acks);

/* Takes the primary's own word. */
bool lk_acks_survey(lk_server_t *server, const lk_replication_t *seen);

/* Takes the word of others, who still name this primary and hear from it. */
bool lk_acks_vouch(lk_server_t *server, const lk_roster_t *roster);

#endif
