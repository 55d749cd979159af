#include "topology/support.h"
#include "types/types.h"

using namespace api;

namespace
{

struct Gate : Owned<lk_latch_t, lk_latch_free> {
    explicit Gate(lk_client_t *client, const char *name = "it") : Owned(lk_latch_new(client, name))
    {
    }
    lk_status_t wait(const lk_options_t &options) const
    {
        return lk_latch_wait(*this, &options);
    }
    unsigned count() const
    {
        unsigned remaining = UINT_MAX;
        EXPECT_OK(lk_latch_count(*this, &remaining));
        return remaining;
    }
    unsigned count_down() const
    {
        unsigned remaining = UINT_MAX;
        EXPECT_OK(lk_latch_count_down(*this, &remaining));
        return remaining;
    }
};

// How the id of a client's so-manyth request ends, for the proxy to pick that one.
std::string serial_text(int serial)
{
    return std::string(13, '0') + std::to_string(serial);
}

struct Latch : BehindProxy {
    Client patient{proxy.url("timeout_ms=10000")};
    Gate gate{client};
    Gate far{patient};

    bool await_waiting_clients(int count) const
    {
        return eventually(
            [&] { return server.integer("HSTRLEN latchkey:it clients") == 22 * count; });
    }
};

TEST_F(Latch, ClientsThatAreGoneAreDroppedFromItsList)
{
    ASSERT_OK(lk_latch_arm(gate, 1));
    Task first([&] { return lk_latch_wait(far, nullptr); });
    ASSERT_TRUE(await_waiting_clients(1));
    const std::string gone(size_t{22} * 62, 'g');
    const std::string listed = server.command("HGET latchkey:it clients");
    server.command("HSET latchkey:it clients %s", (gone + listed).c_str());

    Task second([&] { return lk_latch_wait(gate, nullptr); });
    EXPECT_TRUE(await_waiting_clients(2));
    EXPECT_EQ(gate.count_down(), 0U);
    EXPECT_OK(first.join());
    EXPECT_OK(second.join());
}

TEST_F(Latch, OpensForEveryWaiterAtZeroAndLeavesNothing)
{
    EXPECT_OK(gate.wait(waiting(0)));
    ASSERT_OK(lk_latch_arm(gate, 3));
    EXPECT_STATUS(lk_latch_arm(far, 7), LK_TIMEOUT);
    Task blocking([&] { return lk_latch_wait(far, nullptr); });
    std::atomic<int> opened{0};
    lk_options_t options = waiting(LK_FOREVER);
    options.user_data = &opened;
    for (int i = 0; i < 100; i++)
        ASSERT_OK(lk_latch_wait_async(gate, &options, [](lk_status_t got, lk_hold_t *no, void *to) {
            EXPECT_OK(got);
            EXPECT_EQ(no, nullptr);
            ++*static_cast<std::atomic<int> *>(to);
        }));
    ASSERT_TRUE(await_waiting_clients(2));

    EXPECT_EQ(gate.count_down(), 2U);
    EXPECT_EQ(far.count_down(), 1U);
    EXPECT_STATUS(gate.wait(waiting(0)), LK_TIMEOUT);
    EXPECT_STATUS(gate.wait(waiting(50)), LK_TIMEOUT);
    EXPECT_FALSE(blocking.done() || opened > 0);
    EXPECT_EQ(gate.count_down(), 0U);
    EXPECT_OK(blocking.join());
    EXPECT_TRUE(eventually([&] { return opened == 100; }));
    EXPECT_EQ(gate.count_down(), 0U);
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(Latch, ConcurrentCountDownsEachCountOnce)
{
    ASSERT_OK(lk_latch_arm(gate, 201));
    in_parallel(8, [&](int thread) {
        for (int i = 0; i < 25; i++)
            (thread % 2 ? gate : far).count_down();
    });
    EXPECT_EQ(gate.count(), 1U);
}

TEST_F(Latch, RetriedCountDownCountsOnce)
{
    ASSERT_OK(lk_latch_arm(gate, 10));
    unsigned expected = 10;
    int serial = 0;
    for (auto fault : {TEST_CUT_REPLY, TEST_CUT_REQUEST}) {
        // A count-down looks first, then counts.
        for (int request : {1, 2}) {
            test_proxy_arm(proxy, fault, serial_text(serial + request).c_str());
            EXPECT_EQ(far.count_down(), --expected);
            serial += 2;
            EXPECT_EQ(proxy.counts().faults, serial / 2);
            EXPECT_EQ(gate.count(), expected);
        }
    }
}

TEST_F(Latch, RetriedCountDownDoesNotCountInTheNextRound)
{
    ASSERT_OK(lk_latch_arm(gate, 1));
    test_proxy_arm(proxy, TEST_DROP_REPLY, serial_text(2).c_str());
    Task last([&] { return lk_latch_count_down(far, nullptr); });
    ASSERT_OK(gate.wait(waiting(TEST_PATIENCE_MS)));
    ASSERT_OK(lk_latch_arm(gate, 2));
    test_proxy_cut(proxy);
    EXPECT_OK(last.join());
    EXPECT_EQ(proxy.counts().faults, 1);
    EXPECT_EQ(gate.count(), 2U);
}

TEST_F(Latch, RetriedArmDoesNotCloseItAgain)
{
    test_proxy_arm(proxy, TEST_DROP_REPLY, serial_text(1).c_str());
    Task arm([&] { return lk_latch_arm(far, 1); });
    ASSERT_TRUE(eventually([&] { return gate.count() == 1; }));
    gate.count_down();
    test_proxy_cut(proxy);
    EXPECT_OK(arm.join());
    EXPECT_EQ(gate.count(), 0U);
}

TEST_F(Latch, RearmingTrapsNoEarlierWaiterEvenIfItHearsNothing)
{
    ASSERT_OK(lk_latch_arm(gate, 1));
    test_proxy_drop_messages(proxy, true);
    Task waiter([&] { return far.wait(waiting(TEST_PATIENCE_MS)); });
    ASSERT_TRUE(await_waiting_clients(1) && await_listeners(server, 1));
    test_proxy_blackhole(proxy, TEST_BOTH);
    gate.count_down();
    ASSERT_OK(lk_latch_arm(gate, 1));
    heal();
    EXPECT_OK(waiter.join());
    EXPECT_EQ(gate.count(), 1U);
}

TEST_F(Latch, WaitIsCancelledOrClosed)
{
    ASSERT_OK(lk_latch_arm(gate, 1));
    Cancel cancel;
    Task cancelled([&] { return gate.wait(cancellable(cancel)); });
    Task closed([&] { return far.wait(waiting(LK_FOREVER)); });
    ASSERT_TRUE(await_waiting_clients(2));
    lk_cancel(cancel);
    patient.reset();
    EXPECT_STATUS(cancelled.join(), LK_CANCELLED);
    EXPECT_STATUS(closed.join(), LK_CLOSED);
    EXPECT_STATUS(lk_latch_count_down(far, nullptr), LK_CLOSED);
    EXPECT_EQ(gate.count(), 1U);
}

TEST_F(Latch, ForgottenInARestartIsNotTakenForOpen)
{
    ASSERT_OK(lk_latch_arm(gate, 1));
    Task waiter([&] { return gate.wait(waiting(TEST_PATIENCE_MS)); });
    ASSERT_TRUE(await_waiting_clients(1) && await_listeners(server, 1));
    test_server_restart(server, TEST_RESTART_EMPTY);
    EXPECT_STATUS(waiter.join(), LK_LOST);
}

TEST(LatchInACluster, WakesAWaiterOnEachShard)
{
    topology::Deployment cluster(topology::sharded(2, 0));
    topology::Client counting(cluster.url("timeout_ms=10000"));
    topology::Client waiter(cluster.url("timeout_ms=10000"));
    for (const char *name : {"{a}", "{b}"}) {
        Gate gate(counting, name);
        ASSERT_OK(lk_latch_arm(gate, 1));
        Task wait([&] { return Gate(waiter, name).wait(waiting(TEST_PATIENCE_MS)); });
        const topology::Node shard = cluster.primary(name);
        EXPECT_TRUE(eventually([&] { return shard.info("pubsubshard_channels") > 0; }));
        gate.count_down();
        EXPECT_OK(wait.join());
        EXPECT_EQ(shard.calls("spublish"), 1);
    }
}

TEST_F(Latch, RefusesBadInput)
{
    EXPECT_EQ(lk_latch_new(client, ""), nullptr);
    EXPECT_STATUS(lk_latch_wait(nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_latch_count_down(nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_latch_wait_async(gate, nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_latch_arm(gate, 0), LK_INVALID);
    EXPECT_STATUS(lk_latch_arm(gate, LK_LATCH_MAX + 1), LK_INVALID);
    ASSERT_OK(lk_latch_arm(gate, LK_LATCH_MAX));
    EXPECT_STATUS(lk_lock(Lock(client, "it")), LK_MISMATCH);
    EXPECT_EQ(gate.count_down(), LK_LATCH_MAX - 1U);

    Hold hold(lock);
    server.command("HSET latchkey:hash field 1");
    for (const char *name : {"stock", "hash"}) {
        EXPECT_STATUS(lk_latch_arm(Gate(client, name), 1), LK_MISMATCH);
        EXPECT_STATUS(lk_latch_wait(Gate(client, name), nullptr), LK_MISMATCH);
    }
    EXPECT_EQ(server.integer("HLEN latchkey:hash"), 1);
    EXPECT_OK(hold.release());
}

} // namespace
