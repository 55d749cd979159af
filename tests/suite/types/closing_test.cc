// Closing a client while its claims are in unusual states.
#include "types/types.h"

using namespace api;

namespace
{

using ClosingTypes = BehindProxy;

TEST_F(ClosingTypes, LeavesAHoldThatAnotherAcquireInFlightHasSeen)
{
    const Lock fair(handle(remote, "fair"));
    const Hold hold(fair);
    ASSERT_TRUE(await_renewal(server)); // the one that follows subscribing
    test_proxy_delay(proxy, TEST_REPLIES, 300);
    const Pending second(fair);
    ASSERT_TRUE(await_queue(server, "HW"));
    remote.reset();
    EXPECT_STATUS(second.status(), LK_CLOSED);
    EXPECT_STATUS(probe(Lock(handle(rival, "fair"))), LK_TIMEOUT);
}

TEST_F(ClosingTypes, FreesTheMembersOfAMultiLockThatWasStillWaiting)
{
    const Lock a(client, "a"), b(client, "b"), rival_a(rival, "a"), rival_b(rival, "b");
    const Hold in_the_way(rival_b);
    const Lock both(multi({a, b}));
    const Pending waiting_for_b(both);
    ASSERT_TRUE(await_queue(server, "HW", "b"));
    client.reset();
    EXPECT_STATUS(waiting_for_b.status(), LK_CLOSED);
    EXPECT_OK(probe(rival_a));
}

} // namespace
