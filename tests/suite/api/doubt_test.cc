// A holder is told when doubt begins and ends, and can wait it out.
#include "api/api.h"
#include "quorum/quorum.h"

#include <cstring>
#include <mutex>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace api;

namespace
{

const std::string grace = "restart_grace_ms=1000&timeout_ms=10000";

// What a hold's callbacks heard: "?" as doubt began, "." as it ended, and "x" for a loss.
class Heard
{
public:
    lk_options_t listen(lk_options_t options = waiting(TEST_PATIENCE_MS))
    {
        options.user_data = this;
        options.on_lost = [](const lk_hold_t *hold, void *self) {
            static_cast<Heard *>(self)->add('x', hold);
        };
        options.on_doubt = [](const lk_hold_t *hold, bool in_doubt, void *self) {
            static_cast<Heard *>(self)->add(in_doubt ? '?' : '.', hold);
        };
        return options;
    }
    std::string text() const
    {
        std::lock_guard<std::mutex> guard(mutex_);
        return text_;
    }
    // Waits for this to be the last thing heard. A loaded machine may add doubts of its own.
    testing::AssertionResult comes_to(char last) const
    {
        std::string seen;
        bool good = eventually([&] { return !(seen = text()).empty() && seen.back() == last; });
        for (size_t i = 0; i + (last == 'x') < seen.size(); i++)
            good &= seen[i] == "?."[i % 2];
        return testing::AssertionResult(good) << "heard \"" << seen << '"';
    }

    std::atomic<const lk_hold_t *> about{nullptr};

private:
    void add(char mark, const lk_hold_t *hold)
    {
        std::lock_guard<std::mutex> guard(mutex_);
        text_ += mark;
        about = hold;
    }

    mutable std::mutex mutex_;
    std::string text_;
};

struct HeardDoubt : testing::Test {
    void cut_off() const
    {
        test_proxy_blackhole(proxy, TEST_BOTH);
    }
    void heal() const
    {
        test_proxy_blackhole(proxy, TEST_NEITHER);
    }
    static bool falls_into_doubt(const lk_hold_t *hold)
    {
        return eventually([&] { return lk_hold_check(hold) == LK_UNAVAILABLE; });
    }

    Heard heard;
    Server server;
    Proxy proxy{server.port()};
    Client client{proxy.url(grace)};
    Lock lock{client, "stock"};
};

TEST_F(HeardDoubt, BeginsWithNoReplyAndEndsWhenRedisIsBack)
{
    std::atomic<int> doubts{0};
    static std::atomic<int> confirmations{0};
    lk_observe(
        client,
        [](const lk_event_t *event, void *count) {
            *static_cast<std::atomic<int> *>(count) += event->kind == LK_EVENT_DOUBT;
            confirmations += event->kind == LK_EVENT_CONFIRMED;
        },
        &doubts);
    Hold hold(lock, heard.listen());
    for (int round = 1; round <= 2; round++) {
        cut_off();
        EXPECT_TRUE(heard.comes_to('?'));
        EXPECT_STATUS(lk_hold_await(hold, 0), LK_UNAVAILABLE);
        EXPECT_STATUS(lk_hold_await(hold, 30), LK_UNAVAILABLE);
        EXPECT_TRUE(contains(lk_last_error(), "in doubt"));
        Task waiter([&] { return lk_hold_await(hold, LK_FOREVER); });
        heal();
        EXPECT_OK(waiter.join());
        EXPECT_TRUE(heard.comes_to('.'));
        EXPECT_TRUE(eventually([&] { return doubts >= round && confirmations >= round; }));
    }
    EXPECT_EQ(heard.about, hold);
    EXPECT_OK(hold.release());
    const std::string metrics = adopt_text(lk_metrics(client));
    client.reset();
    EXPECT_TRUE(contains(metrics,
                         "latchkey_doubts_total{type=\"mutex\"} " + std::to_string(doubts) + "\n"));
    EXPECT_STATUS(lk_hold_await(nullptr, 0), LK_INVALID);
}

TEST_F(HeardDoubt, ThatEndsInALossIsNotSaidToEnd)
{
    Hold hold(lock, heard.listen(renewed(4000)));
    cut_off();
    ASSERT_TRUE(falls_into_doubt(hold));
    EXPECT_STATUS(lk_hold_await(hold, LK_FOREVER), LK_LOST);
    EXPECT_TRUE(heard.comes_to('x'));
    EXPECT_TRUE(contains(heard.text(), "?x"));
    heal();
}

// Otherwise the last word that the application hears would be to go on.
TEST_F(HeardDoubt, ALossDoesNotOvertakeTheEndOfADoubt)
{
    static std::atomic<bool> ending, ended, lost_after;
    ending = ended = lost_after = false;
    lk_options_t options = renewed(4000);
    options.on_lost = [](const lk_hold_t *, void *) { lost_after = ended.load(); };
    options.on_doubt = [](const lk_hold_t *hold, bool in_doubt, void *) {
        if (in_doubt)
            return;
        ending = true;
        EXPECT_TRUE(eventually([&] { return lk_hold_check(hold) == LK_LOST; }));
        test_sleep_ms(100);
        ended = true;
    };
    const Hold hold(lock, options);
    cut_off();
    ASSERT_TRUE(falls_into_doubt(hold));
    test_sleep_ms(50);
    heal();
    ASSERT_TRUE(eventually([&] { return ending.load(); }));
    cut_off();
    EXPECT_TRUE(eventually([&] { return lost_after.load(); }));
    heal();
}

TEST_F(HeardDoubt, AThreadThatExitsWaitsBrieflyForItsCallback)
{
    static std::atomic<bool> entered, joined;
    entered = joined = false;
    lk_options_t options = waiting(TEST_PATIENCE_MS);
    options.lease_ms = 300;
    options.on_lost = [](const lk_hold_t *, void *) {
        entered = true;
        EXPECT_TRUE(eventually([] { return joined.load(); }));
    };
    Stopwatch exiting;
    in_parallel(1, [&](int) {
        EXPECT_OK(lk_lock_with(lock, &options));
        EXPECT_TRUE(eventually([] { return entered.load(); }));
        exiting = Stopwatch();
    });
    joined = true;
    EXPECT_GE(exiting.ms(), 99);
}

TEST_F(HeardDoubt, CloseEndsAWaitAndAChildDoesNotBeginOne)
{
    Hold hold(lock, heard.listen());
    cut_off();
    ASSERT_TRUE(heard.comes_to('?'));
    const pid_t child = fork();
    if (child == 0)
        _exit(lk_hold_await(hold, LK_FOREVER) != LK_LOST || hold.release() != LK_LOST);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);

