// format=redisson as it looks in Redis, with the admin connection for Redisson. tests/rigs/interop
// has the real one.
#include "topology/support.h"

#include <deque>
#include <random>

using namespace api;

namespace
{

const char *const java_owner = "0b5e1c52-7d0f-4a41-9c7e-2f6f3c1d8e90:57";

// A connection that is subscribed to one channel.
struct Listener : Owned<redisContext, redisFree> {
    Listener(const Server &server, const char *channel) : Owned(test_server_connect(server))
    {
        redisSetTimeout(*this, {TEST_PATIENCE_MS / 1000, 0});
        freeReplyObject(redisCommand(*this, "SUBSCRIBE %s", channel));
    }
    std::string next() const
    {
        void *message = nullptr;
        if (redisGetReply(*this, &message) != REDIS_OK)
            return "(none)";
        std::string payload = static_cast<redisReply *>(message)->element[2]->str;
        freeReplyObject(message);
        return payload;
    }
};

struct RedissonFormat : OneServer {
    RedissonFormat() : OneServer("redisson")
    {
    }
    std::string sole_owner() const
    {
        std::string fields = server.command("HKEYS book");
        return fields.substr(strlen("mode\n"), 36);
    }
    std::string marker(const std::string &owner) const
    {
        return "{book}:" + owner + ":rwlock_timeout:1";
    }
    void add_java_reader(const std::string &owner, int lease_ms) const
    {
        server.command("HSET book mode read %s 1", owner.c_str());
        if (lease_ms > 0)
            server.command("SET %s 1 PX %d", marker(owner).c_str(), lease_ms);
        server.command("PEXPIRE book 600000");
    }

