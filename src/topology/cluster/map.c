#include "topology/cluster/map.h"

#include "topology/endpoint.h"

#include <string.h>

/* The columns of a line of CLUSTER NODES. */
enum {
    ID,
    ENDPOINT,
    FLAGS,
    PRIMARY_ID,
    PING,
    PONG,
    EPOCH,
    LINK,
    SLOTS,
    COLUMNS
};

/* How long after an unanswered ping to a replica the primaries must still have been heard, to show
 * that the silence is its own and no partition. A time that came by gossip may be 500 ms ahead. */
enum {
    PING_SPREAD_MS = 1500
};

typedef struct replica {
    char *primary_id;
    bool failed;
    bool linked;
    uint64_t pinged_at; /* 0 if it owes no answer */
} replica_t;

typedef struct reader {
    lk_cluster_map_t *map;
    lk_naming_t naming;
    const lk_address_t *speaker;
    GHashTable *rosters; /* lk_roster_t by the primary's id */
    GPtrArray *ids;      /* of the members */
    GArray *replicas;    /* replica_t */
    unsigned slots_left; /* bounds the work that overlapping ranges could make */

    /* By the speaker's clock. */
    uint64_t anyone_heard_at;
    uint64_t primaries_heard_at; /* the earliest, of the others that have slots and stand */
} reader_t;

static const redisReply *element(const redisReply *reply, size_t index)
{
    return reply != NULL && reply->type == REDIS_REPLY_ARRAY && index < reply->elements
               ? reply->element[index]
               : NULL;
}

lk_naming_t lk_cluster_naming(const redisReply *slots)
{
    for (size_t i = 0; element(slots, i) != NULL; i++) {
        const redisReply *host = element(element(element(slots, i), 2), 0);
        if (host != NULL && host->type == REDIS_REPLY_NIL)
            return LK_NAMING_SAME_HOST;
        if (host != NULL && host->type == REDIS_REPLY_STRING && host->str[0] != '\0' &&
            !g_hostname_is_ip_address(host->str))
            return LK_NAMING_HOSTNAME;
    }
    return LK_NAMING_IP;
}

/* "ip:port@bus[,hostname[,more]]" */
static bool read_endpoint(const reader_t *reader, char *text, lk_address_t *out)
{
    char *endpoint = strsep(&text, ",");
    const char *hostname = strsep(&text, ",");
    endpoint[strcspn(endpoint, "@")] = '\0';
    const char *colon = strrchr(endpoint, ':');
    if (colon == NULL)
        return false;
    if (reader->naming == LK_NAMING_HOSTNAME && hostname != NULL &&
        lk_endpoint_make(hostname, colon + 1, out))
        return true;
    return lk_endpoint_parse(reader->naming == LK_NAMING_SAME_HOST ? colon : endpoint,
                             reader->speaker, out);
}

/* "0-99 105 [106->-id]", where brackets show a migration that has not changed the owner yet. */
static bool read_slots(reader_t *reader, char *text, lk_member_t *member)
{
    for (const char *range = strsep(&text, " "); range != NULL; range = strsep(&text, " ")) {
        uint64_t first = 0;
        if (*range == '[' || *range == '\0')
            continue;
        if (!lk_take_number(&range, LK_SLOT_COUNT - 1, &first))
            return false;
        uint64_t last = first;
        if (*range == '-') {
            range++;
            if (!lk_take_number(&range, LK_SLOT_COUNT - 1, &last))
                return false;
        }
        if (*range != '\0' || last < first || last - first >= reader->slots_left)
            return false;
        reader->slots_left -= (unsigned)(last - first + 1);
        for (uint64_t slot = first; slot <= last; slot++)
            reader->map->owner[slot] = (uint16_t)reader->map->members->len;
        member->has_slots = true;
    }
    return true;
}

static void count_replica(reader_t *reader, const replica_t *replica)
{
    lk_roster_t *roster = g_hash_table_lookup(reader->rosters, replica->primary_id);
    if (roster == NULL) {
        roster = g_new0(lk_roster_t, 1);
        g_hash_table_insert(reader->rosters, replica->primary_id, roster);
    }
    const uint64_t heard_at = MIN(reader->anyone_heard_at, reader->primaries_heard_at);
    const bool overdue = replica->pinged_at != 0 && heard_at > replica->pinged_at + PING_SPREAD_MS;
    roster->listed++;
    roster->standing += !replica->failed;
    roster->joined += !replica->failed;
    roster->awaited += !replica->failed && replica->linked && !overdue;
}

