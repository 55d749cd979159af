// What servers say about their topology, and what follows from it, with no I/O.
#include "harness/fixture.h"

#include <memory>
#include <random>

extern "C" {
#include "topology/cluster/map.h"
#include "topology/endpoint.h"
}

namespace
{

const lk_address_t speaker = {"seed.test", 7000};

std::string text_of(const lk_address_t &address)
{
    char text[LK_ADDRESS_TEXT_SIZE];
    return lk_address_text(&address, text);
}

std::string tag_of(const std::string &key)
{
    char tag[LK_SLOT_TAG_SIZE];
    lk_slot_tag(key.data(), key.size(), tag);
    return tag;
}

int slot_of(const std::string &key)
{
    return lk_slot_of(key.data(), key.size());
}

TEST(Slot, AgreesWithRedisOnRandomKeysWithBraces)
{
    const Port bus;
    const Server server(cluster_node_config(bus));
    std::mt19937 random(4);
    for (int i = 0; i < 500; i++) {
        std::string key;
        for (size_t length = random() % 12; key.size() < length;)
            key += random() % 2 ? "{}"[random() % 2] : static_cast<char>(random());
        ASSERT_EQ(slot_of(key), server.integer("CLUSTER KEYSLOT %b", key.data(), key.size()));
    }
}

TEST(Slot, EverySlotHasATagThatNeverChanges)
{
    std::vector<bool> seen(LK_SLOT_COUNT);
    for (int i = 0, left = LK_SLOT_COUNT; left > 0; i++) {
        const std::string key = std::to_string(i);
        ASSERT_EQ(slot_of("a{" + tag_of(key) + "}b"), slot_of(key));
        left -= !seen[slot_of(key)];
        seen[slot_of(key)] = true;
    }
    EXPECT_EQ(tag_of("foo"), "jiza");
}

std::string redirected(const char *error)
{
    lk_redirect_t redirect;
    if (!lk_redirect_parse(error, &speaker, &redirect))
        return "none";
    return (redirect.moved ? "moved " : "ask ") + std::to_string(redirect.slot) + " " +
           text_of(redirect.address);
}

TEST(Redirect, NamesAnyKindOfEndpoint)
{
    EXPECT_EQ(redirected("MOVED 0 10.0.0.1:6379"), "moved 0 10.0.0.1:6379");
    EXPECT_EQ(redirected("ASK 16383 node-2.test:1"), "ask 16383 node-2.test:1");
    EXPECT_EQ(redirected("MOVED 7 ::1:7001"), "moved 7 [::1]:7001");
    EXPECT_EQ(redirected("MOVED 7 :7001"), "moved 7 seed.test:7001");
    EXPECT_EQ(redirected("MOVED 7 ?:7001"), "moved 7 seed.test:7000");
}

TEST(Redirect, AMalformedOneIsAnOrdinaryError)
{
    for (const char *error : {"MOVED", "MOVED ", "MOVED 1", "MOVED 16384 a:1", "MOVED -1 a:1",
                              "MOVED 1 a", "MOVED 1 a:0", "MOVED 1 a:65536", "MOVED 1 a:1x",
                              "MOVED 1 /tmp/socket:1", "ASKING 1 a:1"})
        EXPECT_EQ(redirected(error), "none") << error;
    EXPECT_EQ(redirected(("MOVED 1 " + std::string(LK_HOST_SIZE, 'a') + ":1").c_str()), "none");
}

using Map = std::unique_ptr<lk_cluster_map_t, decltype(&lk_cluster_map_free)>;

Map map_of(const std::string &nodes, lk_naming_t naming = LK_NAMING_IP)
{
    return {lk_cluster_map_parse(nodes.c_str(), naming, &speaker), lk_cluster_map_free};
}

const lk_cluster_node_t &owner_of(const Map &map, int slot)
{
    return g_array_index(map->nodes, lk_cluster_node_t, map->owner[slot]);
}

const char *const nodes = "r1 10.0.0.3:3@13 slave,fail? a 0 0 4 connected\n"
                          "a 10.0.0.1:1@11,a.test myself,master - 0 0 4 connected 0-9 20 [9->-b]\n"
                          "b fe80::2:2@12,,shard-id=x master - 0 0 9 connected 10-19\n"
                          "r2 :0@0 slave,fail,noaddr a 0 0 4 disconnected\n"
                          "c :4@14 master - 0 0 2 connected 16383\n";

TEST(ClusterMap, GivesOwnersAndTheHighestEpoch)
{
    const Map map = map_of(nodes);
    ASSERT_TRUE(map);
    EXPECT_EQ(map->epoch, 9U);
    EXPECT_EQ(text_of(owner_of(map, 9).address), "10.0.0.1:1");
    EXPECT_EQ(text_of(owner_of(map, 10).address), "[fe80::2]:2");
    EXPECT_EQ(text_of(owner_of(map, 20).address), "10.0.0.1:1");
    EXPECT_EQ(text_of(owner_of(map, 16383).address), "seed.test:4");
    EXPECT_EQ(map->owner[21], LK_NO_OWNER);
}

TEST(ClusterMap, OnlyTheFailStateGivesAReplicaUp)
{
    const Map map = map_of(nodes);
    EXPECT_EQ(owner_of(map, 0).replicas.listed, 2U);
    EXPECT_EQ(owner_of(map, 0).replicas.standing, 1U);
    EXPECT_EQ(owner_of(map, 10).replicas.listed, 0U);
}

TEST(ClusterMap, NotesWhomTheSpeakerDoesNotHear)
{
    const std::string more = "r3 10.0.0.5:5@15 slave a 77 0 4 connected\n"
                             "r4 10.0.0.6:6@16 slave a 0 0 4 disconnected\n"
                             "d 10.0.0.7:7@17 master,fail - 77 0 1 disconnected 30\n";
    const Map map = map_of(nodes + more);
    EXPECT_EQ(owner_of(map, 0).replicas.standing, 3U);
    EXPECT_EQ(owner_of(map, 0).replicas.heard, 2U);
    const Map later = map_of(nodes + more + "e 10.0.0.8:8@18 master - 0 2000 1 connected 40");
    EXPECT_EQ(owner_of(later, 0).replicas.heard, 1U);
}

TEST(ClusterMap, UsesThePreferredNames)
{
    EXPECT_EQ(text_of(owner_of(map_of(nodes, LK_NAMING_HOSTNAME), 0).address), "a.test:1");
    EXPECT_EQ(text_of(owner_of(map_of(nodes, LK_NAMING_HOSTNAME), 10).address), "[fe80::2]:2");
    EXPECT_EQ(text_of(owner_of(map_of(nodes, LK_NAMING_SAME_HOST), 0).address), "seed.test:1");
}

TEST(ClusterMap, RefusesNonsense)
{
    const std::string line = "a 10.0.0.1:1@11 master - 0 0 4 connected ";
    for (const char *slots : {"16384", "5-4", "0-16383 0", "-1", "1-", "1x", "0-99999999999999999"})
        EXPECT_FALSE(map_of(line + slots)) << slots;
    EXPECT_FALSE(map_of(""));
    EXPECT_FALSE(map_of("a 10.0.0.1:1@11 master"));
    std::string crowd;
    for (int i = 0; i <= LK_CLUSTER_NODES_MAX; i++)
        crowd += line + "\n";
    EXPECT_FALSE(map_of(crowd));
}

} // namespace
