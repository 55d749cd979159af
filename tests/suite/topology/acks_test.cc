// How many replicas must acknowledge, given what servers say, with no I/O.
#include "harness/fixture.h"

#include <map>

extern "C" {
#include "topology/cluster/map.h"
#include "topology/sentinel/view.h"
}

namespace
{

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
    EXPECT_TRUE(server.node.expects_replica);
    EXPECT_EQ(surveyed(server, seen(30, {20})), 1U);
    EXPECT_FALSE(server.node.expects_replica);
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

TEST(Acks, ATapOrABackupIsNoReplica)
{
    const std::string taps = "slave1:ip=::1,port=0,state=online,offset=0,lag=9\r\n"
                             "slave2:ip=::1,port=0,state=online,offset=0,lag=0\r\n"
                             "slave3:ip=::1,port=0,state=wait_bgsave,offset=0,lag=0\r\n"
                             "slave4:ip=::1,port=0,state=online,offset=5,lag=0\r\n";
    const lk_replication_t replication = seen(5, {5}, taps);
    EXPECT_EQ(replication.online, 2U);
    EXPECT_EQ(replication.syncing + replication.quiet, 0U);
}

TEST(Acks, OneThatIsStillLoadingCountsOnlyTowardsTheMajority)
{
    lk_server_t server = {};
    server.elected = true;
    EXPECT_EQ(surveyed(server, seen(5, {0})), 1U);
    EXPECT_EQ(surveyed(server, seen(5, {5, 0})), 1U);
    lk_acks_reset(&server, 1);
    EXPECT_EQ(server.node.acks, 1U);
    lk_acks_raise(&server, 2);
    EXPECT_EQ(vouched(server, {1, 1, 1, 1}), 1U);
    EXPECT_EQ(surveyed(server, seen(9, {9, 9})), 2U);
    EXPECT_EQ(vouched(server, {1, 1, 1, 1}), 2U);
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
        primary.node = {{"host", 1}, true, before, false, nullptr};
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

// A primary that has had two replicas, and now sees this.
lk_server_t elected(const lk_replication_t &replication)
{
    lk_server_t server = {};
    server.elected = true;
    surveyed(server, seen(5, {5, 5}));
    surveyed(server, replication);
    return server;
}

// The speaker has waited for one replica since 10000, and last heard another primary at `heard_at`.
unsigned cluster_acks(int heard_at, int lag)
{
    const std::string nodes = "a 10.0.0.1:1@11 myself,master - 0 0 1 connected 0\n"
                              "r1 10.0.0.2:1@11 slave a 10000 9000 1 connected\n"
                              "r2 10.0.0.3:1@11 slave a 0 15000 1 connected\n"
                              "b 10.0.0.4:1@11 master - 0 15000 2 connected 1\n"
                              "c 10.0.0.5:1@11 master - 0 " +
                              std::to_string(heard_at) + " 3 connected 2\n";
    lk_server_t server = elected(
        seen(9, {9}, "slave1:ip=::1,port=1,state=online,offset=5,lag=" + std::to_string(lag)));
    lk_cluster_map_t *map = lk_cluster_map_parse(nodes.c_str(), LK_NAMING_IP, &server.node.address);
    lk_cluster_map_vouch(map, &g_array_index(map->members, lk_member_t, 0), &server);
    lk_cluster_map_free(map);
    return server.node.acks;
}

TEST(ClusterAcks, AFrozenReplicaIsOutOfStepBeforeItFails)
{
    EXPECT_EQ(cluster_acks(15000, 5), 1U);
    EXPECT_EQ(cluster_acks(15000, 1), 2U) << "its primary still hears it";
    EXPECT_EQ(cluster_acks(10500, 5), 2U) << "it may be across a partition, with a primary";
}

using Fields = std::map<std::string, std::string>;

std::string resp_of(const Fields &fields)
{
    std::string text = "*" + std::to_string(2 * fields.size()) + "\r\n";
    for (const auto &field : fields) {
        for (const std::string &word : {field.first, field.second})
            text += "$" + std::to_string(word.size()) + "\r\n" + word + "\r\n";
    }
    return text;
}

void tell(lk_sentinel_view_t &view, lk_sentinel_question_t question, const std::string &resp)
{
    redisReader *reader = redisReaderCreate();
    void *reply = nullptr;
    redisReaderFeed(reader, resp.data(), resp.size());
    redisReaderGetReply(reader, &reply);
    EXPECT_TRUE(lk_sentinel_view_read(&view, question, static_cast<redisReply *>(reply)));
    freeReplyObject(reply);
    redisReaderFree(reader);
}

// A sentinel knows of `known` replicas, and shows these, by how they differ from a healthy one.
// The primary has `attached` of them.
unsigned sentinel_acks(std::vector<Fields> shown, size_t attached = 1, int known = 2)
{
    std::string replicas = "*" + std::to_string(shown.size()) + "\r\n";
    for (Fields &replica : shown) {
        replica.insert({{"runid", std::to_string(replicas.size())},
                        {"flags", "slave"},
                        {"last-ok-ping-reply", "100"},
                        {"master-link-status", "ok"},
                        {"master-host", "10.0.0.1"},
                        {"master-port", "1"},
                        {"slave-priority", "100"},
                        {"slave-repl-offset", "9"}});
        replicas += resp_of(replica);
    }
    lk_sentinel_view_t view = {};
    tell(view, LK_SENTINEL_MASTER,
         resp_of({{"ip", "10.0.0.1"}, {"port", "1"}, {"num-slaves", std::to_string(known)}}));
    tell(view, LK_SENTINEL_REPLICAS, replicas);
    lk_server_t server = elected(seen(9, std::vector<int>(attached, 9)));
    return vouched(server, view.replicas);
}

const Fields healthy;

TEST(SentinelAcks, AnUnannouncedReplicaIsAwaitedBesideAnother)
{
    EXPECT_EQ(sentinel_acks({healthy}), 2U);
}

TEST(SentinelAcks, AReplicaWithTwoAddressesCountsOnce)
{
    const Fields twin = {{"runid", "a"}};
    const Fields stale = {{"runid", "a"}, {"flags", "s_down"}, {"last-ok-ping-reply", "99000"}};
    const Fields unknown = {{"runid", ""}};
    EXPECT_EQ(sentinel_acks({twin, twin}), 1U);
    EXPECT_EQ(sentinel_acks({stale, twin, healthy}, 1, 3), 2U);
    EXPECT_EQ(sentinel_acks({twin, stale, healthy}, 1, 3), 2U);
    EXPECT_EQ(sentinel_acks({unknown, unknown}), 2U);
}

TEST(SentinelAcks, APreferredReplicaIsAwaitedUntilItIsTooSilentToBePromoted)
{
    for (const char *flags : {"slave", "slave,disconnected"}) {
        Fields preferred = {{"slave-priority", "1"}, {"flags", flags}};
        preferred["last-ok-ping-reply"] = "5000";
        EXPECT_EQ(sentinel_acks({healthy, preferred}), 2U);
        preferred["last-ok-ping-reply"] = "5001";
        EXPECT_EQ(sentinel_acks({healthy, preferred}), 1U);
    }
}

TEST(SentinelAcks, AReplicaOfAnotherPrimaryIsAwaitedOnlyIfItWouldBePromoted)
{
    const Fields moved = {{"master-port", "2"}};
    EXPECT_EQ(sentinel_acks({healthy, moved}), 1U);
    EXPECT_EQ(sentinel_acks({healthy, {{"master-host", "10.0.0.2"}}}), 1U);
    EXPECT_EQ(sentinel_acks({healthy, {{"master-port", "2"}, {"slave-priority", "1"}}}), 2U);
    EXPECT_EQ(sentinel_acks({healthy, {{"master-port", "2"}, {"slave-repl-offset", "10"}}}), 2U);
    EXPECT_EQ(sentinel_acks({moved}, 0, 1), 1U);
}

TEST(SentinelAcks, OneThatOnlySeemsToHaveLeftIsAwaited)
{
    EXPECT_EQ(sentinel_acks({healthy, {{"master-host", "primary.test"}}}), 2U);
    EXPECT_EQ(sentinel_acks({healthy, {{"master-host", "10.0.0.2"}}}, 2), 2U);
    EXPECT_EQ(sentinel_acks({healthy, {{"role-reported", "master"}}}), 2U);
}

} // namespace