static bool read_line(reader_t *reader, char *line)
{
    char *columns[COLUMNS];
    for (size_t i = 0; i < SLOTS; i++) {
        columns[i] = strsep(&line, " ");
        if (columns[i] == NULL)
            return false;
    }
    columns[SLOTS] = line;

    const char *epoch_text = columns[EPOCH];
    uint64_t epoch = 0;
    if (!lk_take_number(&epoch_text, UINT64_MAX, &epoch))
        return false;
    reader->map->epoch = MAX(reader->map->epoch, epoch);

    const bool linked = strcmp(columns[LINK], "connected") == 0;
    const uint64_t pinged_at = g_ascii_strtoull(columns[PING], NULL, 10);
    const uint64_t heard_at = g_ascii_strtoull(columns[PONG], NULL, 10);
    reader->anyone_heard_at = MAX(reader->anyone_heard_at, heard_at);
    lk_member_t member = {.primary = lk_has_flag(columns[FLAGS], "master"),
                          .failed = lk_has_flag(columns[FLAGS], "fail"),
                          .silent = !linked || pinged_at != 0};
    if (lk_has_flag(columns[FLAGS], "slave")) {
        const replica_t replica = {columns[PRIMARY_ID], member.failed, linked, pinged_at};
        g_array_append_val(reader->replicas, replica);
    }
    if (lk_has_flag(columns[FLAGS], "noaddr") || lk_has_flag(columns[FLAGS], "handshake") ||
        !read_endpoint(reader, columns[ENDPOINT], &member.address))
        return true;
    if (member.primary && !read_slots(reader, columns[SLOTS], &member))
        return false;
    reader->map->unsettled |= member.has_slots && member.silent && !member.failed;
    if (member.has_slots && !member.failed && !lk_has_flag(columns[FLAGS], "myself"))
        reader->primaries_heard_at = MIN(reader->primaries_heard_at, heard_at);
    g_array_append_val(reader->map->members, member);
    g_ptr_array_add(reader->ids, columns[ID]);
    return true;
}

static bool read_lines(reader_t *reader, char *text)
{
    size_t count = 0;
    for (char *line = strsep(&text, "\n"); line != NULL; line = strsep(&text, "\n")) {
        if (*g_strchomp(line) != '\0' && (++count > LK_MEMBERS_MAX || !read_line(reader, line)))
            return false;
    }
    for (guint i = 0; i < reader->replicas->len; i++)
        count_replica(reader, &g_array_index(reader->replicas, replica_t, i));
    for (guint i = 0; i < reader->ids->len; i++) {
        const lk_roster_t *roster = g_hash_table_lookup(reader->rosters, reader->ids->pdata[i]);
        if (roster != NULL)
            g_array_index(reader->map->members, lk_member_t, i).replicas = *roster;
    }
    return reader->ids->len > 0;
}

lk_cluster_map_t *lk_cluster_map_parse(const char *nodes, lk_naming_t naming,
                                       const lk_address_t *speaker)
{
    lk_cluster_map_t *map = g_new(lk_cluster_map_t, 1);
    map->epoch = 0;
    map->unsettled = false;
    map->members = g_array_new(FALSE, FALSE, sizeof(lk_member_t));
    memset(map->owner, 0xff, sizeof map->owner);

    g_autofree char *text = g_strdup(nodes);
    g_autoptr(GHashTable) rosters = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GArray) replicas = g_array_new(FALSE, FALSE, sizeof(replica_t));
    reader_t reader = {map, naming, speaker, rosters, ids, replicas, LK_SLOT_COUNT, 0, UINT64_MAX};
    if (read_lines(&reader, text))
        return map;
    lk_cluster_map_free(map);
    return NULL;
}

void lk_cluster_map_free(lk_cluster_map_t *map)
{
    if (map == NULL)
        return;
    g_array_unref(map->members);
    g_free(map);
}

/* Short of a `fail`, a replica is out of step only if its primary is still filling it, or has lost
 * it as the speaker has. Either alone may be on the wrong side of a partition. */
bool lk_cluster_map_vouch(const lk_cluster_map_t *map, const lk_member_t *member,
                          lk_server_t *server)
{
    const lk_replication_t *seen = &server->seen;
    lk_roster_t roster = member->replicas;
    const unsigned attached = seen->online + seen->syncing;
    const unsigned filling = attached - lk_replicas_filled(seen);
    const unsigned heard = map->unsettled ? roster.standing : roster.awaited;
    roster.awaited = MIN(roster.standing, MAX(attached - seen->quiet, heard) - filling);
    return !member->silent && lk_acks_vouch(server, &roster);
}
