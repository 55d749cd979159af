// What a quorum offers while a majority is well, and how it fails when none is.
#include "quorum/quorum.h"

using namespace api;
using namespace quorum;

namespace
{

using Quorum = EachFormat<Five>;
FOR_EACH(Quorum, "native", "plain");
using NativeQuorum = Five;

TEST_P(Quorum, IsAReentrantMutexThatLeavesNothingBehind)
{
    Client client(url()), rival(url());
    Lock lock(client, "stock"), rival_lock(rival, "stock");
    ASSERT_OK(lk_trylock(lock, 0));
    ASSERT_OK(lk_trylock(lock, 0));
    EXPECT_EQ(lk_hold_token(lk_current_hold(lock)) == 0, format == "plain");
    EXPECT_TRUE(await_keys(all, 1));
    EXPECT_OK(lk_unlock(lock));
    EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);

    Pending waiter(rival_lock);
    EXPECT_OK(lk_unlock(lock));
    EXPECT_OK(waiter.status());
    EXPECT_OK(waiter.release());
    EXPECT_OK(probe(lock));
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_P(Quorum, RenewsWhileTheMinorityThatIsDownChanges)
{
    each({3, 4}, test_server_kill);
    Client client(url());
    Lock lock(client, "stock");
    Hold hold(lock, renewed(short_lease_ms));
    each({3, 4}, restart_empty);
    ASSERT_TRUE(await_keys(all, 1));
    each({0, 1}, test_server_freeze);

    Client rival(url());
    EXPECT_STATUS(lk_trylock(Lock(rival, "stock"), 2 * short_lease_ms), LK_TIMEOUT);
    EXPECT_OK(lk_hold_check(hold));
    EXPECT_OK(hold.release());
}

TEST_P(Quorum, NeverWaitsForTwoFrozenServers)
{
    Client early(url());
    Lock early_lock(early, "stock");
    warm_up(early_lock);
    each({0, 3}, test_server_freeze);

    Stopwatch watch;
    {
        Client late(url());
        Lock late_lock(late, "stock");
        for (int i = 0; i < 100; i++) {
            Hold hold(i % 2 ? early_lock : late_lock, waiting(0));
            ASSERT_STATUS(probe(i % 2 ? late_lock : early_lock), LK_TIMEOUT);
            ASSERT_OK(hold.release());
        }
    }
    EXPECT_LT(watch.ms(), 10000) << "that is one timeout";

    // What they were sent before the client noticed is undone, and nothing has piled up for them.
    const int64_t calls_before = servers[1].calls("fcall");
    each({0, 3}, test_server_thaw);
    warm_up(early_lock);
    EXPECT_LT(servers[0].calls("fcall"), calls_before / 8);
}

TEST_P(Quorum, IsUnavailableWithThreeFrozenAndUndoesEveryGrant)
{
    Client client(url("timeout_ms=1000"));
    Lock lock(client, "stock");
    warm_up(lock);
    const int64_t calls_before = servers[4].calls("fcall");
    each({2, 3, 4}, test_server_freeze);
    Stopwatch watch;
    EXPECT_STATUS(lk_trylock(lock, 0), LK_UNAVAILABLE);
    EXPECT_LT(watch.ms(), default_timeout_ms + slack_ms);
    EXPECT_TRUE(await_keys({0, 1}, 0));
    EXPECT_STATUS(try_connect(url("timeout_ms=1000")), LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "3 of 5 servers"));

