// Who holds a mutex, under both kinds of ownership.
#include "api/api.h"

using namespace api;

namespace
{

using Mutex = EachFormat<OneServer>;
FOR_EACH_FORMAT(Mutex);

TEST_P(Mutex, ExcludesOtherClientsUntilUnlockedAndLeavesNothing)
{
    ASSERT_OK(lk_lock(lock));
    EXPECT_OK(lk_hold_check(lk_current_hold(lock)));
    EXPECT_STATUS(lk_trylock(rival_lock, 0), LK_TIMEOUT);
    EXPECT_TRUE(contains(lk_last_error(), "stock"));
    EXPECT_OK(lk_unlock(lock));
    EXPECT_EQ(lock_keys(server).size(), 0U);
    EXPECT_OK(probe(rival_lock));
}

TEST_P(Mutex, BelongsToTheThreadThatLockedIt)
{
    ASSERT_OK(lk_lock(lock));
    in_parallel(1, [&](int) {
        EXPECT_EQ(lk_hold_count(lock), 0U);
        EXPECT_EQ(lk_current_hold(lock), nullptr);
        EXPECT_STATUS(lk_trylock(lock, 0), LK_TIMEOUT);
        EXPECT_STATUS(lk_unlock(lock), LK_NOT_OWNER);
    });
    EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
    EXPECT_OK(lk_unlock(lock));
}

TEST_P(Mutex, IsFreeOnlyAfterAsManyUnlocksAsLocksOnAnyHandle)
{
    Lock same(client, "stock");
    ASSERT_OK(lk_lock(lock));
    ASSERT_OK(lk_trylock(same, 0));
    ASSERT_OK(lk_lock_with(lock, nullptr));
    EXPECT_EQ(lk_current_hold(same), lk_current_hold(lock));
    for (unsigned count = 3; count > 0; count--) {
        EXPECT_EQ(lk_hold_count(lock), count);
        EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
        EXPECT_OK(lk_unlock(same));
    }
    EXPECT_EQ(lk_current_hold(lock), nullptr);
    EXPECT_OK(probe(rival_lock));
}

TEST_P(Mutex, OtherNamesAndPrefixesAreOtherLocks)
{
    Hold hold(lock);
    EXPECT_OK(probe(Lock(client, "stock2")));
    EXPECT_OK(probe(Lock(rival, "Stock")));
    Client tenant(url("prefix=tenant:"));
    Hold theirs(Lock(tenant, "stock"), waiting(0));
    EXPECT_TRUE(contains(server.command("KEYS tenant:*"), "stock"));
}

TEST_P(Mutex, HoldObjectsAreNotReentrant)
{
    Hold first_coroutine(lock);
    EXPECT_STATUS(probe(lock), LK_TIMEOUT);
    EXPECT_STATUS(lk_trylock(lock, 0), LK_TIMEOUT);
    EXPECT_STATUS(lk_unlock(lock), LK_NOT_OWNER);
    EXPECT_OK(first_coroutine.release());

    ASSERT_OK(lk_lock(lock));
    EXPECT_STATUS(probe(lock), LK_TIMEOUT);
    EXPECT_OK(lk_unlock(lock));
}

TEST_P(Mutex, HoldObjectOutlivesItsThreadAndAnotherReleasesIt)
{
    lk_hold_t *hold = nullptr;
    ASSERT_OK(Task([&] { return lk_acquire(lock, nullptr, &hold); }).join());
    EXPECT_EQ(lk_hold_member(hold, 0), hold);
    EXPECT_EQ(lk_hold_member(hold, 1), nullptr);
    EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
    EXPECT_OK(lk_release(hold));
    EXPECT_OK(probe(rival_lock));
}

TEST_P(Mutex, WrongUnlocksAreToldApartAndSpareTheHolder)
{
    const lk_options_t brief = fixed_lease(short_lease_ms);
    ASSERT_OK(lk_lock_with(lock, &brief));
    Hold successor(rival_lock);
    EXPECT_STATUS(lk_unlock(lock), LK_LOST);
    EXPECT_STATUS(lk_unlock(lock), LK_NOT_OWNER);
    EXPECT_STATUS(lk_trylock(lock, 0), LK_TIMEOUT);
    EXPECT_STATUS(lk_unlock(lock), LK_NOT_OWNER);
    EXPECT_STATUS(probe(lock), LK_TIMEOUT);
    EXPECT_OK(successor.release());
}

TEST_P(Mutex, HoldsAndWaitsOutliveTheirHandles)
{
    ASSERT_OK(lk_lock(lock));
    lock.reset();
    Pending waiter(rival_lock);
    rival_lock.reset();
    EXPECT_OK(lk_unlock(Lock(client, "stock")));
    EXPECT_OK(waiter.release());
}

TEST_P(Mutex, ThreadThatExitsReleasesAllItHolds)
{
    Lock other(client, "other");
    in_parallel(1, [&](int) {
        EXPECT_OK(lk_lock(lock));
        EXPECT_OK(lk_lock(lock));
        EXPECT_OK(lk_lock(other));
    });
    EXPECT_TRUE(await_no_keys(server));
    in_parallel(1, [&](int) { EXPECT_EQ(lk_hold_count(lock), 0U); });
}

TEST_P(Mutex, TimedWaitLastsItsTimeAndLeavesNoClaim)
{
    Hold hold(lock);
    for (lk_lock_t *handle : {+rival_lock, +lock}) {
        Stopwatch waited;
        EXPECT_STATUS(lk_trylock(handle, 300), LK_TIMEOUT);
        EXPECT_GE(waited.ms(), 299);
        EXPECT_LT(waited.ms(), 300 + slack_ms);
        EXPECT_STATUS(lk_trylock(handle, INT64_MIN), LK_TIMEOUT);
    }
    EXPECT_OK(hold.release());
    EXPECT_TRUE(await_no_keys(server));
}

} // namespace
