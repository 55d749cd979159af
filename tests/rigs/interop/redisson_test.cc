// format=redisson beside Redisson itself.
#include "interop/peer.h"
#include "topology/support.h"

#include <set>

using namespace api;
using namespace interop;

namespace
{

test_deployment_options_t layout(const std::string &topology)
{
    if (topology == "single")
        return topology::replicated(0);
    return topology == "sentinel" ? topology::monitored(1) : topology::sharded(2, 0);
}

struct Fleet : testing::Test {
    explicit Fleet(const std::string &topology = "single", int64_t lease_ms = long_lease_ms)
        : servers(layout(topology)),
          peer(java(lease_ms, topology,
                    (topology == "sentinel" ? servers.sentinel(0) : servers.server(0)).port()))
    {
    }

    // A pause lets the waiter fall asleep; without it the case would only prove less.
    void expect_to_wake_java(lk_lock_t *ours, const std::string &theirs) const
    {
        Hold hold(ours);
        peer.send("lock " + theirs);
        EXPECT_EQ(peer.receive(700), "(no answer)");
        EXPECT_OK(hold.release());
        ASSERT_EQ(peer.receive(), "locked");
        EXPECT_EQ(peer.ask("unlock " + theirs), "unlocked");
    }

    // Unwoken, each round would last until the waiter's next look, a second later.
    void expect_java_to_wake(lk_lock_t *ours, const std::string &theirs) const
    {
        constexpr int rounds = 8;
        int64_t asleep_ms = 0;
        for (int round = 0; round < rounds; round++) {
            ASSERT_EQ(peer.ask("lock " + theirs), "locked");
            Pending waiter(ours);
            test_sleep_ms(50);
            EXPECT_FALSE(waiter.done());
            ASSERT_EQ(peer.ask("unlock " + theirs), "unlocked");
            const Stopwatch asleep;
            ASSERT_OK(waiter.status());
            asleep_ms += asleep.ms();
            EXPECT_OK(waiter.release());
        }
        EXPECT_LT(asleep_ms, rounds * 500);
    }

