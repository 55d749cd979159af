#include "topology/sentinel/view.h"

#include "topology/endpoint.h"

#include <glib.h>
#include <string.h>

enum {
    /* A sentinel pings each of its peers this often, or every `down-after` if that is less, and
     * may be late by a few of its 100 ms ticks. */
    PING_PERIOD_MS = 1000,
    PING_DELAY_MS = 300,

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

/* A former primary is listed as a replica before it has ever been seen to follow anyone. */
static lk_roster_t read_entry(const lk_sentinel_view_t *view, const redisReply *replica)
{
    const bool standing = !is_down(replica) && strcmp(field(replica, "master-port"), "0") != 0;
    const bool heard =
        standing && !lk_has_flag(field(replica, "flags"), "disconnected") &&
        number(replica, "last-ok-ping-reply") <= view->silence_ms + CANDIDATE_SILENCE_MS &&
        number(replica, "slave-priority") != 0;
    return (lk_roster_t){1, standing, heard};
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
    lk_roster_t servers[LK_REPLICAS_MAX] = {0};
    for (unsigned i = 0; i < shown; i++) {
        const lk_roster_t entry = read_entry(view, replicas->element[i]);
        lk_roster_merge(&servers[first_entry_of(replicas, i)], &entry);
    }
    /* One that is not announced can be promoted all the same, and nothing says that it is down. */
    const unsigned hidden = MAX(view->known_replicas, shown) - shown;
    lk_roster_t roster = {hidden, hidden, hidden};
    for (unsigned i = 0; i < shown; i++) {
        roster.listed += servers[i].listed;
        roster.standing += servers[i].standing;
        roster.heard += servers[i].heard;
    }
    return roster;
}

static unsigned count_peers_heard(const lk_sentinel_view_t *view, const redisReply *peers)
{
    const uint64_t within_ms = MIN(view->down_after_ms, PING_PERIOD_MS) + PING_DELAY_MS;
    unsigned count = 0;
    for (size_t i = 0; peers->type == REDIS_REPLY_ARRAY && i < peers->elements; i++) {
        const redisReply *peer = peers->element[i];
        count += strcmp(field(peer, "flags"), "sentinel") == 0 &&
                 number(peer, "last-ok-ping-reply") <= within_ms;
    }
    return MIN(count, view->sentinels - 1);
}

bool lk_sentinel_view_read(lk_sentinel_view_t *view, lk_sentinel_question_t question,
                           const redisReply *reply)
{
    if (question == LK_SENTINEL_MYID)
        return g_strlcpy(view->id, text_of(reply), sizeof view->id) > 0;
    if (question == LK_SENTINEL_SENTINELS) {
        view->peers_heard = count_peers_heard(view, reply);
        return true;
    }
    if (reply->type != REDIS_REPLY_ARRAY)
        return false;
    if (question == LK_SENTINEL_MASTER) {
        const uint64_t others = number(reply, "num-other-sentinels");
        const uint64_t replicas = number(reply, "num-slaves");
        view->known_replicas = (unsigned)MIN(replicas, LK_REPLICAS_MAX);
        view->silence_ms = number(reply, "last-ok-ping-reply");
        view->down_after_ms = number(reply, "down-after-milliseconds");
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

/* The leader of a failover names the new primary while it still monitors the old one, for as long
 * as the other replicas take to follow. */
static bool has_just_promoted(const lk_sentinel_view_t *view)
{
    return !lk_address_equal(&view->primary, &view->monitored);
}

bool lk_sentinel_view_objects(const lk_sentinel_view_t *view, const lk_address_t *primary,
                              uint64_t epoch)
{
    if (lk_address_equal(&view->primary, primary))
        return view->failing_over && !has_just_promoted(view);
    return view->epoch >= epoch || view->failing_over;
}

/* A client may be unable to reach the peers by the names that they announce. But a peer in touch
 * with a sentinel that it can reach would tell that one of a failover, and a sentinel that is cut
 * off together with the primary stops hearing its peers before they can elect anyone. */
bool lk_sentinel_poll_vouches(const lk_sentinel_poll_t *poll, const lk_address_t *primary,
                              lk_roster_t *roster)
{
    unsigned backing = 0;
    unsigned in_touch = 0;
    *roster = (lk_roster_t){0};
    for (unsigned i = 0; i < poll->count; i++) {
        const lk_sentinel_view_t *view = poll->views[i];
        const bool promoted = has_just_promoted(view);
        if (!lk_address_equal(&view->primary, primary) || (view->lost && !promoted))
            continue;
        lk_roster_t replicas = view->replicas;
        replicas.standing -= promoted && replicas.standing > 0; /* it lists the primary itself */
        replicas.heard -= promoted && replicas.heard > 0;
        lk_roster_merge(roster, &replicas);
        backing++;
        in_touch = MAX(in_touch, 1 + view->peers_heard);
    }
    const unsigned majority = poll->electorate / 2 + 1;
    return backing >= majority || in_touch >= majority + (poll->count - backing);
}