    Lock reader{lk_read_new(client, "book")};
    Lock writer{lk_write_new(client, "book")};
};

TEST_F(RedissonFormat, MutexIsAHashUnderTheBareNameAndLeavesOnlyItsCounter)
{
    const Listener listener(server, "redisson_lock__channel:{stock}");
    server.command("SET redisson_lock_token:{stock} 41");
    ASSERT_OK(lk_lock(lock));
    ASSERT_OK(lk_lock(lock));
    EXPECT_EQ(lk_hold_token(lk_current_hold(lock)), 42U);
    EXPECT_EQ(server.command("HVALS stock"), "1");
    EXPECT_GT(server.integer("PTTL stock"), 0);
    EXPECT_OK(lk_unlock(lock));
    EXPECT_OK(lk_unlock(lock));
    EXPECT_EQ(listener.next(), "0");
    EXPECT_EQ(server.command("KEYS *"), "redisson_lock_token:{stock}");
}

TEST_F(RedissonFormat, EachNameOfABatchHasItsOwnCounter)
{
    Client tenant(url("prefix=shop:"));
    std::deque<Lock> locks;
    std::vector<lk_lock_t *> members;
    for (int i = 0; i < 100; i++) {
        std::string name = (i % 2 ? "{" : "") + std::to_string(i);
        name.resize(LK_NAME_MAX - i, 'x');
        server.command(i % 2 ? "SET redisson_lock_token:shop:%s %d"
                             : "SET redisson_lock_token:{shop:%s} %d",
                       name.c_str(), 10 * i);
        members.push_back(locks.emplace_back(tenant, name));
    }
    Hold all(Lock(lk_multi_new(members.data(), members.size())));
    for (size_t i = 0; i < members.size(); i++)
        EXPECT_EQ(lk_hold_token(lk_hold_member(all, i)), 10 * i + 1);
}

TEST_F(RedissonFormat, ThreadsOfOneProcessEachDrawFromTheCounter)
{
    std::atomic<uint64_t> last{0};
    in_parallel(4, [&](int) {
        for (int i = 0; i < 100; i++) {
            ASSERT_OK(lk_lock(lock));
            EXPECT_EQ(lk_hold_token(lk_current_hold(lock)), ++last);
            ASSERT_OK(lk_unlock(lock));
        }
    });
    EXPECT_EQ(server.command("GET redisson_lock_token:{stock}"), "400");
}

TEST_F(RedissonFormat, RepeatedAcquireMakesOneHoldWithTheLatestToken)
{
    Proxy proxy(server.port());
    Client remote(proxy.url("format=redisson"));
    test_proxy_arm(proxy, TEST_CUT_REPLY, "FCALL");
    Hold hold(Lock(remote, "stock"));
    EXPECT_EQ(server.command("HVALS stock"), "1");
    EXPECT_EQ(std::to_string(lk_hold_token(hold)),
              server.command("GET redisson_lock_token:{stock}"));

    test_proxy_arm(proxy, TEST_CUT_REPLY, "rwlock");
    Hold reading(Lock(lk_read_new(remote, "book")));
    EXPECT_EQ(proxy.counts().faults, 2);
    EXPECT_EQ(server.command("HVALS book"), "read\n1");
}

TEST_F(RedissonFormat, CounterThatIsNotACountIsReported)
{
    for (const char *value : {"text", "-5", "9007199254740991", "9223372036854775807"}) {
        server.command("SET redisson_lock_token:{stock} %s", value);
        EXPECT_STATUS(lk_lock(lock), LK_MISMATCH);
        EXPECT_TRUE(contains(lk_last_error(), "redisson_lock_token"));
        EXPECT_EQ(server.integer("EXISTS stock"), 0);
    }
}

TEST_F(RedissonFormat, OtherDataIsReportedAndLeftAlone)
{
    for (const char *data : {"SET book text", "RPUSH book item", "HSET book mode dark"}) {
        server.command(data);
        const std::string before = server.command("DUMP book");
        EXPECT_STATUS(probe(Lock(client, "book")), LK_MISMATCH);
        EXPECT_NE(probe(reader), LK_OK);
        EXPECT_NE(probe(writer), LK_OK);
        EXPECT_EQ(server.command("DUMP book"), before);
        EXPECT_EQ(server.integer("PTTL book"), -1);
        server.command("DEL book");
    }
    // Redisson's own read/write lock would take this one for free.
    Hold mutex(Lock(client, "book"));
    EXPECT_STATUS(probe(reader), LK_MISMATCH);
    EXPECT_STATUS(probe(writer), LK_MISMATCH);
}

TEST_F(RedissonFormat, MutexThatARedissonWriterWalksIntoIsLost)
{
    Losses losses;
    Hold hold(lock, losses.watch(renewed(short_lease_ms)));
    server.command("HSET stock mode write %s:write 1", java_owner);
    EXPECT_TRUE(losses.await());
}

TEST_F(RedissonFormat, HolderWithNoTtlIsWaitedFor)
{
    server.command("HSET stock %s 1", java_owner);
    server.command("HSET book mode read %s 1", java_owner);
    for (lk_lock_t *handle : {+lock, +reader, +writer})
        EXPECT_STATUS(lk_trylock(handle, 200), LK_TIMEOUT);
    EXPECT_LT(server.calls("fcall"), 50);
    EXPECT_EQ(server.integer("PTTL stock"), -1);
    EXPECT_EQ(server.integer("PTTL book"), -1);

    Pending waiter(lock);
    server.command("DEL stock");
    EXPECT_OK(waiter.release());
}

TEST_F(RedissonFormat, WaiterListensOnTheLocksChannelOnlyWhileItWaits)
{
    const auto listeners_are = [&](const std::string &count) {
        return eventually([&] {
            return server.command("PUBSUB NUMSUB redisson_lock__channel:{stock}") ==
                   "redisson_lock__channel:{stock}\n" + count;
        });
    };
    Hold hold(rival_lock);
    Pending waiter(lock);
    ASSERT_TRUE(listeners_are("1"));
    server.command("CLIENT KILL TYPE pubsub");
    ASSERT_TRUE(listeners_are("1"));

    // Unprompted, it would ask once a second.
    const int64_t calls = server.calls("fcall");
    EXPECT_TRUE(eventually([&] {
        server.command("PUBLISH redisson_lock__channel:{stock} 0");
        return server.calls("fcall") > calls + 2 * TEST_PATIENCE_MS / 1000;
    }));
    EXPECT_FALSE(waiter.done());
    EXPECT_OK(hold.release());
    EXPECT_OK(waiter.release());
    EXPECT_TRUE(listeners_are("0"));
}

TEST_F(RedissonFormat, BusyLoopStandsBackOnlyForAListenerAndNeverFailsATry)
{
    const auto extra_calls = [&](int64_t wait_ms) {
        constexpr int64_t cycles = 60;
        const int64_t before = server.calls("fcall");
        for (int i = 0; i < cycles; i++) {
            EXPECT_OK(lk_trylock(lock, wait_ms));
            test_sleep_ms(2);
            EXPECT_OK(lk_unlock(lock));
        }
        return server.calls("fcall") - before - 2 * cycles;
    };
    EXPECT_EQ(extra_calls(LK_FOREVER), 0);
    const Listener listener(server, "redisson_lock__channel:{stock}");
    EXPECT_EQ(extra_calls(0), 0);
    // On a loaded machine a pause may be over before the next request has arrived.
    EXPECT_TRUE(eventually([&] { return extra_calls(LK_FOREVER) > 0; }));
}

TEST_F(RedissonFormat, ClockThatGoesBackMakesNobodyStandBackForLonger)
{
    test_server_restart_with_own_clock(server);
    const Listener listener(server, "redisson_lock__channel:{stock}");
    for (int hours = 1; hours <= 3; hours++) {
        const Stopwatch waited;
        Hold hold(lock);
        EXPECT_LT(waited.ms(), slack_ms);
        test_server_shift_clock(server, int64_t{-3600000} * hours);
    }
}

TEST_F(RedissonFormat, ReaderRenewsItsMarkerAndShortensNoTtl)
{
    add_java_reader(java_owner, 600000);
    Hold hold(reader, renewed(short_lease_ms));
    EXPECT_EQ(lk_hold_token(hold), 0U);
    test_sleep_ms(short_lease_ms + 200);
    EXPECT_EQ(server.integer("DBSIZE"), 3);
    EXPECT_GT(server.integer("PTTL book"), 500000);
    EXPECT_OK(hold.release());
    EXPECT_EQ(server.integer("DBSIZE"), 2);
    EXPECT_STATUS(probe(writer), LK_TIMEOUT);
}

TEST_F(RedissonFormat, ReaderReliesOnNoMoreThanARedissonReaderWouldLeaveIt)
{
    Client patient(url("watchdog_ms=600000"));
    for (const lk_options_t &options : {waiting(0), fixed_lease(600000), renewed(600000)})
        EXPECT_LE(lk_hold_remaining_ms(Hold(Lock(lk_read_new(patient, "book")), options)), 30000);

    Client brief(url("watchdog_ms=" + std::to_string(short_lease_ms)));
    Hold hold(Lock(lk_read_new(brief, "book")), fixed_lease(600000));
    server.command("PEXPIRE book %d", static_cast<int>(short_lease_ms));
    test_sleep_ms(short_lease_ms + 200);
    EXPECT_STATUS(probe(writer), LK_TIMEOUT);
    EXPECT_OK(hold.release());
}

TEST_F(RedissonFormat, LeavingReaderKeepsTheLockForTheLivingAlone)
{
    for (int dead : {1, 200}) {
        for (int i = 0; i < dead; i++)
            add_java_reader("dead:" + std::to_string(i), 0);
        add_java_reader(java_owner, 60000);
        for (int i = 0; i < 10; i++)
            EXPECT_OK(probe(reader));
        EXPECT_STATUS(probe(writer), LK_TIMEOUT);
        EXPECT_LE(server.integer("PTTL book"), 60001);

        const Listener listener(server, "redisson_rwlock:{book}");
        server.command("DEL %s", marker(java_owner).c_str());
        EXPECT_OK(probe(reader));
        EXPECT_EQ(server.integer("DBSIZE"), 0);
        EXPECT_EQ(listener.next(), "0");
    }
}

TEST_F(RedissonFormat, CrowdOfReadersCostsEachTheSame)
{
    constexpr int64_t readers = 500;
    std::deque<Hold> holds;
    for (int i = 0; i < readers; i++)
        holds.emplace_back(reader, fixed_lease(600000));
    holds.clear();
    EXPECT_EQ(server.integer("DBSIZE"), 0);
    EXPECT_LT(server.calls("pttl"), 25 * readers);
}

TEST_F(RedissonFormat, DowngradeIsAnnouncedAndKeepsTheLease)
{
    const Listener listener(server, "redisson_rwlock:{book}");
    Hold hold(writer, fixed_lease(600000));
    const std::string owner = sole_owner();
    EXPECT_EQ(server.command("HGETALL book"), "mode\nwrite\n" + owner + ":write\n1");
    EXPECT_EQ(lk_hold_token(hold), 0U);
    ASSERT_OK(lk_downgrade(hold));
    EXPECT_EQ(server.command("HGETALL book"), "mode\nread\n" + owner + "\n1");
    EXPECT_GT(server.integer("PTTL %s", marker(owner).c_str()), 30000 - TEST_PATIENCE_MS);
    EXPECT_EQ(listener.next(), "1");
    EXPECT_OK(hold.release());
    EXPECT_EQ(listener.next(), "0");
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(RedissonFormat, WritersRenewalThatComesAfterItsDowngradeRenewsAReader)
{
    Hold hold(writer, renewed(short_lease_ms));
    const std::string owner = sole_owner();
    server.command("EVAL %s 1 book %s",
                   "redis.call('HSET', KEYS[1], 'mode', 'read', ARGV[1], 1) "
                   "redis.call('HDEL', KEYS[1], ARGV[1] .. ':write')",
                   owner.c_str());
    ASSERT_TRUE(eventually([&] { return server.integer("EXISTS %s", marker(owner).c_str()); }));
    EXPECT_EQ(server.command("HGETALL book"), "mode\nread\n" + owner + "\n1");
}

TEST_F(RedissonFormat, ReadWriteAgreesWithAModel)
{
    std::mt19937 random(7);
    std::vector<lk_hold_t *> holds;
    bool writing = false;
    const lk_options_t once = waiting(0);
    for (int step = 0; step < 2000 / slowdown; step++) {
        const unsigned move = random() % 5;
        if (move < 2) {
            const bool free = holds.empty() || (move == 0 && !writing);
            lk_hold_t *hold = nullptr;
            ASSERT_STATUS(lk_acquire(move ? writer : reader, &once, &hold),
                          free ? LK_OK : LK_TIMEOUT);
            if (free) {
                holds.push_back(hold);
                writing = move == 1;
            }
        } else if (move == 2 && writing) {
            ASSERT_OK(lk_downgrade(holds[0]));
            writing = false;
        } else if (move > 2 && !holds.empty()) {
            std::swap(holds[random() % holds.size()], holds.back());
            ASSERT_OK(lk_release(holds.back()));
            holds.pop_back();
            writing = false;
        }
    }
    for (lk_hold_t *hold : holds)
        EXPECT_OK(lk_release(hold));
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(RedissonFormat, WhatItLacksIsUnsupported)
{
    EXPECT_STATUS(probe(Lock(lk_fair_new(client, "stock"))), LK_UNSUPPORTED);
    EXPECT_TRUE(contains(lk_last_error(), "format=native"));
    EXPECT_STATUS(probe(Lock(lk_semaphore_new(client, "stock", 2))), LK_UNSUPPORTED);
    Hold hold(lock);
    char receipt[LK_RECEIPT_SIZE];
    EXPECT_STATUS(lk_detach(hold, 1000, receipt), LK_UNSUPPORTED);
}

TEST(RedissonFormatInCluster, TakesEveryNameThatKeepsItsKeysInOneSlot)
{
    const topology::Deployment cluster(topology::sharded(2, 0));
    const topology::Client client(cluster.url("format=redisson&timeout_ms=10000"));
    for (const std::string &name :
         Arguments{"a", "{a}b", "}{a}", "{{a}", std::string(LK_NAME_MAX, 'n')}) {
        EXPECT_OK(client.cycle(name)) << name;
        Hold reading(Lock(lk_read_new(client, name.c_str())));
        EXPECT_STATUS(probe(Lock(lk_write_new(client, name.c_str()))), LK_TIMEOUT);
    }
    for (const char *name : {"{", "a}", "{}a", "}{", "{}{a}"}) {
        EXPECT_STATUS(client.cycle(name), LK_UNSUPPORTED) << name;
        EXPECT_TRUE(contains(lk_last_error(), "hash tag"));
        EXPECT_STATUS(lk_lock(Lock(lk_write_new(client, name))), LK_UNSUPPORTED);
    }
}

TEST(RedissonFormatInCluster, ReaderWhoseMarkerIsStillToMigrateIsNotErased)
{
    const topology::Deployment cluster(topology::sharded(2, 0));
    const topology::Client client(cluster.url("format=redisson&timeout_ms=10000"));
    const Lock reader(lk_read_new(client, "book"));
    const topology::Node source = cluster.primary("book");
    const topology::Node target = cluster.server(source.port() == cluster.server(0).port());
    Hold staying(reader);
    Hold leaving(reader);

    test_deployment_migrate(cluster, "book", target, TEST_MIGRATION_BEGIN);
    ASSERT_EQ(source.command("MIGRATE 127.0.0.1 %d book 0 20000", target.port()), "OK");
    EXPECT_OK(leaving.release());
    test_deployment_migrate(cluster, "book", target, TEST_MIGRATION_MOVE_KEYS);
    test_deployment_migrate(cluster, "book", target, TEST_MIGRATION_FINISH);
    const Lock writer(lk_write_new(client, "book"));
    EXPECT_STATUS(probe(writer), LK_TIMEOUT);
    Pending next(writer);
    EXPECT_OK(staying.release());
    EXPECT_OK(next.release());
}

TEST(RedissonFormatInCluster, TokensRiseWhileTheSlotMigrates)
{
    const topology::Deployment cluster(topology::sharded(2, 0));
    const topology::Contest contest(cluster.url("format=redisson&timeout_ms=10000"), "stock");
    for (unsigned move = 0; move < 2; move++) {
        ASSERT_TRUE(contest.goes_on());
        const bool on_first = cluster.primary("stock").port() == cluster.server(0).port();
        test_deployment_migrate(cluster, "stock", cluster.server(on_first), TEST_MIGRATION_WHOLE);
    }
    EXPECT_TRUE(contest.goes_on());
}

TEST(RedissonFormatWithReplica, GrantsAndRenewalsCountOnlyOnceItHasThem)
{
    const topology::Deployment servers(topology::replicated(1));
    const topology::Client client(servers.url("format=redisson&replica_acks=1"));
    const Lock reader(lk_read_new(client, "book"));
    Losses losses;
    Hold longer(reader);
    Hold shorter(reader, losses.watch(renewed(2 * short_lease_ms)));
    test_server_freeze(servers.replica());
    EXPECT_STATUS(probe(reader), LK_UNAVAILABLE);
    EXPECT_STATUS(client.cycle("stock", 0), LK_UNAVAILABLE);
    EXPECT_TRUE(losses.await());
}

TEST(RedissonFormatUnderSentinel, HoldAndTokensOutlastAFailover)
{
    const topology::Deployment servers(topology::monitored(1));
    const topology::Client client(servers.url("format=redisson"));
    const topology::Client rival(servers.url("format=redisson"));
    topology::Hold hold(client, "stock");
    const uint64_t token = hold.token();
    topology::Waiter next(rival, "stock");
    const topology::Node old = servers.primary();
    test_deployment_fail_over(servers, "");
    test_deployment_successor(servers, "", old);
    test_deployment_demote(servers, old);
    test_deployment_settle(servers);
    EXPECT_OK(hold.check());
    EXPECT_FALSE(next.done());
    EXPECT_NE(hold.release(), LK_LOST);
    EXPECT_GT(next.token(), token);
}

TEST_F(RedissonFormat, ADeniedCounterIsNamedAndLeavesNoLock)
{
    server.command("ACL SETUSER default -incr");
    EXPECT_STATUS(probe(lock), LK_DENIED);
    EXPECT_TRUE(contains(lk_last_error(), "INCR"));
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(RedissonFormat, ReadersCannotBeLimited)
{
    const char *const modes[] = {"read", "write"};
    const bool conflicts[] = {false, true, true, true};
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = "rwlock";
    def.modes = modes;
    def.mode_count = 2;
    def.conflicts = conflicts;
    def.capacity = 5;
    const lk_type_t *type = nullptr;
    ASSERT_OK(lk_type_register(client, &def, &type));
    EXPECT_STATUS(probe(Lock(lk_custom_new(type, "book", "read", nullptr))), LK_INVALID);
}

TEST_F(RedissonFormat, RenewingAReaderGivesNoTtlToAHashWithout)
{
    const Hold hold(reader, renewed(short_lease_ms));
    server.command("PERSIST book");
    const int64_t markers = server.calls("set");
    ASSERT_TRUE(eventually([&] { return server.calls("set") > markers; }));
    EXPECT_EQ(server.integer("PTTL book"), -1);
}

TEST_F(RedissonFormat, MoreLocksMayBeAwaitedThanItKeepsTurnsFor)
{
    const Owned<redisContext, redisFree> listener(test_server_connect(server));
    freeReplyObject(redisCommand(listener, "PSUBSCRIBE *"));
    in_parallel(8, [&](int thread) {
        for (int name = thread; name <= 4096; name += 8)
            ASSERT_OK(probe(Lock(lk_write_new(client, std::to_string(name).c_str()))));
    });
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

} // namespace
