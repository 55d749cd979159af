// The fast paths really are taken, judged by counting commands rather than by timing.
#include "api/api.h"

using namespace api;

namespace
{

using Traffic = BehindProxy;

TEST_F(Traffic, UncontendedCycleIsTwoCallsAndReentryIsNone)
{
    EXPECT_OK(probe(lock));
    int64_t calls = server.calls("fcall");
    Stopwatch cycling;
    for (int i = 0; i < 50; i++) {
        for (int depth = 0; depth < 10; depth++)
            ASSERT_OK(lk_lock(lock));
        EXPECT_OK(lk_hold_check(lk_current_hold(lock)));
        for (int depth = 0; depth < 10; depth++)
            ASSERT_OK(lk_unlock(lock));
    }
    // A hold that a slow machine stretches past 50 ms checks on its claim.
    EXPECT_LE(server.calls("fcall") - calls, 100 + cycling.ms() / 25);
}

TEST_F(Traffic, CallsThatArriveTogetherShareARoundTrip)
{
    constexpr int threads = 200;
    ASSERT_OK(probe(lock));
    const int64_t calls = server.calls("fcall");
    std::atomic<int> started{0};
    std::vector<lk_hold_t *> holds(threads);
    test_server_freeze(server);
    Task asking([&] {
        in_parallel(threads, [&](int thread) {
            const Lock own(client, std::to_string(thread));
            started++;
            EXPECT_OK(lk_acquire(own, nullptr, &holds[thread]));
        });
        return LK_OK;
    });
    EXPECT_TRUE(eventually([&] { return started == threads; }));
    test_server_thaw(server);
    asking.join();
    EXPECT_LT(server.calls("fcall") - calls, threads / 4);
    for (lk_hold_t *hold : holds)
        EXPECT_OK(lk_release(hold));
}

TEST_F(Traffic, ThreadsOfOneClientShareAClaimAndPassItOn)
{
    constexpr int waiters = 500;
    static std::atomic<int> served;
    served = 0;
    Hold hold(lock);
    for (int i = 0; i < waiters; i++) {
        ASSERT_OK(lk_acquire_async(lock, nullptr, [](lk_status_t status, lk_hold_t *next, void *) {
            ASSERT_OK(status);
            lk_release_async(next, nullptr, nullptr);
            served++;
        }));
    }
    EXPECT_EQ(claims(server), 1);
    int64_t calls = server.calls("fcall");
    Stopwatch serving;
    EXPECT_OK(hold.release());
    ASSERT_TRUE(eventually([] { return served == waiters; }));
    // A burst lasts about 2 ms, so a slow machine needs more of them.
    EXPECT_LT(server.calls("fcall") - calls, waiters / 10 + serving.ms());
}

TEST_F(Traffic, RenewalsGoInBatches)
{
    constexpr int holds = 500;
    std::vector<std::unique_ptr<Pending>> held;
    for (int i = 0; i < holds; i++)
        held.emplace_back(new Pending(Lock(client, std::to_string(i)), renewed(3000)));
    ASSERT_TRUE(await_claims(server, holds));
    int64_t calls = server.calls("fcall");
    test_sleep_ms(3200);
    EXPECT_LT(server.calls("fcall") - calls, holds);
    for (auto &pending : held)
        EXPECT_OK(pending->release());
}

TEST_F(Traffic, HundredWaitersAreNearlySilent)
{
    Hold hold(lock);
    std::vector<std::unique_ptr<Pending>> waiters;
    for (int i = 0; i < 100; i++)
        waiters.emplace_back(new Pending(rival_lock));
    ASSERT_TRUE(await_claims(server, 2));
    int64_t calls = server.calls("fcall");
    clock_t cpu = clock();
    Stopwatch waited;
    test_sleep_ms(place_lease_ms + 1000);
    EXPECT_LT(server.calls("fcall") - calls, 4 * waited.ms() / 1000);
    EXPECT_LT(clock() - cpu, CLOCKS_PER_SEC / 5);
    EXPECT_OK(hold.release());
    for (auto &waiter : waiters)
        EXPECT_OK(waiter->release());
}

// How often the library's threads have gone to sleep.
int64_t library_wake_ups()
{
    int64_t total = 0;
    for (const std::string &id : thread_ids())
        if (g_regex_match_simple("^(lk|latchkey)-", thread_status(id, "Name:").c_str(), {}, {}))
            total += std::stoll("0" + thread_status(id, "voluntary_ctxt_switches:"));
    return total;
}

TEST(IdleClient, SendsNothingAndNeverWakes)
{
    Server server;
    Proxy proxy(server.port());
    Client client(proxy.url("restart_grace_ms=1000&watchdog_ms=1500"));
    Client rival(server.url());
    Hold hold(Lock(rival, "stock"));
    Pending waiter(Lock(client, "stock"));
    ASSERT_TRUE(await_claims(server, 2));
    EXPECT_OK(hold.release());
    EXPECT_OK(waiter.release());

    ASSERT_GT(library_wake_ups(), 0);
    // Timers that were set while it was busy may still run out.
    int64_t activity = 0;
    Stopwatch quiet;
    EXPECT_TRUE(eventually([&] {
        test_sleep_ms(100);
        const int64_t so_far = proxy.counts().request_bytes + library_wake_ups();
        if (so_far != activity)
            quiet = Stopwatch();
        activity = so_far;
        return quiet.ms() >= 2500;
    }));
}

} // namespace
