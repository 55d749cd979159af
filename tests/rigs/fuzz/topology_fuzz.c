/* Whatever a server says about its topology, an address that comes of it can be dialled and a
 * slot's owner exists. The input is read both as text and as a series of replies. */
#include "net/reader.h"
#include "target.h"
#include "topology/cluster/map.h"
#include "topology/endpoint.h"
#include "topology/sentinel/view.h"

#include <string.h>

static const lk_address_t speaker = {"seed", 1};

static void check_address(const lk_address_t *address)
{
    g_assert(address->port != 0 && address->host[0] != '\0');
    g_assert(strnlen(address->host, LK_HOST_SIZE) < LK_HOST_SIZE);
}

static void read_text(const char *text, lk_naming_t naming)
{
    lk_redirect_t redirect;
    if (lk_redirect_parse(text, &speaker, &redirect)) {
        g_assert(redirect.slot < LK_SLOT_COUNT);
        check_address(&redirect.address);
    }

    lk_replication_t replication;
    lk_replication_parse(text, &replication);
    g_assert(lk_replicas_following(&replication, 0) <= replication.attached);
    g_assert(replication.lively + replication.filling <= replication.attached);
    g_assert(replication.attached <= LK_REPLICAS_MAX);
    lk_address_t replica;
    if (lk_replica_address(text, 0, &replica))
        check_address(&replica);

    lk_cluster_map_t *map = lk_cluster_map_parse(text, naming, &speaker);
    for (size_t slot = 0; map && slot < LK_SLOT_COUNT; slot++)
        g_assert(map->owner[slot] == LK_NO_OWNER || map->owner[slot] < map->nodes->len);
    for (guint i = 0; map && i < map->nodes->len; i++)
        check_address(&g_array_index(map->nodes, lk_cluster_node_t, i).address);
    lk_cluster_map_free(map);
}

static void read_reply(const redisReply *reply, lk_sentinel_view_t *view, unsigned number)
{
    lk_address_t address;
    const char *id = NULL;
    if (lk_sentinel_peer_read(reply, &address, &id))
        check_address(&address);
    lk_cluster_naming(reply);

    const lk_sentinel_question_t question = number % (LK_SENTINEL_SENTINELS + 1);
    if (lk_sentinel_view_read(view, question, reply) && question == LK_SENTINEL_ADDRESS) {
        check_address(&view->primary);
        lk_sentinel_poll_t poll = {0};
        lk_roster_t roster;
        lk_sentinel_poll_add(&poll, view);
        if (lk_sentinel_poll_vouches(&poll, &view->primary, &roster))
            g_assert(view->sentinels <= 1 || view->peers_heard > 0);
        g_assert(roster.heard <= roster.standing && roster.standing <= roster.listed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data;
    g_autofree char *text = g_strndup(at, size);
    read_text(text, size % (LK_NAMING_SAME_HOST + 1));

    lk_reader_t reader = {0};
    lk_sentinel_view_t view = {0};
    lk_error_t error;
    unsigned count = 0;
    redisReply *reply = NULL;
    for (const char *end = at + size;
         at < end && lk_reader_take(&reader, &at, end, &reply, &error) == LK_OK && reply;) {
        read_reply(reply, &view, count++);
        lk_reader_free_reply(reply);
    }
    lk_reader_reset(&reader);
    return 0;
}
