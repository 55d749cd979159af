// `latchkey deadlocks`.
#include "cli/cli.h"

#include <list>

namespace cli
{
namespace
{

using api::Lock;

// Threads that each take one lock and then wait for another, until the case ends.
struct CliDeadlocks : Command {
    ~CliDeadlocks() override
    {
        lk_cancel(cancel);
        going = over = true;
        threads.clear();
    }

    // With no second lock the thread just goes on holding.
    void start(lk_lock_t *first, lk_lock_t *second)
    {
        const int before = holding;
        threads.emplace_back([this, first, second] {
            const Lock held(first);
            const Owned<lk_lock_t, lk_lock_free> wanted(second);
            const lk_options_t options = api::cancellable(cancel);
            EXPECT_OK(lk_lock_with(first, &options));
            holding++;
            eventually([&] { return second != nullptr ? going.load() : over.load(); }, 100000);
            return second != nullptr ? lk_lock_with(second, &options) : LK_OK;
        });
        EXPECT_TRUE(eventually([&] { return holding > before; }));
    }

    Result look(size_t claims, const Arguments &arguments = {"deadlocks"})
    {
        going = true;
        EXPECT_TRUE(await_claims(claims));
        return latchkey(arguments);
    }

    api::Cancel cancel;
    std::atomic<int> holding{0};
    std::atomic<bool> going{false}, over{false};
    std::list<api::Task> threads;
};

TEST_F(CliDeadlocks, FindsACycleAndItsRemedyWorks)
{
    start(lk_mutex_new(client, "a"), lk_mutex_new(client, "b"));
    start(lk_mutex_new(rival, "b"), lk_mutex_new(rival, "a"));
    start(lk_fair_new(rival, "bystander"), lk_fair_new(rival, "busy"));
    const api::Hold busy(Lock(lk_fair_new(client, "busy")));
    const Result result = look(7);
    ASSERT_TRUE(ended(result, 1, {"waits for a (mutex), held by", "waits for b (mutex), held by"}));
    EXPECT_FALSE(contains(result.out, "busy"));

    g_auto(GStrv) remedy = nullptr;
    const std::string line = result.out.substr(result.out.find("unlock --force"));
    ASSERT_TRUE(g_shell_parse_argv(line.c_str(), nullptr, &remedy, nullptr));
    EXPECT_TRUE(ended(latchkey({remedy, remedy + g_strv_length(remedy)}), 0, {"removed 1"}));
    EXPECT_TRUE(ended(latchkey({"deadlocks"}), 0, {"no deadlock"}));
}

TEST_F(CliDeadlocks, SeesThreadsThatQueueInMemory)
{
    start(lk_mutex_new(client, "a"), lk_mutex_new(client, "b"));
    start(lk_mutex_new(client, "b"), lk_mutex_new(client, "a"));
    Result result;
    EXPECT_TRUE(eventually([&] { return (result = look(2, {"deadlocks", "--json"})).code == 1; }));
    EXPECT_EQ(query(result.out, "#it == 1 and #it[1] == 2 and "
                                "it[1][1].blocker.thread == it[1][2].waiter.thread"),
              "true");
}

TEST_F(CliDeadlocks, FollowsAReaderThatIsQueuedBehindAWriter)
{
    start(lk_read_new(client, "table"), lk_fair_new(client, "row"));
    const api::Pending writer(Lock(lk_write_new(rival, "table")));
    ASSERT_TRUE(await_claims(2));
    start(lk_fair_new(rival, "row"), lk_read_new(rival, "table"));
    EXPECT_TRUE(ended(look(5), 1, {"(rwlock/read), queued behind", "(rwlock/write), held by"}));
}

TEST_F(CliDeadlocks, ACycleIsNoneWhileSomebodyCanReturnAPermit)
{
    start(lk_semaphore_new(client, "pool", 2), lk_fair_new(client, "row"));
    start(lk_fair_new(rival, "row"), lk_semaphore_new(rival, "pool", 2));
    start(lk_semaphore_new(client, "pool", 2), nullptr);
    EXPECT_EQ(look(5, {"deadlocks", "--json"}).out, "[]\n");
}

TEST_F(CliDeadlocks, ItIsOneOnceNobodyCan)
{
    start(lk_semaphore_new(client, "pool", 2), lk_semaphore_new(client, "pool", 2));
    start(lk_semaphore_new(rival, "pool", 2), lk_semaphore_new(rival, "pool", 2));
    EXPECT_TRUE(ended(look(4), 1, {"waits for pool (semaphore 1/2)"}));
}

TEST_F(CliDeadlocks, ACycleThatEndsBeforeTheSecondLookIsNotReported)
{
    start(lk_fair_new(client, "a"), lk_fair_new(client, "b"));
    start(lk_fair_new(rival, "b"), lk_fair_new(rival, "a"));
    going = true;
    ASSERT_TRUE(await_claims(4));
    // The first look reads both locks in one call, so a call with one key is the second.
    const Proxy proxy(server.port());
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "_keep\r\n$1\r\n1\r\n");
    const Child child(command_line(proxy.url("timeout_ms=20000"), {"deadlocks"}));
    ASSERT_TRUE(eventually([&] { return proxy.counts().faults == 1; }));
    lk_cancel(cancel);
    ASSERT_TRUE(await_claims(0));
    test_proxy_deliver_held(proxy);
    EXPECT_EQ(child.receive(), "no deadlock");
}

} // namespace
} // namespace cli