    Task waiter([&] { return lk_hold_await(hold, LK_FOREVER); });
    client.reset();
    EXPECT_STATUS(waiter.join(), LK_LOST);
    EXPECT_TRUE(heard.comes_to('x'));
}

TEST_F(HeardDoubt, MultiLockIsInDoubtWhileAnyMemberIsEvenOneThatWasHeldBefore)
{
    Proxy second(server.port());
    Client other(second.url(grace));
    Lock far(other, "far");
    lk_lock_t *const members[] = {lock, far};
    Lock both(lk_multi_new(members, 2));
    Heard heard_singly;
    const lk_options_t single = heard_singly.listen();
    const lk_options_t options = heard.listen();
    ASSERT_OK(lk_lock_with(lock, &single));
    ASSERT_OK(lk_lock_with(both, &options));
    const lk_hold_t *hold = lk_current_hold(both);

    cut_off();
    EXPECT_TRUE(heard.comes_to('?'));
    test_proxy_blackhole(second, TEST_BOTH);
    EXPECT_TRUE(falls_into_doubt(lk_hold_member(hold, 1)));
    EXPECT_STATUS(lk_hold_await(lk_hold_member(hold, 1), 1), LK_UNAVAILABLE);
    const std::string before = heard.text();
    heal();
    EXPECT_TRUE(heard_singly.comes_to('.'));
    EXPECT_STATUS(lk_hold_await(hold, 50), LK_UNAVAILABLE);
    EXPECT_EQ(heard.text(), before);
    test_proxy_blackhole(second, TEST_NEITHER);
    EXPECT_OK(lk_hold_await(hold, LK_FOREVER));
    EXPECT_TRUE(heard.comes_to('.'));
    EXPECT_EQ(heard.about, hold);
    EXPECT_OK(lk_unlock(both));
    EXPECT_OK(lk_unlock(lock));
}

TEST_F(HeardDoubt, CallbacksRunInTheApplicationsLoopAndNotAfterTheRelease)
{
    Client looped(proxy.url(grace + "&callback_threads=0"));
    Heard never;
    Hold kept(Lock(looped, "kept"), heard.listen());
    Hold released(Lock(looped, "released"), never.listen());
    cut_off();
    ASSERT_TRUE(falls_into_doubt(kept));
    EXPECT_STATUS(lk_hold_await(kept, 1), LK_UNAVAILABLE);
    heal();
    EXPECT_OK(lk_hold_await(kept, LK_FOREVER));
    EXPECT_OK(released.release());
    EXPECT_EQ(heard.text(), "");
    EXPECT_TRUE(eventually([&] { return lk_run_callbacks(looped), heard.text().size() > 1; }));
    EXPECT_EQ(heard.text().substr(0, 2), "?.");
    EXPECT_EQ(never.text(), "");
}

using QuorumDoubt = quorum::Five;

TEST_F(QuorumDoubt, LastsWhileAMajorityIsSilent)
{
    Heard heard;
    Client client(url("restart_grace_ms=1000"));
    Hold hold(Lock(client, "stock"), heard.listen());
    // The grant needed only three servers, but the last two and the first must all have sealed the
    // claim. Another lock's cycle follows the seal on each connection.
    ASSERT_TRUE(await_keys(all, 1));
    Hold other(Lock(client, "other"));
    ASSERT_TRUE(await_keys(all, 2));
    ASSERT_OK(other.release());
    ASSERT_TRUE(await_keys(all, 1));
    each({0, 1, 2}, test_server_freeze);
    EXPECT_TRUE(heard.comes_to('?'));
    each({0}, test_server_thaw);
    EXPECT_OK(lk_hold_await(hold, LK_FOREVER));
    EXPECT_TRUE(heard.comes_to('.'));
    each({1, 2}, test_server_thaw);
}

// The first `size` bytes of a struct, with a page behind them that cannot be read.
template <typename T> const T *cut_short(T whole, size_t size)
{
    const auto page = static_cast<size_t>(getpagesize());
    char *const pages = static_cast<char *>(
        mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + page, page, PROT_NONE);
    whole.size = size;
    return static_cast<const T *>(memcpy(pages + page - size, &whole, size));
}

using EarlierRelease = OneServer;

TEST_F(EarlierRelease, ItsShorterOptionsWorkAndAreNotReadPastTheirEnd)
{
    const lk_options_t options = fixed_lease(60000);
    Hold hold(lock, *cut_short(options, offsetof(lk_options_t, on_doubt)));
    EXPECT_GT(lk_hold_remaining_ms(hold), 30000);
    EXPECT_STATUS(lk_lock_with(lock, cut_short(options, offsetof(lk_options_t, label))),
                  LK_INVALID);
}

} // namespace
