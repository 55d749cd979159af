#include "topology/acks.h"

#include <glib.h>

static unsigned acks_from(const lk_server_t *server, unsigned replicas)
{
    return server->elected ? replicas : lk_majority_acks(replicas);
}

void lk_acks_reset(lk_server_t *server, unsigned replicas)
{
    server->followed = server->seen.online > 0;
    server->given_up_at = 0;
    if (!server->fixed)
        server->node.acks = acks_from(server, MAX(replicas, server->seen.online));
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
    return lk_acks_raise(server, acks_from(server, lk_replicas_at(seen, server->given_up_at)));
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
    const unsigned awaited = server->followed ? roster->awaited : MIN(roster->awaited, counted);
    return lk_acks_lower(server, MAX(awaited + unlisted, lk_majority_acks(counted + unlisted)));
}
