// A seeded property test: processes mix every way of locking while their links fail, and
// check in shared memory that they are never two inside and that tokens rise.
#include "api/api.h"

#include <array>

using namespace api;

namespace
{

constexpr int names = 3;
constexpr int processes = 3;
constexpr int threads = 3;
constexpr int steps = 400 / (slowdown > 1 ? 4 : 1);

struct Guarded {
    std::atomic<int> inside;
    std::atomic<uint64_t> last_token;
    std::atomic<int> entries;
    std::atomic<int> overlaps;
    std::atomic<int> stale_tokens;
};

void work_inside(Guarded &guarded, const lk_hold_t *hold, GRand *random)
{
    guarded.overlaps += ++guarded.inside != 1;
    uint64_t token = lk_hold_token(hold);
    guarded.stale_tokens += guarded.last_token.exchange(token) >= token && token != 0;
    guarded.entries++;
    if (g_rand_boolean(random))
        g_usleep(g_rand_int_range(random, 1, 500));
    guarded.inside--;
}

// One random acquire and release. Gives LK_OK unless it ended in a way that it must not.
lk_status_t step(lk_lock_t *lock, Guarded &guarded, GRand *random)
{
    const int64_t waits_ms[] = {0, 1, 5, TEST_PATIENCE_MS, TEST_PATIENCE_MS};
    lk_options_t options = waiting(waits_ms[g_rand_int(random) % G_N_ELEMENTS(waits_ms)]);
    if (g_rand_int(random) % 4 == 0)
        options.lease_ms = 60000;

    lk_hold_t *hold = nullptr;
    lk_status_t status;
    switch (g_rand_int(random) % 8) {
    case 0: {
        Cancel cancel;
        options.cancel = cancel;
        Pending pending(lock, options);
        if (g_rand_boolean(random))
            lk_cancel(cancel);
        if ((status = pending.status()) == LK_OK)
            work_inside(guarded, pending.hold(), random);
        pending.release();
        break;
    }
    case 1:
    case 2:
        if ((status = lk_acquire(lock, &options, &hold)) == LK_OK) {
            work_inside(guarded, hold, random);
            lk_release_async(hold, nullptr, nullptr);
        }
        break;
    default:
        if ((status = lk_lock_with(lock, &options)) == LK_OK) {
            status = lk_lock(lock);
            lk_unlock(lock);
            work_inside(guarded, lk_current_hold(lock), random);
            lk_unlock(lock);
        }
    }
    bool may_give_up =
        status == LK_CANCELLED ||
        (options.wait_ms < TEST_PATIENCE_MS && (status == LK_TIMEOUT || status == LK_UNAVAILABLE));
    return may_give_up ? LK_OK : status;
}

// URL, shared file, seed. It begins at the first line of its input, and leaves at the end.
TEST_ROLE(api_contender)
{
    auto &guarded = shared_in<std::array<Guarded, names>>(arguments[1]);
    Client client(arguments[0]);
    std::atomic<int> failures{0};
    std::string cue;
    say("ready");
    hear(cue);
    in_parallel(threads, [&](int thread) {
        g_autoptr(GRand) random = g_rand_new_with_seed(std::stoi(arguments[2]) * threads + thread);
        for (int i = 0; i < steps; i++) {
            int name = g_rand_int_range(random, 0, names);
            lk_status_t status = step(Lock(client, std::to_string(name)), guarded[name], random);
            if (status != LK_OK && failures++ == 0)
                say(gave(status, LK_OK).message());
        }
    });
    say("done");
    hear(cue);
    return failures;
}

using Exclusion = EachFormat<OneServer>;
FOR_EACH_FORMAT(Exclusion);

// --gtest_random_seed=N tries other mixes.
TEST_P(Exclusion, HoldsAmongProcessesThatMixEveryCallOverFailingLinks)
{
    const int seed = GTEST_FLAG_GET(random_seed);
    const std::string path = std::string(test_server_dir(server)) + "/guarded";
    const auto &guarded = shared_in<std::array<Guarded, names>>(path);
    Proxy proxy(server.port());
    std::vector<std::unique_ptr<Child>> contenders;
    for (int i = 0; i < processes; i++)
        contenders.emplace_back(
            new Child(role("api_contender", {proxy.url("timeout_ms=5000&format=" + format), path,
                                             std::to_string(seed * processes + i)})));
    for (auto &contender : contenders)
        ASSERT_EQ(contender->receive(), "ready");

    test_proxy_arm(proxy, TEST_CUT_REPLY, "FCALL");
    for (auto &contender : contenders)
        contender->send("go");
    ASSERT_TRUE(eventually([&] { return proxy.counts().faults > 0; }));
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int i = 0; i < 12; i++) {
        test_proxy_arm(proxy, i % 2 ? TEST_CUT_REPLY : TEST_CUT_REQUEST, "FCALL");
        if (i % 4 == 3)
            test_proxy_cut(proxy);
        test_sleep_ms(g_rand_int_range(random, 5, 80));
    }
    for (auto &contender : contenders)
        EXPECT_EQ(contender->receive(4 * TEST_PATIENCE_MS), "done");
    EXPECT_TRUE(await_no_keys(server));
    for (auto &contender : contenders)
        EXPECT_EQ(test_child_wait(*contender), 0);

    for (int name = 0; name < names; name++) {
        EXPECT_GT(guarded[name].entries, steps / 2);
        EXPECT_EQ(guarded[name].overlaps, 0);
        EXPECT_EQ(guarded[name].stale_tokens, 0);
    }
}

} // namespace
