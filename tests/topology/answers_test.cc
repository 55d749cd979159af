// What servers say about their topology, and what follows from it, with no I/O.
#include "harness/fixture.h"

#include <memory>
#include <random>

extern "C" {
#include "topology/cluster_map.h"
#include "topology/endpoint.h"
#include "topology/sentinel_view.h"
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
    const Server server("cluster-enabled yes\ncluster-port " +
                        std::to_string(test_port_reserve().number));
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

const lk_member_t &owner_of(const Map &map, int slot)
{
    return g_array_index(map->members, lk_member_t, map->owner[slot]);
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
    EXPECT_EQ(map->owner[21], LK_NO_MEMBER);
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
    EXPECT_EQ(owner_of(map, 0).replicas.awaited, 2U);
    EXPECT_FALSE(map->unsettled);
    EXPECT_TRUE(map_of(nodes + more + "e 10.0.0.8:8@18 master - 77 0 1 connected 40")->unsettled);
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
    for (int i = 0; i <= LK_MEMBERS_MAX; i++)
        crowd += line + "\n";
    EXPECT_FALSE(map_of(crowd));
}

// A primary at `offset` whose online replicas have acknowledged these offsets.
lk_replication_t seen(int offset, const std::vector<int> &replicas, const std::string &more = "")
{
    std::string info = "role:master\r\nmaster_repl_offset:" + std::to_string(offset) + "\r\n";
    for (size_t i = 0; i < replicas.size(); i++)
        info += "slave" + std::to_string(i) +
                ":ip=::1,port=1,state=online,offset=" + std::to_string(replicas[i]) + ",lag=0\r\n";
    lk_replication_t replication;
    lk_replication_parse((info + more).c_str(), &replication);
    return replication;
}

unsigned surveyed(lk_server_t &server, const lk_replication_t &replication)
{
    lk_acks_survey(&server, &replication);
    return server.node.acks;
}

unsigned vouched(lk_server_t &server, const lk_roster_t &roster)
{
    lk_acks_vouch(&server, &roster);
    return server.node.acks;
}

TEST(Acks, MakeAMajorityWithThePrimaryAndNeverFollowItDown)
{
    lk_server_t server = {};
    EXPECT_EQ(surveyed(server, seen(5, {}, "slave0:state=wait_bgsave,offset=0\r\n")), 0U);
    EXPECT_EQ(surveyed(server, seen(5, {5})), 1U);
    EXPECT_EQ(surveyed(server, seen(5, {5, 5})), 1U);
    EXPECT_EQ(surveyed(server, seen(5, {5, 5, 5})), 2U);
    EXPECT_EQ(surveyed(server, seen(5, {5, 5, 5, 5})), 2U);
    EXPECT_EQ(surveyed(server, seen(5, {})), 2U);
}

TEST(Acks, AFrozenReplicaCountsAgainOnlyOnceItHasCaughtUp)
{
    lk_server_t server = {};
    ASSERT_EQ(surveyed(server, seen(9, {5})), 1U);
    EXPECT_EQ(vouched(server, {1, 0, 0, 0}), 0U);
    EXPECT_EQ(surveyed(server, seen(20, {5})), 0U);
    EXPECT_EQ(surveyed(server, seen(30, {20})), 1U);
}

TEST(Acks, AReplicaThatIsNotListedYetStillCounts)
{
    lk_server_t server = {};
    ASSERT_EQ(surveyed(server, seen(5, {5})), 1U);
    EXPECT_EQ(vouched(server, {0, 0, 0, 0}), 1U);
}

TEST(Acks, OnlyAPrimaryThatWasNeverFollowedOverlooksAnAbsentee)
{
    lk_server_t fresh = {};
    lk_server_t followed = {};
    lk_acks_reset(&fresh, 1);
    surveyed(followed, seen(5, {5}));
    surveyed(followed, seen(5, {}));
    EXPECT_EQ(vouched(fresh, {1, 1, 0, 1}), 0U);
    EXPECT_EQ(vouched(followed, {1, 1, 0, 0}), 1U);
}

TEST(Acks, BeforeAnElectionAreAllThoseInStepAndAtLeastAMajority)
{
    lk_server_t server = {};
    server.elected = true;
    EXPECT_EQ(surveyed(server, seen(5, {5, 5, 5, 5})), 4U);
    EXPECT_EQ(vouched(server, {4, 4, 4, 3}), 3U);
    EXPECT_EQ(vouched(server, {4, 4, 4, 0}), 2U);
}

TEST(Acks, AFixedNumberStays)
{
    lk_server_t server = {};
    server.fixed = true;
    server.node.acks = 1;
    lk_acks_reset(&server, 0);
    EXPECT_EQ(surveyed(server, seen(5, {5, 5, 5})), 1U);
    EXPECT_EQ(vouched(server, {3, 0, 0, 0}), 1U);
}

class SentinelPoll : public testing::Test
{
protected:
    // One of three sentinels, which names the primary on `port` and lists one replica.
    lk_sentinel_view_t &hear(const char *id, uint16_t port, uint64_t epoch, unsigned standing)
    {
        lk_sentinel_view_t &view = views_[poll.count];
        g_strlcpy(view.id, id, sizeof view.id);
        view.epoch = epoch;
        view.primary = view.monitored = {"host", port};
        view.replicas = {1, standing, standing, standing};
        view.sentinels = 3;
        lk_sentinel_poll_add(&poll, &view);
        return view;
    }
    // Of the primary on port 1, which needed `before`.
    unsigned acks(unsigned before)
    {
        lk_server_t primary = {};
        primary.node = {{"host", 1}, true, before, nullptr};
        lk_sentinel_poll_apply(&poll, &primary);
        return primary.node.acks;
    }
    lk_sentinel_poll_t poll = {};

private:
    lk_sentinel_view_t views_[4] = {};
};

TEST_F(SentinelPoll, TheHighestEpochBeatsAMajority)
{
    hear("a", 1, 4, 1);
    hear("b", 2, 5, 1);
    hear("c", 1, 4, 1);
    EXPECT_EQ(lk_sentinel_poll_best(&poll)->primary.port, 2);
}

TEST_F(SentinelPoll, GivingAReplicaUpTakesAMajorityOfDistinctSentinels)
{
    hear("a", 1, 4, 0);
    EXPECT_EQ(acks(1), 1U);
    hear("a", 1, 4, 0);
    EXPECT_EQ(acks(1), 1U);
    hear("b", 1, 4, 1);
    EXPECT_EQ(acks(1), 1U);
    hear("c", 1, 4, 0);
    EXPECT_EQ(acks(1), 0U);
}

TEST_F(SentinelPoll, OneThatNamesAnotherPrimaryHasNoVote)
{
    hear("a", 1, 4, 0);
    hear("b", 2, 3, 0);
    EXPECT_EQ(acks(1), 1U);
}

TEST_F(SentinelPoll, OneThatHasLostThePrimaryTooHasNoVote)
{
    hear("a", 1, 4, 0);
    hear("b", 1, 4, 0).lost = true;
    EXPECT_EQ(acks(1), 1U);
}

TEST_F(SentinelPoll, DuringAFailoverEveryReplicaMustAcknowledge)
{
    hear("a", 1, 4, 0);
    hear("b", 1, 4, 0);
    hear("c", 1, 4, 2).failing_over = true;
    EXPECT_EQ(acks(2), 2U);
    EXPECT_EQ(acks(0), 2U);
}

} // namespace
