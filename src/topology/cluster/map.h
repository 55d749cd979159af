/* One node's picture of its cluster. No I/O. */
#ifndef LK_TOPOLOGY_CLUSTER_MAP_H
#define LK_TOPOLOGY_CLUSTER_MAP_H

#include "topology/acks.h"
#include "topology/cluster/slot.h"

#include <glib.h>

#define LK_MEMBERS_MAX 4096
#define LK_NO_MEMBER UINT16_MAX

/* Which of a node's names its cluster wants clients to use. */
typedef enum lk_naming {
    LK_NAMING_IP,
    LK_NAMING_HOSTNAME,
    LK_NAMING_SAME_HOST /* that of the node which was asked */
} lk_naming_t;

typedef struct lk_member {
    lk_address_t address;
    bool primary;
    bool failed; /* by the verdict of a majority */
    bool silent; /* it owes the speaker an answer, or has no link to it */
    bool has_slots;
    lk_roster_t replicas;
} lk_member_t;

typedef struct lk_cluster_map {
    uint64_t epoch;  /* the highest; every failover raises it */
    bool unsettled;  /* a primary is silent but not yet failed, so the speaker may be cut off */
    GArray *members; /* lk_member_t: the nodes that have an address */
    uint16_t owner[LK_SLOT_COUNT]; /* an index into `members`, or LK_NO_MEMBER */
} lk_cluster_map_t;

/* CLUSTER NODES says everything else at one instant, but only CLUSTER SLOTS shows this. */
lk_naming_t lk_cluster_naming(const redisReply *slots);

/* Reads the CLUSTER NODES of `speaker`. NULL if it is malformed. */
lk_cluster_map_t *lk_cluster_map_parse(const char *nodes, lk_naming_t naming,
                                       const lk_address_t *speaker);
void lk_cluster_map_free(lk_cluster_map_t *map);

/* Lowers the `acks` of a member's server as the map warrants, and says whether they changed. */
bool lk_cluster_map_vouch(const lk_cluster_map_t *map, const lk_member_t *member,
                          lk_server_t *server);

#endif
