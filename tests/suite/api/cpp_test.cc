// <latchkey/latchkey.hpp>
#include "types/types.h"

#include <latchkey/latchkey.hpp>
#include <mutex>
#include <shared_mutex>

using namespace api;
using namespace std::chrono;

namespace
{

lk_status_t thrown(const std::function<void()> &call)
{
    try {
        call();
    } catch (const latchkey::error &error) {
        EXPECT_STREQ(error.what(), lk_last_error());
        return error.status();
    }
    return LK_OK;
}

struct Cpp : OneServer {
    latchkey::client own{url().c_str()};
    latchkey::mutex stock{own, "stock"};
    latchkey::shared_mutex shared{own, "it"};
};

TEST_F(Cpp, UniqueLockWorksInEachForm)
{
    Hold other(rival_lock);
    Stopwatch waited;
    EXPECT_FALSE(std::unique_lock(stock, std::try_to_lock));
    EXPECT_FALSE(std::unique_lock(stock, microseconds(50001)));
    EXPECT_FALSE(std::unique_lock(stock, system_clock::now() + milliseconds(100)));
    EXPECT_GE(waited.ms(), 100);
    EXPECT_FALSE(std::unique_lock(stock, steady_clock::time_point::min()));
    EXPECT_STATUS(stock.check(), LK_NOT_OWNER);

    const uint64_t earlier = lk_hold_token(other);
    Task release([&] {
        EXPECT_TRUE(await_queue(server, "HW", "stock"));
        return other.release();
    });
    {
        std::unique_lock outer(stock, hours::max());
        ASSERT_TRUE(outer);
        std::scoped_lock inner(stock, shared);
        EXPECT_GT(stock.token(), earlier);
        EXPECT_OK(stock.check());
    }
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(Cpp, SharedLockWorksInEachFormAndDowngrades)
{
    Lock rival_read(handle(rival, "read"));
    {
        Hold writer(Lock(handle(rival, "write")));
        EXPECT_FALSE(std::shared_lock(shared, std::try_to_lock));
        EXPECT_FALSE(std::shared_lock(shared, duration<double>(0.02)));
        EXPECT_FALSE(std::shared_lock(shared, steady_clock::now() + milliseconds(20)));
    }
    std::unique_lock writing(shared);
    const uint64_t token = shared.token();
    std::shared_lock reading(shared);
    EXPECT_STATUS(probe(rival_read), LK_TIMEOUT);
    writing.unlock();
    EXPECT_OK(probe(rival_read));
    EXPECT_EQ(shared.shared().token(), token);
    EXPECT_STATUS(thrown([&] { writing.lock(); }), LK_DEADLOCK);
    reading.unlock();
    EXPECT_TRUE(std::shared_lock(shared, steady_clock::time_point::max()));
    EXPECT_EQ(queue(server), "");
}

TEST_F(Cpp, GuardShowsTheTokenAndTheLoss)
{
    latchkey::guard guard(latchkey::lockable(handle(own, "fair")), renewed(short_lease_ms));
    ASSERT_TRUE(guard);
    EXPECT_GT(guard.token(), 0U);
    EXPECT_EQ(guard.token(), lk_hold_token(guard.hold()));
    EXPECT_FALSE(guard.lost());
    server.command("FLUSHALL");
    EXPECT_TRUE(eventually([&] { return guard.lost(); }));
    EXPECT_STATUS(guard.unlock(), LK_LOST);
    EXPECT_FALSE(guard);
    EXPECT_STATUS(guard.unlock(), LK_NOT_OWNER);
}

TEST_F(Cpp, GuardUnlocksOnlyWhatItTook)
{
    {
        latchkey::guard outer(stock);
        EXPECT_TRUE(latchkey::guard(stock, seconds(0)));
        EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
    }
    Hold other(rival_lock, waiting(0));
    latchkey::guard busy(stock, milliseconds(20));
    EXPECT_FALSE(busy);
    EXPECT_EQ(busy.token(), 0U);
    EXPECT_STATUS(busy.check(), LK_NOT_OWNER);
}

TEST_F(Cpp, GuardNeverReturnsAnothersPermits)
{
    const latchkey::lockable pool(lk_semaphore_new(own, "it", 2));
    {
        latchkey::guard first(pool);
        latchkey::guard second(pool);
        EXPECT_OK(first.unlock());
        EXPECT_OK(second.check());
        EXPECT_EQ(queue(server), "H");
    }
    EXPECT_EQ(queue(server), "");
}

TEST_F(Cpp, FailuresOtherThanBusyThrow)
{
    EXPECT_STATUS(thrown([] { latchkey::client bad("nonsense"); }), LK_INVALID);
    EXPECT_STATUS(thrown([&] { latchkey::mutex bad(own, ""); }), LK_INVALID);
    latchkey::client hasty(url("timeout_ms=100&lazy_connect=true").c_str());
    test_server_kill(server);
    EXPECT_STATUS(thrown([&] { latchkey::mutex(hasty, "stock").try_lock(); }), LK_UNAVAILABLE);
}

} // namespace
