// format=plain beside other libraries' SET NX PX locks.
#include "interop/peer.h"
#include "quorum/quorum.h"

using namespace api;
using namespace interop;

namespace
{

struct SetNx : testing::WithParamInterface<const char *>, OneServer {
    SetNx() : OneServer("plain")
    {
    }
    Arguments library(int64_t lease_ms) const
    {
        const std::string name = GetParam();
        if (name == "java")
            return java(lease_ms, "single", server.port());
        return name == "redsync" ? redsync(lease_ms, {server.port()})
                                 : redis_py(lease_ms, server.port());
    }
};
FOR_EACH(SetNx, "java", "redis_py", "redsync");

TEST_P(SetNx, MixedProcessesExcludeEachOtherAndLoseNoUpdate)
{
    const Peer peer(library(long_lease_ms));
    expect_exclusion(peer, "plain stock", lock);
    expect_no_lost_update(peer, "plain stock", {lock, lock, rival_lock});
}

TEST_P(SetNx, TheKilledCostOneLease)
{
    expect_recovery_from_kills(Peer(library(brief_lease_ms)), "plain", url());
}

struct Redlock : quorum::Five {
    Redlock() : Five("plain")
    {
    }
    Arguments library(int64_t lease_ms) const
    {
        std::vector<int> ports;
        for (const Server &server : servers)
            ports.push_back(server.port());
        return redsync(lease_ms, ports);
    }
};

TEST_F(Redlock, MixedProcessesExcludeEachOtherAndLoseNoUpdate)
{
    const Peer peer(library(long_lease_ms));
    Client first(url()), second(url());
    expect_exclusion(peer, "plain stock", Lock(first, "stock"));
    expect_no_lost_update(peer, "plain counter", {Lock(first, "counter"), Lock(second, "counter")});
}

TEST_F(Redlock, EachSideHoldsWithAMinorityGone)
{
    const Peer peer(library(long_lease_ms));
    Client survivor(url());
    each({0, 3}, test_server_kill);
    expect_exclusion(peer, "plain stock", Lock(survivor, "stock"));
}

TEST_F(Redlock, TheKilledCostOneLease)
{
    expect_recovery_from_kills(Peer(library(brief_lease_ms)), "plain", url());
}

} // namespace