    // They grant it when they thaw, long after its connection was given up.
    each({2, 3, 4}, test_server_thaw);
    EXPECT_TRUE(eventually([&] { return servers[4].calls("fcall") >= calls_before + 2; }));
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_P(Quorum, TellsBusyFromUnreachable)
{
    Client client(url()), rival(url("timeout_ms=1000"));
    Lock lock(client, "stock"), rival_lock(rival, "stock");
    Hold hold(lock);
    ASSERT_TRUE(await_keys(all, 1));
    each({0, 1}, test_server_kill);
    EXPECT_STATUS(lk_trylock(rival_lock, 200), LK_TIMEOUT);
    each({2}, test_server_kill);
    EXPECT_STATUS(lk_trylock(rival_lock, 0), LK_UNAVAILABLE);
    each({0, 1, 2}, restart_empty);
}

TEST_P(Quorum, UndoesAGrantThatComesAfterTheRelease)
{
    Client client(url("", {4}));
    Lock lock(client, "stock");
    warm_up(lock);
    const char *write = format == "native" ? "rpush" : "set";
    const int64_t writes_before = servers[4].calls(write);
    test_proxy_arm(proxy(4), TEST_HOLD_REQUEST, "_grow");
    Hold hold(lock);
    ASSERT_TRUE(eventually([&] { return proxy(4).counts().faults == 1; }));
    EXPECT_OK(hold.release());
    test_proxy_deliver_held(proxy(4));
    EXPECT_TRUE(eventually([&] { return servers[4].calls(write) > writes_before; }));
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_P(Quorum, FinishesItsReleasesBeforeItCloses)
{
    constexpr int64_t patience_ms = 250;
    for (int index : {3, 4})
        test_proxy_delay(proxy(index), TEST_REPLIES, 20);
    // A close that a loaded machine has kept for that long may rightly have given a server up.
    ASSERT_TRUE(eventually([&] {
        for (const Server &server : servers)
            server.command("FLUSHALL");
        Client client(url("", {3, 4}));
        const Lock lock(client, "stock");
        warm_up(lock);
        const Stopwatch watch;
        EXPECT_OK(probe(lock));
        client.reset();
        return watch.ms() < patience_ms;
    }));
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_P(Quorum, FailsAnAttemptWhoseDecidingReplyComesAfterTheLease)
{
    Client client(url("", {2, 3, 4}));
    Lock lock(client, "stock");
    warm_up(lock);
    for (int index : {2, 3, 4})
        test_proxy_delay(proxy(index), TEST_REPLIES, 400);
    lk_options_t options = fixed_lease(300);
    options.wait_ms = 0;
    EXPECT_STATUS(lk_lock_with(lock, &options), LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "too late"));
}

TEST_P(Quorum, CountsValidityFromTheRequest)
{
    Client client(url("", {2, 3, 4}));
    Lock lock(client, "stock");
    warm_up(lock);
    for (int index : {2, 3, 4})
        test_proxy_delay(proxy(index), TEST_REPLIES, 300);
    Hold hold(lock, fixed_lease(10000));
    EXPECT_LE(lk_hold_remaining_ms(hold), 10000 - 300);
}

TEST_P(Quorum, LosesAHoldThatAMajorityNoLongerHas)
{
    Losses losses;
    Client client(url());
    Lock lock(client, "stock");
    Hold hold(lock, losses.watch(renewed(2 * short_lease_ms)));
    ASSERT_TRUE(await_keys(all, 1));
    // Between two deletions it still has a majority, and may be copied back.
    EXPECT_TRUE(eventually([&] {
        for (int index : {0, 2, 4})
            servers[index].command("DEL %s", key().c_str());
        return losses.count > 0;
    }));
    EXPECT_STATUS(hold.release(), LK_LOST);
    EXPECT_TRUE(await_keys(all, 0));
}

TEST_P(Quorum, IsNotBlockedByOtherDataOnAMinority)
{
    Client client(url());
    Lock lock(client, "stock");
    for (int index : {0, 1})
        servers[index].command("SADD %s member", key().c_str());
    EXPECT_OK(probe(lock));
    ASSERT_TRUE(await_keys({2, 3, 4}, 0));
    servers[2].command("SADD %s member", key().c_str());
    EXPECT_STATUS(probe(lock), LK_MISMATCH);
    EXPECT_TRUE(await_keys({3, 4}, 0));
}

TEST_F(NativeQuorum, PassesTheLockAmongThreads)
{
    Client client(url());
    Lock lock(client, "stock");
    constexpr int threads = 8, rounds = 200;
    uint64_t last_token = 0;
    int passes = 0;
    in_parallel(threads, [&](int) {
        for (int i = 0; i < rounds; i++) {
            ASSERT_OK(lk_lock(lock));
            const uint64_t token = lk_hold_token(lk_current_hold(lock));
            EXPECT_GT(token, last_token);
            passes += token == last_token + 1;
            last_token = token;
            ASSERT_OK(lk_unlock(lock));
        }
    });
    EXPECT_GT(passes, 0);
}

// Each holder is a new client, which knows no earlier ticket, and reaches only one majority.
TEST_F(NativeQuorum, TokensRiseAcrossMajoritiesWhoseClocksAreHoursApart)
{
    const int hours[] = {5, -3, 0, -7, 1};
    for (int index : all) {
        test_server_restart_with_own_clock(servers[index]);
        test_server_shift_clock(servers[index], int64_t{3600000} * hours[index]);
    }
    const Indices cut_off[] = {{3, 4}, {0, 1}, {0, 2}, {2, 4}, {0, 4}, {1, 3}, {0, 3}};
    uint64_t last_token = 0;
    bool expires = false;
    for (const Indices &minority : cut_off) {
        for (int index : minority)
            test_proxy_refuse(proxy(index), true);
        Client client(url("", minority));
        Lock lock(client, "stock");
        if ((expires = !expires)) {
            Locker dying(url("watchdog_ms=500", minority));
            ASSERT_EQ(dying.ask("lock"), lk_status_name(LK_OK));
            test_child_kill(dying);
        }
        Hold hold(lock);
        EXPECT_GT(lk_hold_token(hold), last_token);
        last_token = lk_hold_token(hold);
    }
}

// As redsync has it: the bare name, the same value on every server, and compare-and-delete.
TEST_F(NativeQuorum, SharesPlainLocksWithOtherRedlockClients)
{
    Client client(url("format=plain"));
    Lock lock(client, "stock");
    for (int index : {0, 1, 2})
        servers[index].command("SET stock theirs NX PX 60000");
    EXPECT_STATUS(probe(lock), LK_TIMEOUT);
    EXPECT_TRUE(await_keys({3, 4}, 0));

    servers[2].command("DEL stock");
    Hold hold(lock);
    const std::string value = servers[2].command("GET stock");
    for (int index : {2, 3, 4}) {
        EXPECT_EQ(servers[index].command("GET stock"), value);
        EXPECT_GT(servers[index].integer("PTTL stock"), 0);
    }
    EXPECT_OK(hold.release());
    EXPECT_TRUE(await_keys({2, 3, 4}, 0));
    for (int index : {0, 1})
        EXPECT_EQ(servers[index].command("GET stock"), "theirs");
}

struct Listing {
    std::vector<std::string> names;
    uint64_t ticket = 0;

    static bool add(const lk_claim_info_t *claim, void *data)
    {
        static_cast<Listing *>(data)->names.emplace_back(claim->name);
        static_cast<Listing *>(data)->ticket = claim->ticket;
        return true;
    }
};

TEST_P(Quorum, ListsEachLockOnceAndForcesItWithAMinorityDown)
{
    Losses losses;
    Client client(url());
    Lock lock(client, "stock"), other(client, "other");
    Hold hold(lock, losses.watch(renewed(2 * short_lease_ms))), other_hold(other);
    ASSERT_TRUE(await_keys(all, 2));
    each({0}, test_server_kill);
    each({3}, test_server_freeze);

    Client admin(url("timeout_ms=1500"));
    Listing listed, shown;
    EXPECT_OK(lk_list(admin, nullptr, Listing::add, &listed));
    std::sort(listed.names.begin(), listed.names.end());
    EXPECT_EQ(listed.names, (std::vector<std::string>{"other", "stock"}));
    EXPECT_OK(lk_inspect(admin, "stock", Listing::add, &shown));
    EXPECT_EQ(shown.names.size(), 1U);
    EXPECT_EQ(shown.ticket, lk_hold_token(hold) >> 10);

    size_t removed = 0;
    EXPECT_OK(lk_force_unlock(admin, "stock", 0, &removed));
    EXPECT_EQ(removed, 1U);
    EXPECT_TRUE(losses.await());
    EXPECT_OK(probe(Lock(admin, "stock")));
    EXPECT_OK(lk_hold_check(other_hold));
}

TEST_P(Quorum, ShowsNoHolderForAClaimOnAMinority)
{
    Client client(url());
    Locker dead(url());
    ASSERT_EQ(dead.ask("lock"), lk_status_name(LK_OK));
    ASSERT_TRUE(await_keys(all, 1));
    test_child_kill(dead);
    for (int index : {0, 2, 4})
        servers[index].command("FLUSHDB");
    EXPECT_TRUE(eventually([&] {
        Listing listed;
        return lk_list(client, nullptr, Listing::add, &listed) == LK_OK && listed.names.empty();
    }));
    EXPECT_OK(Hold(Lock(client, "stock")).release());
}

} // namespace
