// A server that comes back with no data, or with old data.
#include "topology/support.h"

namespace topology
{
namespace
{

constexpr int64_t grace_ms = 2000;
const char *const with_grace = "restart_grace_ms=2000";

TEST(Restart, ConnectingWaitsOutTheGraceSoThatAFirstTryWorks)
{
    const Stopwatch watch;
    const Server server;
    const Client client(server.url(with_grace));
    EXPECT_GE(watch.ms(), grace_ms);
    EXPECT_OK(client.cycle("a", 0));
}

TEST(Restart, HoldersPutTheirClaimsBackAndNobodyElseEnters)
{
    const Server server;
    const Client one(server.url(with_grace));
    const Client other(server.url(with_grace));
    Hold hold(one, "a");
    const uint64_t token = hold.token();
    const Waiter waiter(other, "a");
    ASSERT_TRUE(eventually([&] { return Node(server).claims("a") == 2; }));

    const Stopwatch watch;
    test_server_restart(server, TEST_RESTART_EMPTY);
    EXPECT_OK(other.cycle("free"));
    EXPECT_GE(watch.ms(), grace_ms);
    EXPECT_STATUS(Client(server.url(with_grace)).cycle("a", 200), LK_TIMEOUT);
    EXPECT_FALSE(waiter.done());
    EXPECT_OK(hold.check());
    EXPECT_EQ(hold.token(), token);

    EXPECT_OK(hold.release());
    ASSERT_OK(waiter.status());
    EXPECT_GT(waiter.token(), token);
}

TEST(Restart, AnOldSnapshotDoesNotOustTheHolder)
{
    const Server server;
    const std::string url = server.url(with_grace) + "&watchdog_ms=6000";
    const Client one(url);
    const Client other(url);
    Hold former(other, "a");
    server.command("SAVE");
    ASSERT_OK(former.release());
    Hold hold(one, "a");
    const Hold unsaved(one, "b");
    const uint64_t token = hold.token();

    test_server_restart(server, TEST_RESTART_WITH_DATA);
    const Waiter waiter(other, "a");
    EXPECT_OK(other.cycle("free"));
    EXPECT_STATUS(other.cycle("b", 200), LK_TIMEOUT);
    EXPECT_TRUE(hold.renewed());
    EXPECT_FALSE(waiter.done());
    EXPECT_OK(hold.release());
    ASSERT_OK(waiter.status());
    EXPECT_GT(waiter.token(), token);
}

TEST(Restart, AHolderThatMissesTheGraceIsInDoubtBeforeAnotherEntersAndThenLost)
{
    const Server server;
    const Proxy proxy(server.port());
    const Client cut_off(proxy.url(with_grace));
    const Client other(server.url(with_grace));
    const Hold hold(cut_off, "a");
    test_proxy_blackhole(proxy, TEST_BOTH);
    test_server_restart(server, TEST_RESTART_EMPTY);

    const Hold usurper(other, "a");
    EXPECT_STATUS(hold.check(), LK_UNAVAILABLE);
    EXPECT_GT(usurper.token(), hold.token());
    test_proxy_blackhole(proxy, TEST_NEITHER);
    lk_status_t status = LK_OK;
    ASSERT_TRUE(eventually([&] { return (status = hold.check()) != LK_UNAVAILABLE; }));
    EXPECT_EQ(status, LK_LOST);
    EXPECT_OK(usurper.check());
    EXPECT_EQ(Node(server).claims("a"), 1);
}

TEST(Restart, AHoldInDoubtRecoversAfterALongOutage)
{
    const Server server;
    const Client client(server.url(with_grace));
    Hold hold(client, "a");
    test_server_kill(server);
    ASSERT_TRUE(eventually([&] { return hold.check() == LK_UNAVAILABLE; }));
    test_server_restart(server, TEST_RESTART_EMPTY);
    ASSERT_TRUE(eventually([&] { return hold.check() == LK_OK; }));
    EXPECT_EQ(Node(server).keys(), 1);
    EXPECT_OK(hold.release());
}

TEST(Restart, ASecondOneDuringTheGraceIsNoWorse)
{
    const Server server;
    const Client client(server.url(with_grace));
    const Hold hold(client, "held");
    const Contest contest(server.url(with_grace), "a");
    ASSERT_TRUE(contest.goes_on());
    for (int i = 0; i < 2; i++) {
        test_server_restart(server, TEST_RESTART_EMPTY);
        ASSERT_TRUE(eventually([&] { return contains(server.command("KEYS *"), "held"); }));
    }
    EXPECT_TRUE(contest.goes_on());
    EXPECT_OK(hold.check());
}

// The replica copies the empty primary, and no failover comes of it.
TEST(Restart, APrimaryThatIsBackBeforeTheSentinelsNoticeKeepsItsHolders)
{
    const Deployment set(monitored(1));
    const Client client(set.url(with_grace));
    const Hold hold(client, "a");
    test_server_restart(set.server(0), TEST_RESTART_EMPTY);
    const Client other(set.url(with_grace));
    EXPECT_OK(other.cycle("free"));
    EXPECT_STATUS(other.cycle("a", 200), LK_TIMEOUT);
    EXPECT_TRUE(eventually([&] { return hold.check() == LK_OK; }));
}

// It refuses writes for its first two seconds, which must not use the grace up.
TEST(Restart, AClusterNodeKeepsItsHolders)
{
    const Deployment cluster(sharded(2, 0));
    const Client client(cluster.url(with_grace));
    const Hold hold(client, "{b}");
    test_server_restart(cluster.server(0), TEST_RESTART_EMPTY);
    const Client other(cluster.url(with_grace));
    EXPECT_OK(other.cycle("{b}free"));
    EXPECT_STATUS(other.cycle("{b}", 200), LK_TIMEOUT);
    EXPECT_OK(hold.check());
}

TEST(Restart, AHolderSoonFollowsItsKeyToTheNodeThatCouldRestart)
{
    const Deployment cluster(sharded(2, 0));
    const Client client(cluster.url(with_grace));
    const Hold hold(client, "{b}");
    ASSERT_TRUE(api::await_renewal(cluster.server(0))); // the one that follows subscribing
    const Node target = cluster.server(1);
    const int64_t calls = target.calls("asking");
    test_deployment_migrate(cluster, "latchkey:{b}", target,
                            test_migration_step_t(TEST_MIGRATION_BEGIN | TEST_MIGRATION_MOVE_KEYS));
    // Its next renewal by the clock is ten seconds away.
    EXPECT_TRUE(eventually([&] { return target.calls("asking") > calls; }, 5000));
    EXPECT_OK(hold.check());
}

TEST(Restart, AHolderInDoubtGivesWayToASuccessorFromBetweenTwoRestarts)
{
    const Server server;
    const Proxy early_way(server.port());
    const Proxy late_way(server.port());
    const Client early(early_way.url(with_grace));
    const Client late(late_way.url(with_grace));
    const Hold first(early, "a");
    test_proxy_refuse(early_way, true);
    test_server_restart(server, TEST_RESTART_EMPTY);
    const Hold second(late, "a");

    test_proxy_refuse(late_way, true);
    test_server_restart(server, TEST_RESTART_EMPTY);
    test_proxy_refuse(early_way, false);
    ASSERT_TRUE(eventually([&] { return Node(server).keys() == 1; }));
    test_proxy_refuse(late_way, false);
    EXPECT_TRUE(eventually([&] {
        const lk_status_t status = first.check();
        EXPECT_NE(status, LK_OK);
        return status != LK_UNAVAILABLE;
    }));
    EXPECT_OK(second.check());
}

TEST(Restart, AHolderInDoubtGivesWayToASuccessorThatIsOnlyInTheSnapshot)
{
    const Server server;
    const Proxy early_way(server.port());
    const Proxy late_way(server.port());
    const Client early(early_way.url(with_grace));
    const Client late(late_way.url(with_grace));
    const Hold first(early, "a");
    test_proxy_refuse(early_way, true);
    test_server_restart(server, TEST_RESTART_EMPTY);
    const Hold second(late, "a");
    server.command("SAVE");

    test_proxy_refuse(late_way, true);
    test_server_restart(server, TEST_RESTART_WITH_DATA);
    test_proxy_refuse(early_way, false);
    ASSERT_TRUE(eventually([&] { return first.check() != LK_UNAVAILABLE; }));
    ASSERT_OK(Client(server.url(with_grace)).cycle("after the grace"));
    test_proxy_refuse(late_way, false);
    EXPECT_TRUE(eventually([&] { return second.check() == LK_OK; }));
    EXPECT_STATUS(first.check(), LK_LOST);
}

} // namespace
} // namespace topology
