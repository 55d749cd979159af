// Another library's locks, in a process of its own. It says "ready" and then answers each line:
//
//   lock KIND NAME         "locked", once it has
//   try KIND NAME          "locked" or "busy"
//   unlock KIND NAME       "unlocked" or "lost"
//   count KIND NAME FILE   adds to the number in FILE under the lock until FILE.stop exists, and
//                          says how often it did. A plain lock knows no turns, so it is left free
//                          for a moment in between
//   token fenced NAME      Redisson only: locks, and says the token
//   force KIND NAME        Redisson only: "forced" or "free"
//
// KIND is "plain", or for Redisson "mutex", "fenced", "read" or "write".
#ifndef TEST_INTEROP_PEER_H
#define TEST_INTEROP_PEER_H

#include "api/api.h"

namespace interop
{

// Longer than any case waits for anything, so a waiter that gets in was woken.
constexpr int64_t long_lease_ms = 600000;
// Outlasts the pauses of a cold JVM on a loaded machine.
constexpr int64_t brief_lease_ms = 4500;

struct Peer : Child {
    explicit Peer(const Arguments &argv);
};

// `topology` is "single", "sentinel", "cluster" or "unsharded", a cluster with classic messages.
Arguments java(int64_t lease_ms, const std::string &topology, int port);
Arguments redis_py(int64_t lease_ms, int port);
Arguments redsync(int64_t lease_ms, const std::vector<int> &ports);

// The peer, and a thread for each handle, add to one unprotected counter as fast as they can until
// each has had many turns. No update may be lost. `lock` is the peer's KIND and NAME.
void expect_no_lost_update(const Peer &peer, const std::string &lock,
                           const std::vector<lk_lock_t *> &handles);

// Each side in turn holds the lock and keeps the other out.
void expect_exclusion(const Peer &peer, const std::string &lock, lk_lock_t *handle);

// Each side in turn is killed while it holds "stock" on a brief lease, and the other gets in.
void expect_recovery_from_kills(const Peer &peer, const std::string &kind, const std::string &url);

} // namespace interop

#endif
