#include "topology/sentinel/view.h"

#include "topology/endpoint.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* After a switch a sentinel knows nothing of any replica. It has heard from the live ones
     * within a few of its 100 ms ticks. */
    FIRST_CONTACT_MS = 300,

    /* It pings each server once a second, so two that fall silent together differ by less. */
    PING_SPREAD_MS = 1500,

    /* It promotes no replica that has been silent for longer, whatever `down-after` is. */
    CANDIDATE_SILENCE_MS = 5000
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
static bool is_heard(const lk_sentinel_view_t *view, const redisReply *replica, uint64_t within_ms)
{
    return number(replica, "last-ok-ping-reply") <= view->silence_ms + within_ms;
}

/* A name may stand for any address, so it proves nothing. A replica that has just been promoted
 * still shows the primary that it left. */
static bool follows_another(const lk_sentinel_view_t *view, const redisReply *replica)
{
    lk_address_t followed;
    if (!lk_endpoint_make(field(replica, "master-host"), field(replica, "master-port"), &followed))
        return false;
    return followed.port != view->monitored.port ||
           (g_hostname_is_ip_address(followed.host) &&
            g_hostname_is_ip_address(view->monitored.host) &&
            g_ascii_strcasecmp(followed.host, view->monitored.host) != 0);
}

static bool is_in_step(const lk_sentinel_view_t *view, const redisReply *replica)
{
    return strcmp(field(replica, "master-link-status"), "ok") == 0 &&
           is_heard(view, replica, PING_SPREAD_MS) && !follows_another(view, replica);
}

/* The lowest priority is promoted, however far behind it is, and among equals the highest offset.
 * Priority 0 never is. */
typedef struct rank {
    uint64_t priority;
    uint64_t offset;
} rank_t;

static const rank_t unranked = {UINT64_MAX, UINT64_MAX};

static rank_t rank_of(const redisReply *replica)
{
    const rank_t rank = {number(replica, "slave-priority"), number(replica, "slave-repl-offset")};
    return rank.priority != 0 ? rank : unranked;
}

static bool precedes(rank_t rank, rank_t other)
{
    return rank.priority != other.priority ? rank.priority < other.priority
                                           : rank.offset > other.offset;
}

/* Whether one that is out of step would be promoted before the best of those in step. Its offset
 * can stay ahead of theirs only in another primary's stream, which a sentinel does not notice. */
static bool outranks(const lk_sentinel_view_t *view, const redisReply *replica, rank_t best)
{
    rank_t rank = rank_of(replica);
    if (!follows_another(view, replica))
        rank.offset = 0;
    return !is_down(replica) && is_heard(view, replica, CANDIDATE_SILENCE_MS) &&
           strcmp(field(replica, "master-port"), "0") != 0 && precedes(rank, best);
}

/* The roster of one entry. One that has left for another primary is not even listed, so that if it
 * has only reached this one by another address, the primary's own word makes it count. */
static lk_roster_t read_entry(const lk_sentinel_view_t *view, const redisReply *replica,
                              rank_t best)
{
    const bool awaited = is_in_step(view, replica) || outranks(view, replica, best);
    if (!awaited && !view->failing_over && follows_another(view, replica) &&
        is_heard(view, replica, PING_SPREAD_MS))
        return (lk_roster_t){0};
    return (lk_roster_t){.listed = 1,
                         .standing = !is_down(replica),
                         .joined = !is_down(replica) && !has_yet_to_join(replica),
                         .awaited = awaited};
}

/* A sentinel keeps every address that a replica has had. */
static unsigned first_entry_of(const redisReply *replicas, unsigned index)
{
    const char *id = field(replicas->element[index], "runid");
    for (unsigned i = 0; i < index && id[0] != '\0'; i++) {
        if (strcmp(field(replicas->element[i], "runid"), id) == 0)
            return i;
    }
    return index;
}

static lk_roster_t read_roster(const lk_sentinel_view_t *view, const redisReply *replicas)
{
    const unsigned shown = (unsigned)MIN(replicas->elements, LK_REPLICAS_MAX);
    rank_t best = unranked;
    for (unsigned i = 0; i < shown; i++) {
        const redisReply *replica = replicas->element[i];
        if (is_in_step(view, replica) && precedes(rank_of(replica), best))
            best = rank_of(replica);
    }
    lk_roster_t servers[LK_REPLICAS_MAX] = {0};
    for (unsigned i = 0; i < shown; i++) {
        const lk_roster_t entry = read_entry(view, replicas->element[i], best);
        lk_roster_t *server = &servers[first_entry_of(replicas, i)];
        server->listed |= entry.listed;
        server->standing |= entry.standing;
        server->joined |= entry.joined;
        server->awaited |= entry.awaited;
    }
    /* One that is not announced can be promoted all the same, and nothing says that it is down. */
    const unsigned hidden = MAX(view->known_replicas, shown) - shown;
    lk_roster_t roster = {hidden, hidden, hidden, hidden};
    for (unsigned i = 0; i < shown; i++) {
        roster.listed += servers[i].listed;
        roster.standing += servers[i].standing;
        roster.joined += servers[i].joined;
        roster.awaited += servers[i].awaited;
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
