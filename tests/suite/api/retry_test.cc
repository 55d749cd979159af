// Requests that are lost, repeated or late never make a second hold or harm another's.
#include "api/api.h"

using namespace api;

namespace
{

using Retry = EachFormat<BehindProxy>;
FOR_EACH_FORMAT(Retry);

TEST_P(Retry, AcquireThatLosesItsRequestOrReplyMakesOneHold)
{
    for (auto fault : {TEST_CUT_REPLY, TEST_DROP_REPLY, TEST_CUT_REQUEST, TEST_DROP_REQUEST}) {
        SCOPED_TRACE(fault);
        int64_t faults = proxy.counts().faults;
        test_proxy_arm(proxy, fault, "FCALL");
        ASSERT_OK(lk_trylock(remote_lock, default_timeout_ms + 2 * slack_ms));
        EXPECT_EQ(proxy.counts().faults, faults + 1);
        EXPECT_EQ(lk_hold_count(remote_lock), 1U);
        EXPECT_STATUS(probe(lock), LK_TIMEOUT);
        EXPECT_OK(lk_unlock(remote_lock));
        EXPECT_EQ(lock_keys(server).size(), 0U);
    }
}

TEST_P(Retry, DroppedUnlockLeavesNoCountAndNoClaim)
{
    ASSERT_OK(lk_lock(remote_lock));
    test_proxy_arm(proxy, TEST_DROP_REQUEST, "FCALL");
    lk_status_t status = lk_unlock(remote_lock);
    EXPECT_TRUE(status == LK_OK || status == LK_UNAVAILABLE) << lk_status_name(status);
    EXPECT_EQ(proxy.counts().faults, 1);
    ASSERT_OK(lk_trylock(remote_lock, default_timeout_ms + 2 * slack_ms));
    EXPECT_EQ(lk_hold_count(remote_lock), 1U);
    EXPECT_OK(lk_unlock(remote_lock));
    EXPECT_OK(probe(lock));
}

TEST_P(Retry, RepeatedReleaseIsNoLossAndSparesTheNextHolder)
{
    Hold hold(remote_lock);
    Pending next(lock);
    test_proxy_arm(proxy, TEST_CUT_REPLY, "FCALL");
    EXPECT_OK(hold.release());
    EXPECT_EQ(proxy.counts().faults, 1);
    ASSERT_OK(next.status());
    EXPECT_STATUS(probe(remote_lock), LK_TIMEOUT);
    EXPECT_OK(next.release());
}

struct LateRequest : EachFormat<BehindProxy> {
    void deliver()
    {
        ASSERT_EQ(proxy.counts().faults, 1);
        int64_t calls = server.calls("fcall");
        test_proxy_deliver_held(proxy);
        ASSERT_TRUE(eventually([&] { return server.calls("fcall") > calls; }));
    }
};
FOR_EACH_FORMAT(LateRequest);

TEST_P(LateRequest, ReleaseDoesNotFreeALaterHold)
{
    Hold first(remote_lock);
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "FCALL");
    first.release();
    Hold second(remote_lock);
    deliver();
    EXPECT_STATUS(probe(lock), LK_TIMEOUT);
    EXPECT_OK(second.release());
}

TEST_P(LateRequest, AcquireDoesNotDoubleTheHoldOfItsRetry)
{
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "FCALL");
    Hold hold(remote_lock);
    deliver();
    EXPECT_OK(hold.release());
    EXPECT_OK(lk_trylock(lock, place_lease_ms + slack_ms));
}

TEST_P(LateRequest, AcquireThatWasGivenUpIsNeverRenewed)
{
    Client brief(proxy.url("watchdog_ms=1500&format=" + format));
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "FCALL");
    probe(Lock(brief, "stock"));
    test_sleep_ms(300);
    deliver();
    EXPECT_TRUE(await_no_keys(server));
}

TEST_P(LateRequest, RenewalDoesNotBringAReleasedHoldBack)
{
    Losses losses;
    Hold hold(remote_lock, losses.watch(renewed(2 * slack_ms)));
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "FCALL");
    ASSERT_TRUE(await_fault());
    EXPECT_NE(hold.release(), LK_LOST);
    remote_lock.reset();
    ASSERT_TRUE(await_no_keys(server));
    deliver();
    EXPECT_EQ(lock_keys(server).size(), 0U);
    remote.reset();
    EXPECT_EQ(losses.count, 0);
}

} // namespace
