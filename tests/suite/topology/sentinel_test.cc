#include "topology/support.h"

namespace topology
{
namespace
{

std::string sentinel_url(const std::string &hosts, const std::string &settings = "",
                         const std::string &service = TEST_SERVICE)
{
    return "redis+sentinel://" + hosts + "/" + service + "?restart_grace_ms=0&" + settings;
}

TEST(Sentinel, HoldersAndWaitersOutlastACrash)
{
    const Deployment set(monitored(1, 1000));
    const Client one(set.url());
    const Client other(set.url());
    Hold hold(one, "a");
    const uint64_t token = hold.token();
    const Waiter waiter(other, "a");
    ASSERT_TRUE(eventually([&] { return set.primary().claims("a") == 2; }));

    const Node old = set.primary();
    test_server_kill(old);
    test_deployment_successor(set, "", old);
    EXPECT_OK(one.cycle("b"));
    EXPECT_STATUS(Client(set.url()).cycle("a", 300), LK_TIMEOUT);
    EXPECT_OK(hold.check());
    EXPECT_FALSE(waiter.done());

    EXPECT_OK(hold.release());
    ASSERT_OK(waiter.status());
    EXPECT_GT(waiter.token(), token);
}

TEST(Sentinel, AFrozenPrimaryGrantsNothingWhenItThaws)
{
    const Deployment set(monitored(1, 1000));
    const Contest contest(set.url(), "a");
    ASSERT_TRUE(contest.goes_on());
    const Node old = set.primary();
    test_server_freeze(old);
    test_deployment_successor(set, "", old);
    test_server_thaw(old);
    EXPECT_TRUE(contest.goes_on());
}

// The sentinels would not give the dead primary up for two minutes.
TEST(Sentinel, ANewPrimaryDoesNotWaitForTheOldOne)
{
    const Deployment set(monitored(1));
    const Client client(set.url());
    const Node old = set.primary();
    test_server_kill(old);
    test_deployment_fail_over(set, "");
    test_deployment_successor(set, "", old);
    EXPECT_OK(client.cycle("a"));
}

TEST(Sentinel, TwoPlannedFailoversLoseNothing)
{
    const Deployment set(monitored(1));
    const Client client(set.url());
    const Hold hold(client, "held");
    const Contest contest(set.url(), "a");
    for (int i = 0; i < 2; i++) {
        ASSERT_TRUE(contest.goes_on());
        const Node old = set.primary();
        test_deployment_fail_over(set, "");
        const Node heir = test_deployment_successor(set, "", old);
        ASSERT_TRUE(contest.goes_on());
        EXPECT_TRUE(contains(old.command("ROLE"), "master")) << "it should not have taken that";
        EXPECT_TRUE(contains(heir.command("KEYS *"), "held"));
        test_deployment_demote(set, old);
        test_deployment_settle(set);
    }
    EXPECT_TRUE(contest.goes_on());
    EXPECT_EQ(set.primary().claims("held"), 1);
    EXPECT_OK(hold.check());
}

// The old primary keeps its other replica for a second more, which would make a majority.
TEST(Sentinel, WhatIsGrantedDuringAPlannedFailoverIsOnTheNewPrimary)
{
    const Deployment set(monitored(2));
    const Client client(set.url());
    test_deployment_fail_over(set, "");
    ASSERT_TRUE(eventually([&] { return set.server(0).info("connected_slaves") < 2; }));
    const Client newcomer(set.url());
    const Waiter first(client, "a");
    const Waiter second(newcomer, "b");
    ASSERT_OK(first.status());
    ASSERT_OK(second.status());
    EXPECT_EQ(Node(test_deployment_successor(set, "", set.server(0))).keys(), 2);
}

TEST(Sentinel, AClientThatCannotHearOfAFailoverIsGrantedNothingThatTheNewPrimaryLacks)
{
    test_deployment_options_t options = monitored(2);
    options.sentinels = 1;
    const Deployment set(options);
    const Proxy proxy(set.sentinel(0).port());
    const Client client(sentinel_url("127.0.0.1:" + std::to_string(proxy.port())));
    test_proxy_blackhole(proxy, TEST_BOTH);
    test_deployment_fail_over(set, "");
    ASSERT_TRUE(eventually([&] { return set.server(0).info("connected_slaves") < 2; }));
    const Waiter waiter(client, "a");
    const Node heir = test_deployment_successor(set, "", set.server(0));
    test_proxy_blackhole(proxy, TEST_NEITHER);
    ASSERT_OK(waiter.status());
    EXPECT_EQ(heir.keys(), 1);
}

// The sentinels would not give it up for two minutes.
TEST(Sentinel, ASilentReplicaHoldsGrantsUpOnlyBriefly)
{
    const Deployment set(monitored(2));
    const Client client(set.url());
    test_server_freeze(set.server(1));
    EXPECT_OK(client.cycle("a"));
    EXPECT_OK(Client(set.url()).cycle("b"));
}

// Waits until this holds of what every sentinel says of the replicas.
bool all_see(const Deployment &set, const std::function<bool(const std::string &)> &holds)
{
    return eventually([&] {
        for (unsigned i = 0; i < 3; i++) {
            set.sentinel(i).command("SENTINEL DEBUG info-period 100");
            if (!holds(set.sentinel(i).command("SENTINEL REPLICAS " TEST_SERVICE)))
                return false;
        }
        return true;
    });
}

TEST(Sentinel, AReplicaThatCannotReplicateIsWaitedForUnlessItIsNeverPromoted)
{
    const Deployment set(monitored(2));
    test_deployment_cut(set, set.server(1));
    EXPECT_STATUS(Client(set.url()).cycle("a", 1500), LK_UNAVAILABLE);

    set.server(1).command("CONFIG SET replica-priority 0");
    ASSERT_TRUE(all_see(
        set, [](const std::string &said) -> bool { return contains(said, "priority\n0\n"); }));
    EXPECT_OK(Client(set.url()).cycle("b"));
}

TEST(Sentinel, AReplicaThatIsNotAnnouncedCountsAllTheSame)
{
    const Deployment set(monitored(2));
    const Client early(set.url());
    set.server(1).command("CONFIG SET replica-announced no");
    const std::string name = set.server(1).address();
    ASSERT_TRUE(all_see(set, [&](const std::string &said) { return !contains(said, name); }));
    test_deployment_cut(set, set.server(1));
    EXPECT_STATUS(early.cycle("a", 1500), LK_UNAVAILABLE);
    EXPECT_STATUS(Client(set.url()).cycle("b", 1500), LK_UNAVAILABLE);
}

TEST(Sentinel, AClientThatLosesItsSubscriptionsMakesThemAgain)
{
    const Deployment set(monitored(2));
    const Client client(set.url());
    const auto listens = [&] { return set.sentinel(0).info("pubsub_channels") > 0; };
    ASSERT_TRUE(eventually(listens));
    ASSERT_EQ(set.sentinel(0).command("CLIENT KILL TYPE pubsub"), "1");
    EXPECT_TRUE(eventually(listens));
}

// With no acknowledgements to miss, only the announcement can tell the client.
TEST(Sentinel, AnIdleClientIsSilentButHearsOfASwitch)
{
    test_deployment_options_t options = monitored(1);
    options.sentinels = 1;
    const Deployment set(options);
    const Proxy proxy(set.sentinel(0).port());
    const Client client(
        sentinel_url("127.0.0.1:" + std::to_string(proxy.port()), "replica_acks=0"));
    ASSERT_TRUE(eventually([&] { return set.sentinel(0).info("pubsub_channels") > 0; }));
    const int64_t sent = proxy.counts().request_bytes;
    test_sleep_ms(1500);
    EXPECT_EQ(proxy.counts().request_bytes, sent);

    test_deployment_fail_over(set, "");
    const Node heir = test_deployment_successor(set, "", set.server(0));
    EXPECT_TRUE(eventually(
        [&] {
            const Hold hold(client, "a");
            return heir.keys() == 1;
        },
        6000));
}

TEST(Sentinel, OneThatIsCutOffWithThePrimaryGrantsNothing)
{
    const Deployment set(monitored(1, 1000));
    const std::string url = sentinel_url(set.sentinel(0).address(), "watchdog_ms=1500");
    const Client early(url);
    test_server_freeze(set.sentinel(1));
    test_server_freeze(set.sentinel(2));
    test_server_kill(set.server(1));
    ASSERT_TRUE(eventually([&] {
        return contains(set.sentinel(0).command("SENTINEL REPLICAS " TEST_SERVICE), "s_down") &&
               contains(set.sentinel(0).command("SENTINEL CKQUORUM " TEST_SERVICE), "NOQUORUM");
    }));
    EXPECT_STATUS(early.cycle("a", 1500), LK_UNAVAILABLE);
    EXPECT_STATUS(Client(url).cycle("b", 1500), LK_UNAVAILABLE);
}

TEST(Sentinel, AMajorityGivesAReplicaUpThoughTheUrlNamesOne)
{
    const Deployment set(monitored(1, 1000));
    const Client client(sentinel_url(set.sentinel(0).address(), "watchdog_ms=600000"));
    test_server_freeze(set.server(1));
    EXPECT_OK(client.cycle("a"));
}

TEST(Sentinel, AReplicaThatCouldBePromotedIsNeverGivenUp)
{
    const Deployment set(monitored(1));
    const Client early(set.url("watchdog_ms=1500"));
    test_deployment_cut(set, set.server(1));
    EXPECT_STATUS(early.cycle("a", 1500), LK_UNAVAILABLE);
    EXPECT_STATUS(Client(set.url("watchdog_ms=1500")).cycle("b", 1500), LK_UNAVAILABLE);
    test_deployment_mend(set, set.server(1));
    EXPECT_OK(early.cycle("a"));
}

TEST(Sentinel, DeadAndFrozenOnesAreNotWaitedFor)
{
    const Deployment set(monitored(1));
    test_server_freeze(set.sentinel(0));
    test_server_kill(set.sentinel(1));
    const Stopwatch watch;
    EXPECT_OK(Client(set.url("timeout_ms=60000")).cycle("a"));
    EXPECT_LT(watch.ms(), TEST_PATIENCE_MS);
}

TEST(Sentinel, AStaleOneThatAnswersFirstDoesNotMislead)
{
    const Deployment set(monitored(1));
    test_deployment_fail_over(set, "");
    const Node heir = test_deployment_successor(set, "", set.server(0));
    const Server former;
    const std::string config =
        "sentinel monitor " TEST_SERVICE " 127.0.0.1 " + std::to_string(former.port()) + " 2";
    const Server stale({config.c_str(), nullptr, true});
    const Proxy slow(set.sentinel(0).port());
    test_proxy_delay(slow, TEST_REPLIES, 200);

    const Client client(sentinel_url(
        Node(stale).address() + ",127.0.0.1:" + std::to_string(slow.port()), "timeout_ms=20000"));
    const Hold hold(client, "a");
    EXPECT_EQ(heir.keys(), 1);
    EXPECT_EQ(former.calls("fcall"), 0);
}

TEST(Sentinel, WorksOverTlsWithItsOwnPassword)
{
    const Owned<test_certs_t, test_certs_free> certs(test_certs_new());
    test_deployment_options_t options = monitored(1);
    options.certs = certs;
    options.password = "for-data";
    options.sentinel_password = "for-sentinels";
    const Deployment set(options);
    const Client client(set.url("timeout_ms=5000"));
    const Hold hold(client, "a");
    EXPECT_EQ(set.replica().keys(), 1);

    const std::string refusal = connecting(set.url("sentinel_password=for-data&timeout_ms=20000"));
    EXPECT_TRUE(says(refusal, LK_DENIED, {"sentinel_password"}));
    EXPECT_FALSE(contains(refusal, "for-data"));
    EXPECT_TRUE(says(connecting(set.url("password=wrong&timeout_ms=20000")), LK_DENIED, {}));
}

TEST(Sentinel, MixUpsAreNamed)
{
    const Deployment set(monitored(1));
    const std::string sentinel = set.sentinel(0).address();
    const std::string patient = "timeout_ms=20000";
    EXPECT_TRUE(says(connecting(sentinel_url(sentinel, patient, "typo")), LK_INVALID, {"typo"}));
    EXPECT_TRUE(says(connecting(sentinel_url(set.primary().address(), patient)), LK_INVALID,
                     {"not a sentinel"}));
    EXPECT_TRUE(says(connecting(loopback_url(set.sentinel(0).port(), patient)), LK_INVALID,
                     {"redis+sentinel://"}));

    test_server_freeze(set.sentinel(1));
    EXPECT_TRUE(says(connecting(sentinel_url(set.sentinel(1).address() + "," + sentinel,
                                             "timeout_ms=3000", "typo")),
                     LK_INVALID, {"typo"}));
    test_server_kill(set.sentinel(0));
    EXPECT_TRUE(says(connecting(sentinel_url(sentinel)), LK_UNAVAILABLE, {sentinel}));
}

TEST(Sentinel, NonsenseIsAnError)
{
    const Fake fake;
    for (const char *reply : {"+OK\r\n", "*0\r\n", "*2\r\n*0\r\n:1\r\n", "*-1\r\n"}) {
        fake.script("SENTINEL", reply);
        EXPECT_TRUE(says(connecting(sentinel_url("127.0.0.1:" + std::to_string(fake.port()))),
                         LK_UNAVAILABLE, {"malformed"}));
    }
}

} // namespace
} // namespace topology
