#include "topology/sentinel_view.h"

#include "topology/endpoint.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* After a switch a sentinel knows nothing of any replica. It has heard from the live ones
     * within a few of its 100 ms ticks. */
    FIRST_CONTACT_MS = 300,

    /* It pings each server once a second, so two that fall silent together differ by less. */
    PING_SPREAD_MS = 1500
};

static const char *text_of(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_STRING ? reply->str : "";
}

/* The value in a flat list of names and values, or "". */
static const char *field(const redisReply *list, const char *name)
{
    for (size_t i = 0; list->type == REDIS_REPLY_ARRAY && i + 1 < list->elements; i += 2) {
        if (strcmp(text_of(list->element[i]), name) == 0)
            return text_of(list->element[i + 1]);
    }
    return "";
}

static uint64_t number(const redisReply *list, const char *name)
{
    return g_ascii_strtoull(field(list, name), NULL, 10);
}

static bool read_address(const redisReply *list, lk_address_t *out)
{
    return lk_endpoint_make(field(list, "ip"), field(list, "port"), out);
}

static bool is_down(const redisReply *instance)
{
    return lk_has_flag(field(instance, "flags"), "s_down");
}

/* After a switch it is `disconnected` only because it has not been dialled yet. */
static bool is_lost(const redisReply *primary)
{
    return is_down(primary) || (lk_has_flag(field(primary, "flags"), "disconnected") &&
                                field(primary, "runid")[0] != '\0');
}

/* A former primary, dead or alive, has not been seen to replicate since the switch. A replica that
 * has just been promoted differs: the sentinel remembers whom it followed. */
static bool has_yet_to_join(const redisReply *replica)
{
    return strcmp(field(replica, "master-port"), "0") == 0 &&
           (field(replica, "runid")[0] != '\0' ||
            number(replica, "role-reported-time") >= FIRST_CONTACT_MS);
}

/* One that fell silent together with the primary may be cut off with it, and still acknowledge. */
static bool is_in_step(const lk_sentinel_view_t *view, const redisReply *replica)
{
    return strcmp(field(replica, "master-link-status"), "ok") == 0 &&
           number(replica, "last-ok-ping-reply") <= view->silence_ms + PING_SPREAD_MS;
}

/* The lowest is promoted, however far behind it is. Priority 0 never is. */
static uint64_t rank(const redisReply *replica)
{
    const uint64_t priority = number(replica, "slave-priority");
    return priority != 0 ? priority : UINT64_MAX;
}

static bool outranks(const redisReply *replica, uint64_t other_rank)
{
    return !is_down(replica) && strcmp(field(replica, "master-port"), "0") != 0 &&
           rank(replica) < other_rank;
}

static lk_roster_t read_roster(const lk_sentinel_view_t *view, const redisReply *replicas)
{
    const unsigned shown = (unsigned)MIN(replicas->elements, LK_REPLICAS_MAX);
    uint64_t best_in_step = UINT64_MAX;
    for (unsigned i = 0; i < shown; i++) {
        if (is_in_step(view, replicas->element[i]))
            best_in_step = MIN(best_in_step, rank(replicas->element[i]));
    }
    /* One that is not announced can be promoted all the same, and nothing says that it is down. */
    const unsigned hidden = MAX(view->known_replicas, shown) - shown;
    lk_roster_t roster = {.listed = shown + hidden, .standing = hidden, .joined = hidden};
    for (unsigned i = 0; i < shown; i++) {
        const redisReply *replica = replicas->element[i];
        roster.standing += !is_down(replica);
        roster.joined += !is_down(replica) && !has_yet_to_join(replica);
        roster.awaited += is_in_step(view, replica) || outranks(replica, best_in_step);
    }
    return roster;
}

