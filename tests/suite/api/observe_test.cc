// What lk_observe() reports.
#include "api/api.h"

#include <mutex>

using namespace api;

namespace
{

struct Seen {
    lk_event_kind_t kind;
    lk_status_t status;
    std::string name, type, message;
    int64_t elapsed_us;
};

// A base of the fixture, so that it outlives the clients.
struct Journal {
    std::mutex mutex;
    std::vector<Seen> events;

    static void record(const lk_event_t *event, void *data)
    {
        auto *journal = static_cast<Journal *>(data);
        std::lock_guard<std::mutex> guard(journal->mutex);
        journal->events.push_back({event->kind, event->status, event->name, event->type,
                                   event->message, event->elapsed_us});
    }

    Seen first(lk_event_kind_t kind)
    {
        Seen found{};
        EXPECT_TRUE(eventually([&] {
            std::lock_guard<std::mutex> guard(mutex);
            for (const Seen &event : events) {
                found = event;
                if (event.kind == kind)
                    return true;
            }
            return false;
        })) << lk_event_name(kind);
        return found;
    }
};

struct Observer : Journal, BehindProxy {
    Observer()
    {
        lk_observe(remote, record, static_cast<Journal *>(this));
    }
};

TEST_F(Observer, SeesAcquireAndReleaseInOrderButNoReentry)
{
    ASSERT_OK(lk_lock(remote_lock));
    ASSERT_OK(lk_lock(remote_lock));
    test_sleep_ms(50);
    lk_unlock(remote_lock);
    lk_unlock(remote_lock);
    remote.reset();
    ASSERT_EQ(events.size(), 2U);
    EXPECT_STREQ(lk_event_name(events[0].kind), "acquire");
    EXPECT_STREQ(lk_event_name(events[1].kind), "release");
    EXPECT_GE(events[1].elapsed_us, 50000);
    for (const Seen &event : events) {
        EXPECT_OK(event.status);
        EXPECT_EQ(event.name + "," + event.type + "," + event.message, "stock,mutex,");
    }
}

TEST_F(Observer, SeesAFailedWaitWithItsLengthAndCause)
{
    Hold hold(lock);
    EXPECT_STATUS(lk_trylock(remote_lock, 1000), LK_TIMEOUT);
    std::string cause = lk_last_error();
    Seen event = first(LK_EVENT_ACQUIRE);
    EXPECT_STATUS(event.status, LK_TIMEOUT);
    EXPECT_GE(event.elapsed_us, 999000);
    EXPECT_EQ(event.message, cause);
}

TEST_F(Observer, SeesAnOutageAndWhatItCosts)
{
    const std::string address = "127.0.0.1:" + std::to_string(proxy.port());
    Hold hold(remote_lock, renewed(2 * short_lease_ms));
    take_down();
    EXPECT_EQ(first(LK_EVENT_DISCONNECTED).name, address);
    EXPECT_STATUS(first(LK_EVENT_RENEW_FAILED).status, LK_UNAVAILABLE);
    Seen lost = first(LK_EVENT_LOST);
    EXPECT_EQ(lost.name, "stock");
    EXPECT_NE(lost.message, "");
    heal();
    Hold again(Lock(remote, "other"));
    EXPECT_EQ(first(LK_EVENT_RECONNECTED).name, address);
}

TEST_F(Observer, SeesALossThatOnlyTheReleaseFinds)
{
    Hold hold(remote_lock, fixed_lease(600000));
    ASSERT_TRUE(await_listeners(server, 1));
    server.command("FLUSHALL");
    EXPECT_STATUS(hold.release(), LK_LOST);
    EXPECT_EQ(first(LK_EVENT_LOST).name, "stock");
}

TEST_F(Observer, SeesNoLossWhenARepeatedReleaseFindsItsWorkDone)
{
    Hold hold(remote_lock, fixed_lease(600000));
    test_proxy_blackhole(proxy, TEST_REPLIES);
    EXPECT_STATUS(hold.release(), LK_UNAVAILABLE);
    first(LK_EVENT_DISCONNECTED);
    heal();
    EXPECT_OK(lk_shutdown(remote, TEST_PATIENCE_MS));
    remote.reset();
    for (const Seen &event : events)
        EXPECT_NE(event.kind, LK_EVENT_LOST);
}

TEST_F(Observer, SeesNothingOnceRemoved)
{
    lk_observe(remote, nullptr, nullptr);
    EXPECT_OK(Hold(remote_lock).release());
    remote.reset();
    EXPECT_EQ(events.size(), 0U);
}

TEST_F(Observer, IsCalledForOneEventAtATimeAndMissesNone)
{
    static std::atomic<int> inside, seen;
    inside = seen = 0;
    Client wide(url("callback_threads=4"));
    lk_observe(
        wide,
        [](const lk_event_t *, void *) {
            EXPECT_EQ(++inside, 1);
            std::this_thread::yield();
            seen++;
            inside--;
        },
        nullptr);
    in_parallel(4, [&](int thread) {
        for (int i = 0; i < 100; i++)
            EXPECT_OK(probe(Lock(wide, std::to_string(thread))));
    });
    wide.reset();
    EXPECT_EQ(seen, 800);
}

} // namespace
