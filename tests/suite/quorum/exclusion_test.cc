// A seeded property test: processes contend while servers are frozen, killed and restarted, and
// check in shared memory that no hold reads as valid once a later one has begun.
#include "quorum/quorum.h"

using namespace api;
using namespace quorum;

namespace
{

constexpr int processes = 3;
constexpr int threads = 2;
constexpr int faults = 16;

struct Board {
    std::atomic<uint64_t> entries;
    std::atomic<uint64_t> latest; // the greatest token, or the last entry where there are none
    std::atomic<int> violations;
    std::atomic<bool> pinned; // asks the process behind the proxies to stay inside
    std::atomic<bool> staying;
    std::atomic<bool> over;
};

void stay_inside(Board &board, const lk_hold_t *hold, int64_t duration_ms, bool proxied)
{
    const uint64_t entry = ++board.entries;
    const uint64_t mine = lk_hold_token(hold) != 0 ? lk_hold_token(hold) : entry;
    uint64_t before = board.latest;
    while (before < mine && !board.latest.compare_exchange_weak(before, mine))
        continue;
    Stopwatch watch;
    const bool stays = proxied && board.pinned;
    if (stays)
        board.staying = true;
    do {
        const bool superseded = before >= mine || board.latest != mine;
        board.violations += superseded && lk_hold_check(hold) == LK_OK;
        g_usleep(200);
    } while (watch.ms() < duration_ms || (stays && board.pinned));
}

// URL, shared file, seed, and "proxied" or nothing.
TEST_ROLE(quorum_contender)
{
    auto &board = shared_in<Board>(arguments[1]);
    Client client(arguments[0]);
    Lock lock(client, "stock");
    std::atomic<int> surprises{0};
    say("ready");
    in_parallel(threads, [&](int thread) {
        g_autoptr(GRand) random = g_rand_new_with_seed(std::stoi(arguments[2]) * threads + thread);
        while (!board.over) {
            const lk_status_t status = lk_trylock(lock, g_rand_boolean(random) ? 0 : 200);
            if (status == LK_OK) {
                stay_inside(board, lk_current_hold(lock), g_rand_int(random) % 16 == 0 ? 300 : 0,
                            !arguments[3].empty());
                lk_unlock(lock);
            } else if (status != LK_TIMEOUT && status != LK_UNAVAILABLE && surprises++ == 0) {
                say(gave(status, LK_OK).message());
            }
            g_usleep(1000);
        }
    });
    say("done");
    return surprises;
}

struct QuorumExclusion : EachFormat<Five> {
    // The plain format has no grace, so its servers must not forget.
    void strike(GRand *random)
    {
        Indices victims{g_rand_int_range(random, 0, 5)};
        for (int more = g_rand_int_range(random, 0, 4); more > 0; more--)
            victims.push_back((victims.back() + 1) % 5);
        const int fault = g_rand_int_range(random, 0, format == "native" ? 4 : 2);
        if (fault == 0) {
            for (int index : victims)
                test_proxy_cut(proxy(index));
        } else if (fault == 1) {
            each(victims, test_server_freeze);
            test_sleep_ms(g_rand_int_range(random, 1, 500));
            each(victims, test_server_thaw);
        } else {
            each(victims, test_server_kill);
            test_sleep_ms(fault == 2 ? 0 : g_rand_int_range(random, 1, 400));
            each(victims, restart_empty);
        }
    }

    // The worst case: the servers forget a holder who cannot hear of it, and others get in.
    void restart_behind_a_holders_back(Board &board)
    {
        board.staying = false;
        board.pinned = true;
        ASSERT_TRUE(eventually([&] { return board.staying.load(); }));
        for (int index : all)
            test_proxy_blackhole(proxy(index), TEST_BOTH);
        const uint64_t entries = board.entries;
        each(all, restart_empty);
        EXPECT_TRUE(eventually([&] { return board.entries > entries + 3; }));
        for (int index : all)
            test_proxy_blackhole(proxy(index), TEST_NEITHER);
        board.pinned = false;
    }
};
FOR_EACH(QuorumExclusion, "native", "plain");

// --gtest_random_seed=N tries other mixes.
TEST_P(QuorumExclusion, HoldsWhileServersFreezeDieAndRestart)
{
    const int seed = GTEST_FLAG_GET(random_seed);
    const std::string path = std::string(test_server_dir(servers[0])) + "/board";
    auto &board = shared_in<Board>(path);
    const std::string settings =
        format == "native" ? "restart_grace_ms=300&watchdog_ms=2000" : "watchdog_ms=5000";
    std::vector<std::unique_ptr<Child>> contenders;
    for (int i = 0; i < processes; i++) {
        const std::string own_url =
            url("timeout_ms=400&lazy_connect=true&" + settings, i == 0 ? all : Indices{});
        contenders.emplace_back(
            new Child(role("quorum_contender", {own_url, path, std::to_string(seed * processes + i),
                                                i == 0 ? "proxied" : ""})));
        ASSERT_EQ(contenders.back()->receive(), "ready");
    }

    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int i = 0; i < faults; i++) {
        if (format == "native" && i % 8 == 4)
            restart_behind_a_holders_back(board);
        strike(random);
        const uint64_t entries = board.entries;
        if (i % 2 == 1) {
            ASSERT_TRUE(eventually([&] { return board.entries > entries + 3; })) << "fault " << i;
        }
    }
    board.over = true;
    for (auto &contender : contenders) {
        EXPECT_EQ(contender->receive(), "done");
        EXPECT_EQ(test_child_wait(*contender), 0);
    }
    EXPECT_EQ(board.violations, 0);
}

} // namespace
