// format=plain beside other users of the classic SET NX PX lock.
#include "api/api.h"

using namespace api;

namespace
{

struct PlainLock : OneServer {
    PlainLock() : OneServer("plain")
    {
    }
};

TEST_F(PlainLock, IsAStringUnderTheBareNameWithNoToken)
{
    Hold hold(lock, fixed_lease(60000));
    EXPECT_EQ(server.command("TYPE stock"), "string");
    EXPECT_GT(server.integer("PTTL stock"), 60000 - TEST_PATIENCE_MS);
    EXPECT_LE(server.integer("PTTL stock"), 60000);
    EXPECT_EQ(server.command("SET stock theirs NX PX 1000"), "(nil)");
    EXPECT_EQ(lk_hold_token(hold), 0U);

    std::string id = server.command("GET stock");
    EXPECT_OK(hold.release());
    Hold again(lock);
    EXPECT_NE(server.command("GET stock"), id);
}

TEST_F(PlainLock, WaitsForAForeignHolderWithBackoff)
{
    server.command("SET stock theirs");
    EXPECT_STATUS(lk_trylock(lock, 2000), LK_TIMEOUT);
    EXPECT_LT(server.calls("fcall"), 200);
    EXPECT_EQ(server.command("GET stock"), "theirs");
    EXPECT_EQ(server.integer("PTTL stock"), -1);

    Pending waiter(lock);
    server.command("DEL stock");
    EXPECT_OK(waiter.release());
}

TEST_F(PlainLock, NeitherRenewsNorDeletesASuccessorsKey)
{
    Losses losses;
    Hold renewing(lock, losses.watch(renewed(short_lease_ms)));
    Hold releasing(Lock(client, "other"));
    server.command("MSET stock theirs other theirs");
    EXPECT_STATUS(releasing.release(), LK_LOST);
    EXPECT_TRUE(losses.await());
    EXPECT_STATUS(renewing.release(), LK_LOST);
    EXPECT_EQ(server.command("MGET stock other"), "theirs\ntheirs");
    EXPECT_EQ(server.integer("PTTL stock"), -1);
}

TEST_F(PlainLock, ReportsAKeyOfAnotherType)
{
    server.command("HSET stock field value");
    EXPECT_STATUS(lk_lock(lock), LK_MISMATCH);
    EXPECT_EQ(server.command("HGETALL stock"), "field\nvalue");
}

TEST_F(PlainLock, SweepingLeavesItAlone)
{
    const Hold hold(lock);
    size_t removed = 1;
    EXPECT_OK(lk_sweep(rival, nullptr, &removed));
    EXPECT_EQ(removed, 0U);
    EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
}

} // namespace
