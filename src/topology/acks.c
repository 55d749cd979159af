#include "topology/acks.h"

#include <glib.h>

/* Only an election needs each of the `awaited`. */
static unsigned acks_from(const lk_server_t *server, unsigned counted, unsigned awaited)
{
    return MAX(lk_majority_acks(counted), server->elected ? awaited : 0);
}

void lk_acks_reset(lk_server_t *server, unsigned replicas)
{
    server->followed = server->seen.online > 0;
    server->given_up_at = 0;
    if (!server->fixed)
        server->node.acks = acks_from(server, MAX(replicas, server->seen.online),
                                      MAX(replicas, lk_replicas_filled(&server->seen)));
}

bool lk_acks_raise(lk_server_t *server, unsigned acks)
{
    if (server->fixed || acks <= server->node.acks)
        return false;
    server->node.acks = acks;
    return true;
}

bool lk_acks_lower(lk_server_t *server, unsigned acks)
{
    if (server->fixed || acks >= server->node.acks)
        return false;
    server->node.acks = acks;
    server->given_up_at = server->seen.offset;
    return true;
}

bool lk_acks_survey(lk_server_t *server, const lk_replication_t *seen)
{
    if (seen->offset < server->given_up_at)
        server->given_up_at = 0; /* another stream */
    server->seen = *seen;
    server->followed = server->followed || seen->online > 0;
    const unsigned counted = lk_replicas_at(seen, server->given_up_at);
    const unsigned awaited = MIN(counted, lk_replicas_filled(seen));
    server->node.expects_replica = !server->fixed && awaited < seen->online;
    return lk_acks_raise(server, acks_from(server, counted, awaited));
}

static unsigned excess(unsigned count, unsigned over)
{
    return count > over ? count - over : 0;
}

bool lk_acks_vouch(lk_server_t *server, const lk_roster_t *roster)
{
    /* A new primary does not wait for replicas that have never had its data. */
    const unsigned counted =
        server->followed ? roster->standing
                         : MIN(roster->joined, excess(roster->standing, server->seen.syncing));
    const unsigned unlisted = excess(server->seen.online, roster->listed);
    const unsigned awaited = (server->followed ? roster->awaited : MIN(roster->awaited, counted)) +
                             excess(lk_replicas_filled(&server->seen), roster->listed);
    return lk_acks_lower(server, MAX(awaited, lk_majority_acks(counted + unlisted)));
}
