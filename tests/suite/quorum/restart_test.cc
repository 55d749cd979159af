// Servers that forget.
#include "quorum/quorum.h"

extern "C" {
#include "store/redis/op.h"
}

#include <list>

using namespace api;
using namespace quorum;

namespace
{

using QuorumRestart = Five;

const char *const with_grace = "restart_grace_ms=2000";

TEST_F(QuorumRestart, AHoldSurvivesServersRestartingEmptyInTurnAndThenAllAtOnce)
{
    Client client(url("restart_grace_ms=4000")), rival(url("restart_grace_ms=4000"));
    Lock lock(client, "stock"), rival_lock(rival, "stock");
    Hold hold(lock);
    Pending waiter(rival_lock);
    for (int index : all) {
        restart_empty(servers[index]);
        ASSERT_TRUE(await_keys({index}, 1));
    }
    each(all, test_server_kill);
    each(all, restart_empty);
    ASSERT_TRUE(await_keys(all, 1));
    test_sleep_ms(4500);
    EXPECT_FALSE(waiter.done());
    EXPECT_OK(lk_hold_check(hold));

    const uint64_t token = lk_hold_token(hold);
    EXPECT_OK(hold.release());
    ASSERT_OK(waiter.status());
    EXPECT_GT(lk_hold_token(waiter.hold()), token);
}

TEST_F(QuorumRestart, ThousandsOfHoldsArePutBackOnAMajority)
{
    constexpr int count = 5000 / slowdown;
    Client client(url("restart_grace_ms=5000"));
    std::list<Lock> locks;
    std::list<Pending> holds;
    for (int i = 0; i < count; i++)
        holds.emplace_back(locks.emplace_back(client, std::to_string(i)));
    for (const Pending &hold : holds)
        ASSERT_OK(hold.status());
    each({0, 1, 2}, test_server_kill);
    each({0, 1, 2}, restart_empty);
    ASSERT_TRUE(await_keys({0, 1, 2}, count));
    for (const Pending &hold : holds)
        ASSERT_OK(lk_hold_check(hold.hold()));
    holds.clear();
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_F(QuorumRestart, AHoldMovesOffServersThatFallSilent)
{
    each({3, 4}, test_server_freeze);
    Client client(url("restart_grace_ms=3000"));
    Lock lock(client, "stock");
    Hold hold(lock);
    each({3, 4}, test_server_thaw);
    ASSERT_TRUE(await_keys(all, 1));
    each({0, 1}, test_server_freeze);
    EXPECT_FALSE(eventually([&] { return lk_hold_check(hold) != LK_OK; }, 4000));
}

TEST_F(QuorumRestart, AHoldIsInDoubtOnlyWhileAMajorityIsSilent)
{
    Client client(url(with_grace));
    Lock lock(client, "stock");
    Hold hold(lock);
    each({0, 2, 4}, test_server_freeze);
    EXPECT_TRUE(eventually([&] { return lk_hold_check(hold) == LK_UNAVAILABLE; }, 2000 + slack_ms));
    each({0, 2, 4}, test_server_thaw);
    EXPECT_TRUE(eventually([&] { return lk_hold_check(hold) == LK_OK; }));
}

// The second restart erases the successor, and must not be a way back in for the first holder.
TEST_F(QuorumRestart, AHolderThatMissedTheGraceIsInDoubtFirstAndThenLost)
{
    Losses losses;
    Client client(url(with_grace, {0, 1, 2}));
    Lock lock(client, "stock");
    Hold hold(lock, losses.watch(waiting(TEST_PATIENCE_MS)));
    ASSERT_TRUE(await_keys(all, 1));
    for (int index : {0, 1, 2}) {
        test_proxy_refuse(proxy(index), true);
        test_proxy_cut(proxy(index));
        restart_empty(servers[index]);
    }
    Locker successor(url(with_grace));
    ASSERT_EQ(successor.ask("lock"), lk_status_name(LK_OK));
    EXPECT_NE(lk_hold_check(hold), LK_OK);

    test_child_freeze(successor);
    each({0, 1, 2}, restart_empty);
    for (int index : {0, 1, 2})
        test_proxy_refuse(proxy(index), false);
    EXPECT_TRUE(eventually([&] {
        EXPECT_NE(lk_hold_check(hold), LK_OK);
        return losses.count > 0;
    }));
}

// Of three servers, one keeps the claim, one forgets it, and one is sent a copy that is long
// delayed.
TEST_F(QuorumRestart, ACopyThatLandsAfterASuccessorDoesNotEndTheDoubt)
{
    Client client(url_of({servers[0].port(), proxy(1).port(), proxy(2).port()}, with_grace));
    Lock lock(client, "stock");
    Hold hold(lock);
    ASSERT_TRUE(await_keys({0, 1, 2}, 1));

    // The obstacle keeps the claim from being put back, so that it has to be copied.
    test_proxy_refuse(proxy(2), true);
    restart_empty(servers[2]);
    Client direct(servers[2].url());
    Hold obstacle(Lock(direct, "stock"));
    const char copying[] = {LK_OP_SEAL, LK_FLAG_PLANT, 1, '\0'};
    test_proxy_arm(proxy(2), TEST_HOLD_REQUEST, copying);
    test_proxy_refuse(proxy(2), false);
    ASSERT_TRUE(eventually([&] { return proxy(2).counts().faults == 1; }));
    ASSERT_OK(obstacle.release());

    test_proxy_refuse(proxy(1), true);
    restart_empty(servers[1]);
    Client successor(url_of({servers[0].port(), servers[1].port(), servers[2].port()}, with_grace));
    ASSERT_OK(Hold(Lock(successor, "stock")).release());
    ASSERT_STATUS(lk_hold_check(hold), LK_UNAVAILABLE);

    test_proxy_deliver_held(proxy(2));
    ASSERT_TRUE(await_keys({2}, 1));
    test_proxy_refuse(proxy(1), false);
    lk_status_t status = LK_OK;
    EXPECT_TRUE(eventually([&] { return (status = lk_hold_check(hold)) != LK_UNAVAILABLE; }));
    EXPECT_STATUS(status, LK_LOST);
}

struct QuorumPlainRestart : Five {
    Losses losses;
    Client client{url("format=plain&watchdog_ms=600000")};
    Lock lock{client, "stock"};
    Hold hold{lock, losses.watch(waiting(TEST_PATIENCE_MS))};
};

TEST_F(QuorumPlainRestart, APlainHoldIsCopiedToEachServerThatReturnsAndLostWithAMajority)
{
    ASSERT_TRUE(await_keys(all, 1));
    for (int index : all) {
        restart_empty(servers[index]);
        ASSERT_TRUE(await_keys({index}, 1));
    }
    EXPECT_OK(lk_hold_check(hold));
    each({0, 1, 2}, test_server_kill);
    each({0, 1, 2}, restart_empty);
    EXPECT_TRUE(losses.await());
}

// The renewal is confirmed by a server that is dead before the other two have answered.
TEST_F(QuorumPlainRestart, APlainHoldIsNotCopiedFromAMajorityThatHasSinceLostAServer)
{
    ASSERT_TRUE(await_keys(all, 1));
    each({3, 4}, test_server_freeze);
    each({0, 1}, test_server_kill);
    servers[2].integer("PEXPIRE stock 100000");
    servers[2].integer("CLIENT KILL TYPE normal");
    eventually([&] { return servers[2].integer("PTTL stock") > 100000; }, 1000);
    test_server_kill(servers[2]);
    each({3, 4}, test_server_thaw);
    each({0, 1, 2}, restart_empty);
    EXPECT_TRUE(losses.await());
}

} // namespace
