// The library's side: inspecting, listing, forcing, sweeping and metrics.
#include "cli/cli.h"

#include <list>
#include <unistd.h>

namespace cli
{
namespace
{

using api::Client;
using api::Hold;
using api::Lock;

struct Seen : lk_claim_info_t {
    std::string text; // "type mode host label"
    std::vector<int64_t> queued;
};

bool keep(const lk_claim_info_t *claim, void *all)
{
    static_cast<std::vector<Seen> *>(all)->push_back(
        {*claim,
         std::string(claim->type) + " " + claim->mode + " " + claim->host + " " + claim->label,
         {claim->queued_threads, claim->queued_threads + claim->queued_count}});
    return true;
}

struct Admin : Command {
    std::vector<Seen> inspect(const char *name) const
    {
        std::vector<Seen> all;
        EXPECT_OK(lk_inspect(client, name, keep, &all));
        return all;
    }
    static std::list<Hold> take_permits(lk_lock_t *semaphore, int count,
                                        const lk_options_t &options = api::waiting(0))
    {
        std::list<Hold> holds;
        while (count-- > 0)
            holds.emplace_back(semaphore, options);
        return holds;
    }
};

TEST_F(Admin, InspectTellsWhoHoldsAndWhoWaits)
{
    EXPECT_TRUE(inspect("stock").empty());
    lk_options_t options = api::waiting(LK_FOREVER);
    options.label = "import";
    const Stopwatch watch;
    ASSERT_OK(lk_lock_with(lock, &options));
    const api::Pending remote(rival_lock);
    ASSERT_TRUE(await_claims(2));
    std::atomic<int64_t> local_thread{0};
    api::Task local([&] {
        local_thread = gettid();
        const lk_status_t status = lk_lock(lock);
        return status == LK_OK ? lk_unlock(lock) : status;
    });
    EXPECT_TRUE(eventually([&] { return inspect("stock").at(0).queued_count == 1; }));

    const std::vector<Seen> claims = inspect("stock");
    EXPECT_EQ(claims.size(), 2);
    EXPECT_EQ(claims[0].text, std::string("mutex exclusive ") + g_get_host_name() + " import");
    EXPECT_EQ(claims[0].ticket, lk_hold_token(lk_current_hold(lock)) >> 10);
    EXPECT_EQ(claims[0].pid, getpid());
    EXPECT_EQ(claims[0].thread, gettid());
    EXPECT_EQ(claims[0].queued, std::vector<int64_t>{local_thread});
    EXPECT_TRUE(claims[0].granted && !claims.at(1).granted && claims[1].thread == 0);
    EXPECT_TRUE(claims[0].age_ms > 0 && claims[0].age_ms <= watch.ms() + 1);
    EXPECT_NEAR(claims[0].remaining_ms, 30000, watch.ms() + 1);
    EXPECT_OK(lk_shutdown(rival, 0));
    EXPECT_OK(lk_unlock(lock));
}

TEST_F(Admin, LongListsComeWholeInOrderAndInSlices)
{
    const Lock a(lk_semaphore_new(client, "a", 1000));
    const Lock b(lk_semaphore_new(client, "b", 1000));
    const std::list<Hold> holds[] = {take_permits(a, 600), take_permits(b, 300)};
    const int64_t before = server.calls("lrange");
    const std::vector<Seen> claims = inspect("a");
    EXPECT_GE(server.calls("lrange") - before, 3);
    ASSERT_EQ(claims.size(), 600);
    for (size_t i = 1; i < claims.size(); i++)
        ASSERT_LT(claims[i - 1].ticket, claims[i].ticket);
    EXPECT_EQ(count_claims(client), 900);

    int calls = 0;
    EXPECT_OK(lk_list(
        client, nullptr,
        [](const lk_claim_info_t *, void *count) { return ++*static_cast<int *>(count) < 5; },
        &calls));
    EXPECT_EQ(calls, 5);
}

TEST_F(Admin, ListPassesOverForeignKeysAndTakesThePrefixLiterally)
{
    const Client odd(url("prefix=a*[b]:"));
    const Client near(url("prefix=axb:"));
    const Hold one(Lock(odd, "order:1")), two(Lock(odd, "user:1")), other(Lock(near, "order:2"));
    server.command("DEBUG POPULATE 2000 a*[b]:text");
    server.command("HSET a*[b]:hash a b");
    server.command("RPUSH a*[b]:list x");
    server.command("RPUSH a*[b]:short LK1");
    server.command("RPUSH a*[b]:summary LQ1 x");
    EXPECT_EQ(count_claims(odd), 2);
    EXPECT_EQ(count_claims(odd, "order:*"), 1);
    EXPECT_OK(lk_sweep(odd, nullptr, nullptr));
    for (const char *name : {"text:1", "hash", "list", "short", "summary"})
        EXPECT_STATUS(lk_force_unlock(odd, name, 0, nullptr), LK_MISMATCH) << name;
    EXPECT_EQ(server.integer("DBSIZE"), 2007);
}

TEST_F(Admin, ForcingTellsEveryHolderAndSparesTheWaiters)
{
    api::Losses losses;
    const Lock semaphore(lk_semaphore_new(client, "pool", 100));
    const std::list<Hold> holds = take_permits(semaphore, 100, losses.watch(api::waiting(0)));
    const api::Pending waiter(Lock(lk_semaphore_new(rival, "pool", 100)));
    ASSERT_TRUE(await_claims(101));
    size_t removed = 0;
    EXPECT_OK(lk_force_unlock(rival, "pool", 0, &removed));
    EXPECT_EQ(removed, 100);
    EXPECT_TRUE(eventually([&] { return losses.count == 100; }, api::slack_ms));
    ASSERT_OK(waiter.status());
    EXPECT_EQ(inspect("pool").size(), 1);
}

TEST_F(Admin, AResentForceDoesNotEvictTheNextHolder)
{
    const Proxy proxy(server.port());
    const Client remote(proxy.url("timeout_ms=10000"));
    const Hold hold(lock);
    const api::Pending waiter(rival_lock);
    ASSERT_TRUE(await_claims(2));
    // Of this client's requests only the forcing has a ticket, a double that ends in these bytes.
    const auto ticket = static_cast<double>(inspect("stock")[0].ticket);
    const std::string top(reinterpret_cast<const char *>(&ticket) + 6, 2);
    test_proxy_arm(proxy, TEST_CUT_REPLY, top.c_str());
    size_t removed = 0;
    EXPECT_OK(lk_force_unlock(remote, "stock", 0, &removed));
    EXPECT_EQ(proxy.counts().faults, 1);
    EXPECT_EQ(removed, 1);
    ASSERT_OK(waiter.status());
    EXPECT_EQ(inspect("stock").size(), 1);
}

TEST_F(Admin, ALatchIsListedAndCanBeForcedOpen)
{
    const Owned<lk_latch_t, lk_latch_free> latch(lk_latch_new(client, "gate"));
    ASSERT_OK(lk_latch_arm(latch, 3));
    EXPECT_EQ(inspect("gate").at(0).permits, 3);
    EXPECT_EQ(inspect("gate").at(0).remaining_ms, -1);
    EXPECT_OK(lk_force_unlock(client, "gate", 0, nullptr));
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(Admin, SweepRemovesTheDeadAndOnlyThem)
{
    server.command("CONFIG SET maxmemory-policy volatile-lru");
    const Client fresh(url());
    const Hold live(Lock(fresh, "live"));
    for (const char *name : {"a", "b"}) {
        std::list<Hold> holds = take_permits(Lock(lk_semaphore_new(fresh, name, 300)), 300);
        for (Hold &hold : holds)
            ASSERT_OK(lk_detach(hold.take(), 2500, nullptr));
    }
    ASSERT_TRUE(await_claims(1));
    EXPECT_EQ(server.integer("DBSIZE"), 3);
    EXPECT_TRUE(ended(latchkey({"sweep", "a"}), 0, {"removed 300 dead claims"}));
    EXPECT_EQ(latchkey({"sweep", "--json"}).out, "{\"removed\":300}\n");
    EXPECT_EQ(server.command("KEYS *"), "latchkey:live");
}

TEST_F(Admin, BadArgumentsAreRefused)
{
    EXPECT_STATUS(lk_inspect(nullptr, "a", keep, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_inspect(client, "", keep, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_list(client, nullptr, nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_list(client, std::string(5000, '*').c_str(), keep, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_force_unlock(nullptr, "a", 0, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_force_unlock(client, nullptr, 0, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_sweep(nullptr, nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_install(nullptr, nullptr), LK_INVALID);
    EXPECT_STATUS(lk_examine(client, nullptr, nullptr), LK_INVALID);
    EXPECT_EQ(lk_key(client, ""), nullptr);
    EXPECT_EQ(lk_metrics(nullptr), nullptr);
}

TEST_F(Admin, MetricsCountByTypeAndNeverByName)
{
    {
        const Hold hold(rival_lock);
        EXPECT_STATUS(lk_trylock(lock, 60), LK_TIMEOUT);
    }
    api::Losses losses;
    const Hold lost(lock, losses.watch(api::waiting(0)));
    ASSERT_OK(lk_force_unlock(rival, "stock", 0, nullptr));
    ASSERT_TRUE(losses.await());

    const char *const modes[] = {"only"};
    const bool conflicts[] = {false};
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = "a\"b\\c\n\x1b\xff";
    def.modes = modes;
    def.mode_count = 1;
    def.conflicts = conflicts;
    for (def.capacity = 1; def.capacity <= 2; def.capacity++) {
        const lk_type_t *type = nullptr;
        ASSERT_OK(lk_type_register(client, &def, &type));
        EXPECT_OK(api::probe(Lock(lk_custom_new(type, "custom", "only", nullptr))));
    }

    g_autofree char *text = lk_metrics(client);
    for (const char *line : {
             R"(latchkey_acquires_total{type="mutex",result="ok"} 1)",
             R"(latchkey_timeouts_total{type="mutex"} 1)",
             R"(latchkey_losses_total{type="mutex"} 1)",
             R"(latchkey_failed_renewals_total{type="mutex"} 0)",
             R"(latchkey_wait_seconds_bucket{type="mutex",le="+Inf"} 2)",
             R"(latchkey_hold_seconds_count{type="a\"b\\c\n\\x1b\\xff"} 2)",
             "latchkey_reconnects_total 0",
         })
        EXPECT_TRUE(contains(text, "\n" + std::string(line) + "\n"));
    EXPECT_FALSE(contains(text, R"(wait_seconds_bucket{type="mutex",le="0.05"} 2)"));
    EXPECT_FALSE(contains(text, "stock"));
}

} // namespace
} // namespace cli
