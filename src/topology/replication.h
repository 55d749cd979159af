/* What a server's INFO says of its role and its replicas. No I/O. */
#ifndef LK_TOPOLOGY_REPLICATION_H
#define LK_TOPOLOGY_REPLICATION_H

#include <stdbool.h>
#include <stdint.h>

#define LK_REPLICAS_MAX 64 /* any more are not counted */
#define LK_RUN_ID_SIZE 41

typedef struct lk_replication {
    char run_id[LK_RUN_ID_SIZE];
    char former_stream[LK_RUN_ID_SIZE]; /* `master_replid2`, which every promotion changes */
    bool replica;
    bool clustered;
    bool sentinel;
    bool deserted;  /* it has no replica now, but has fed one since it started and not long ago */
    int64_t offset; /* of its own stream */
    unsigned syncing;
    unsigned online; /* frozen ones too */
    unsigned quiet;  /* online ones that used to acknowledge, and have not for some seconds */
    int64_t acknowledged[LK_REPLICAS_MAX];
    int64_t syncs; /* how often a replica has joined it */
} lk_replication_t;

void lk_replication_parse(const char *info, lk_replication_t *out);

/* How many online replicas have acknowledged the stream up to `offset`. */
unsigned lk_replicas_at(const lk_replication_t *replication, int64_t offset);

/* How many online replicas have ever acknowledged anything. One that is still loading has not. */
static inline unsigned lk_replicas_filled(const lk_replication_t *replication)
{
    return lk_replicas_at(replication, 1);
}

/* How many of `replicas` make a majority together with their primary. */
static inline unsigned lk_majority_acks(unsigned replicas)
{
    return (replicas + 1) / 2;
}

#endif
