// Ending waits from outside.
#include "api/api.h"

#include <csignal>

using namespace api;

namespace
{

using Cancellation = BehindProxy;

TEST_F(Cancellation, EndsEveryWaitThatUsesItOnAnyClient)
{
    Cancel cancel;
    const lk_options_t options = cancellable(cancel);
    Hold hold(lock);
    Task local([&] { return lk_lock_with(lock, &options); });
    Task blocking([&] { return lk_lock_with(rival_lock, &options); });
    Pending pending(remote_lock, options);
    ASSERT_TRUE(await_claims(server, 3));
    lk_cancel(cancel);
    EXPECT_STATUS(local.join(), LK_CANCELLED);
    EXPECT_STATUS(blocking.join(), LK_CANCELLED);
    EXPECT_STATUS(pending.status(), LK_CANCELLED);
    EXPECT_TRUE(await_claims(server, 1));
}

TEST_F(Cancellation, SparesHoldsAndOtherWaitsAndEndsLaterOnes)
{
    Cancel cancel;
    const lk_options_t options = cancellable(cancel);
    Hold hold(lock, options);
    Pending first(rival_lock, options);
    Pending second(rival_lock);
    lk_cancel(cancel);
    EXPECT_STATUS(first.status(), LK_CANCELLED);
    EXPECT_STATUS(lk_lock_with(Lock(client, "free"), &options), LK_CANCELLED);
    EXPECT_OK(lk_hold_check(hold));
    EXPECT_OK(hold.release());
    EXPECT_OK(second.release());
}

TEST_F(Cancellation, WorksFromASignalHandlerOnTheWaitingThread)
{
    static std::atomic<lk_cancel_t *> target;
    Cancel cancel;
    target = cancel;
    auto previous = signal(SIGUSR1, [](int) { lk_cancel(target); });
    const lk_options_t options = cancellable(cancel);
    Hold hold(rival_lock);
    pthread_t waiter = pthread_self();
    // ThreadSanitizer may put a handler off until its thread's next call, hence the repeats.
    std::atomic<bool> returned{false};
    std::thread sender([&] {
        EXPECT_TRUE(await_claims(server, 2));
        eventually([&] { return pthread_kill(waiter, SIGUSR1) != 0 || returned; });
    });
    EXPECT_STATUS(lk_lock_with(lock, &options), LK_CANCELLED);
    returned = true;
    sender.join();
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR1, previous);
}

TEST_F(Cancellation, DoesNotWaitForASilentServer)
{
    Cancel cancel;
    const lk_options_t options = cancellable(cancel);
    Client patient(proxy.url("timeout_ms=15000"));
    Lock handle(patient, "stock");
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "FCALL");
    Task waiter([&] { return lk_lock_with(handle, &options); });
    ASSERT_TRUE(await_fault());
    Stopwatch waited;
    lk_cancel(cancel);
    EXPECT_STATUS(waiter.join(), LK_CANCELLED);
    EXPECT_LT(waited.ms(), slack_ms);

    int64_t calls = server.calls("fcall");
    test_proxy_deliver_held(proxy);
    ASSERT_TRUE(eventually([&] { return server.calls("fcall") > calls; }));
    EXPECT_TRUE(await_no_keys(server));
}

TEST_F(Cancellation, ObjectMayBeFreedWhileWaitsUseIt)
{
    Hold hold(rival_lock);
    Cancel unused;
    Cancel used;
    Pending spared(lock, cancellable(unused));
    Pending ended(lock, cancellable(used));
    unused.reset();
    lk_cancel(used);
    used.reset();
    EXPECT_STATUS(ended.status(), LK_CANCELLED);
    EXPECT_OK(hold.release());
    EXPECT_OK(spared.release());
}

TEST_F(Cancellation, ThousandsAtRandomInstantsLeaveNoKeysAndNoTraffic)
{
    constexpr int threads = 10;
    constexpr int total = 10000 / slowdown;
    static std::atomic<int> granted, cancelled;
    granted = cancelled = 0;
    in_parallel(threads, [&](int thread) {
        g_autoptr(GRand) random = g_rand_new_with_seed(thread);
        for (int i = 0; i < total / threads; i++) {
            Lock handle(thread % 2 ? client : rival, std::to_string(g_rand_int(random) % 16));
            Cancel cancel;
            const lk_options_t options = cancellable(cancel);
            ASSERT_OK(
                lk_acquire_async(handle, &options, [](lk_status_t status, lk_hold_t *hold, void *) {
                    if (hold)
                        lk_release_async(hold, nullptr, nullptr);
                    else
                        EXPECT_STATUS(status, LK_CANCELLED);
                    (hold ? granted : cancelled)++;
                }));
            if (i % 4 > 0)
                g_usleep(g_rand_int(random) % (1U << i % 12));
            lk_cancel(cancel);
        }
    });
    EXPECT_TRUE(eventually([] { return granted + cancelled == total; }));
    EXPECT_GT(cancelled, 0);
    EXPECT_TRUE(await_no_keys(server));
    EXPECT_TRUE(eventually([&] {
        int64_t calls = server.calls("fcall");
        test_sleep_ms(place_lease_ms / 2);
        return server.calls("fcall") == calls;
    }));
}

} // namespace