bool lk_sentinel_view_read(lk_sentinel_view_t *view, lk_sentinel_question_t question,
                           const redisReply *reply)
{
    if (question == LK_SENTINEL_MYID)
        return g_strlcpy(view->id, text_of(reply), sizeof view->id) > 0;
    if (reply->type != REDIS_REPLY_ARRAY)
        return false;
    if (question == LK_SENTINEL_MASTER) {
        const uint64_t others = number(reply, "num-other-sentinels");
        const uint64_t replicas = number(reply, "num-slaves");
        view->known_replicas = (unsigned)MIN(replicas, LK_REPLICAS_MAX);
        view->silence_ms = number(reply, "last-ok-ping-reply");
        view->lost = is_lost(reply);
        view->epoch = number(reply, "config-epoch");
        view->failing_over = lk_has_flag(field(reply, "flags"), "failover_in_progress");
        view->sentinels = (unsigned)MIN(others, LK_SENTINELS_MAX) + 1;
        return read_address(reply, &view->monitored);
    }
    if (question == LK_SENTINEL_REPLICAS) {
        view->replicas = read_roster(view, reply);
        return true;
    }
    return reply->elements == 2 &&
           lk_endpoint_make(text_of(reply->element[0]), text_of(reply->element[1]), &view->primary);
}

bool lk_sentinel_peer_read(const redisReply *peer, lk_address_t *address, const char **id)
{
    *id = field(peer, "runid");
    return !is_down(peer) && read_address(peer, address);
}

void lk_sentinel_poll_add(lk_sentinel_poll_t *poll, const lk_sentinel_view_t *view)
{
    for (unsigned i = 0; i < poll->count; i++) {
        if (strcmp(poll->views[i]->id, view->id) == 0)
            return;
    }
    poll->views[poll->count++] = view;
    poll->electorate = MAX(poll->electorate, MAX(view->sentinels, poll->count));
}

static unsigned backers(const lk_sentinel_poll_t *poll, const lk_address_t *primary)
{
    unsigned count = 0;
    for (unsigned i = 0; i < poll->count; i++)
        count += lk_address_equal(&poll->views[i]->primary, primary);
    return count;
}

const lk_sentinel_view_t *lk_sentinel_poll_best(const lk_sentinel_poll_t *poll)
{
    const lk_sentinel_view_t *best = NULL;
    for (unsigned i = 0; i < poll->count; i++) {
        const lk_sentinel_view_t *view = poll->views[i];
        if (best == NULL || view->epoch > best->epoch ||
            (view->epoch == best->epoch &&
             backers(poll, &view->primary) > backers(poll, &best->primary)))
            best = view;
    }
    return best;
}

bool lk_sentinel_poll_backs(const lk_sentinel_poll_t *poll, const lk_address_t *primary)
{
    return backers(poll, primary) > poll->electorate / 2;
}

unsigned lk_sentinel_poll_listed(const lk_sentinel_poll_t *poll, const lk_address_t *primary)
{
    unsigned most = 0;
    for (unsigned i = 0; i < poll->count; i++) {
        if (lk_address_equal(&poll->views[i]->primary, primary))
            most = MAX(most, poll->views[i]->replicas.listed);
    }
    return most;
}

static int ascending(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

/* The least number that a majority do not exceed. */
static unsigned conceded(unsigned *counts, unsigned voters, unsigned electorate)
{
    qsort(counts, voters, sizeof *counts, ascending);
    return counts[electorate / 2];
}

bool lk_sentinel_poll_apply(const lk_sentinel_poll_t *poll, lk_server_t *primary)
{
    const lk_address_t *address = &primary->node.address;
    unsigned standing[LK_SENTINELS_MAX];
    unsigned joined[LK_SENTINELS_MAX];
    unsigned awaited[LK_SENTINELS_MAX];
    unsigned voters = 0;
    for (unsigned i = 0; i < poll->count; i++) {
        const lk_sentinel_view_t *view = poll->views[i];
        if (!lk_address_equal(&view->primary, address) ||
            !lk_address_equal(&view->monitored, address))
            continue;
        /* It may promote any of them, in step or not. */
        if (view->failing_over && view->replicas.standing > 0)
            return lk_acks_raise(primary, view->replicas.standing);
        if (view->lost)
            continue;
        awaited[voters] = view->replicas.awaited;
        standing[voters] = view->replicas.standing;
        joined[voters++] = view->replicas.joined;
    }
    if (voters <= poll->electorate / 2)
        return false;
    const lk_roster_t roster = {.listed = lk_sentinel_poll_listed(poll, address),
                                .standing = conceded(standing, voters, poll->electorate),
                                .joined = conceded(joined, voters, poll->electorate),
                                .awaited = conceded(awaited, voters, poll->electorate)};
    return lk_acks_vouch(primary, &roster);
}