    topology::Deployment servers;
    Peer peer;
    std::string url = servers.url("format=redisson&timeout_ms=10000&watchdog_ms=600000");
    Client client{url};
    Client other{url};
    Lock mutex{client, "stock"};
    Lock reader{lk_read_new(client, "book")};
    Lock writer{lk_write_new(client, "book")};
};

struct Redisson : testing::WithParamInterface<const char *>, Fleet {
    Redisson() : Fleet(GetParam())
    {
    }
};
FOR_EACH(Redisson, "single", "sentinel", "cluster");

TEST_P(Redisson, EachSideExcludesAndWakesTheOther)
{
    for (const std::string name : {"stock", "{shop}:stock", "größe:1"}) {
        Lock lock(client, name);
        expect_exclusion(peer, "mutex " + name, lock);
        expect_exclusion(peer, "fenced " + name, lock);
        expect_to_wake_java(lock, "mutex " + name);
    }
    expect_java_to_wake(mutex, "mutex stock");

    expect_exclusion(peer, "write book", writer);
    expect_exclusion(peer, "write book", reader);
    expect_exclusion(peer, "read book", writer);
    expect_to_wake_java(writer, "read book");
    expect_to_wake_java(reader, "write book");
    expect_java_to_wake(reader, "write book");
    expect_java_to_wake(writer, "read book");
}

TEST_P(Redisson, MixedProcessesLoseNoUpdateAndNobodyStarves)
{
    expect_no_lost_update(peer, "mutex stock", {mutex});
    expect_no_lost_update(peer, "fenced stock", {mutex, mutex, Lock(other, "stock")});
    expect_no_lost_update(peer, "write book", {writer, Lock(lk_write_new(other, "book"))});
}

TEST_P(Redisson, TokensComeFromOneCounter)
{
    for (uint64_t token = 1; token < 7; token += 2) {
        Hold hold(mutex);
        EXPECT_EQ(lk_hold_token(hold), token);
        EXPECT_OK(hold.release());
        EXPECT_EQ(peer.ask("token fenced stock"), std::to_string(token + 1));
        EXPECT_EQ(peer.ask("unlock fenced stock"), "unlocked");
    }
}

TEST_P(Redisson, ReadersShareAndSurviveEachOthersUnlock)
{
    Hold ours(reader);
    ASSERT_EQ(peer.ask("try read book"), "locked");
    ASSERT_EQ(peer.ask("unlock read book"), "unlocked");
    EXPECT_EQ(peer.ask("try write book"), "busy");

    ASSERT_EQ(peer.ask("lock read book"), "locked");
    ASSERT_EQ(peer.ask("lock read book"), "locked");
    EXPECT_OK(ours.release());
    for (int holds = 2; holds > 0; holds--) {
        EXPECT_OK(probe(reader));
        EXPECT_STATUS(probe(writer), LK_TIMEOUT);
        EXPECT_EQ(peer.ask("unlock read book"), "unlocked");
    }
    EXPECT_OK(probe(writer));

    Hold downgraded(writer);
    peer.send("lock read book");
    EXPECT_EQ(peer.receive(700), "(no answer)");
    ASSERT_OK(lk_downgrade(downgraded));
    ASSERT_EQ(peer.receive(), "locked");
    ASSERT_EQ(peer.ask("unlock read book"), "unlocked");
    EXPECT_EQ(peer.ask("try write book"), "busy");
    EXPECT_OK(downgraded.release());

    ASSERT_EQ(peer.ask("lock write book"), "locked");
    ASSERT_EQ(peer.ask("lock read book"), "locked");
    Pending next(reader);
    EXPECT_STATUS(probe(reader), LK_TIMEOUT);
    ASSERT_EQ(peer.ask("unlock write book"), "unlocked");
    EXPECT_OK(next.release());
    EXPECT_STATUS(probe(writer), LK_TIMEOUT);
    EXPECT_EQ(peer.ask("unlock read book"), "unlocked");
}

struct RedissonUnsharded : Fleet {
    RedissonUnsharded() : Fleet("unsharded")
    {
    }
};

TEST_F(RedissonUnsharded, IsWokenInAClusterAndItsReleaseIsFound)
{
    expect_to_wake_java(mutex, "mutex stock");
    ASSERT_EQ(peer.ask("lock mutex stock"), "locked");
    Pending waiter(mutex);
    test_sleep_ms(50);
    ASSERT_EQ(peer.ask("unlock mutex stock"), "unlocked");
    EXPECT_OK(waiter.release());
}

struct RedissonLeases : testing::WithParamInterface<const char *>, Fleet {
    RedissonLeases() : Fleet(GetParam(), brief_lease_ms)
    {
    }
};
FOR_EACH(RedissonLeases, "single", "sentinel", "cluster");

TEST_P(RedissonLeases, RenewedReadersLastAndTheKilledCostOneLease)
{
    Hold ours(Lock(lk_read_new(client, "ours")), renewed(brief_lease_ms));
    ASSERT_EQ(peer.ask("lock read book"), "locked");
    test_sleep_ms(brief_lease_ms + 500);
    EXPECT_OK(probe(reader));
    EXPECT_STATUS(probe(writer), LK_TIMEOUT);
    ASSERT_EQ(peer.ask("try read ours"), "locked");
    ASSERT_EQ(peer.ask("unlock read ours"), "unlocked");
    EXPECT_EQ(peer.ask("try write ours"), "busy");
    EXPECT_OK(ours.release());

    // Each renewal of Redisson's cuts the whole lock's TTL down to its own.
    Client matching(url + "&watchdog_ms=" + std::to_string(brief_lease_ms));
    Hold outliving(Lock(lk_read_new(matching, "book")), fixed_lease(long_lease_ms));
    expect_recovery_from_kills(peer, "mutex", url);
    EXPECT_OK(outliving.release());
    EXPECT_OK(lk_trylock(writer, brief_lease_ms + slack_ms));
}

using RedissonAdmin = Fleet;

TEST_F(RedissonAdmin, EitherSideCanForceTheOthersLock)
{
    Losses losses;
    Hold hold(mutex, losses.watch(renewed(brief_lease_ms)));
    EXPECT_EQ(peer.ask("force mutex stock"), "forced");
    ASSERT_EQ(peer.ask("try mutex stock"), "locked");
    EXPECT_TRUE(losses.await());
    EXPECT_STATUS(hold.release(), LK_LOST);

    ASSERT_EQ(peer.ask("lock read book"), "locked");
    std::set<std::string> listed;
    const lk_claim_cb note = [](const lk_claim_info_t *claim, void *names) {
        static_cast<decltype(listed) *>(names)->insert(claim->name + std::string(" ") +
                                                       claim->mode);
        return true;
    };
    EXPECT_OK(lk_list(client, nullptr, note, &listed));
    EXPECT_EQ(listed, (std::set<std::string>{"book read", "stock exclusive"}));
    EXPECT_OK(lk_force_unlock(client, "stock", 0, nullptr));
    EXPECT_EQ(peer.ask("unlock mutex stock"), "lost");

    Hold writing(Lock(lk_write_new(client, "other")));
    peer.send("lock read other");
    EXPECT_EQ(peer.receive(700), "(no answer)");
    EXPECT_OK(lk_force_unlock(other, "other", 0, nullptr));
    EXPECT_EQ(peer.receive(), "locked");
}

} // namespace
