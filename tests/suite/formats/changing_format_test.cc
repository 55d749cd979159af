// The recipe in doc/interop.md for moving a running fleet to the native format.
#include "api/api.h"

using namespace api;

namespace
{

enum class Release {
    before,
    bridge,
    after
};

// One process's lock, as each release of the application takes it.
struct Process {
    Process(const OneServer &site, Release release)
        : old_client(site.url()), new_client(site.url("format=native")),
          old_lock(old_client, "stock"), new_lock(new_client, "stock"),
          both(lk_multi_new(std::vector<lk_lock_t *>{old_lock, new_lock}.data(), 2)),
          lock(release == Release::before   ? old_lock
               : release == Release::bridge ? both
                                            : new_lock)
    {
    }
    Client old_client, new_client;
    Lock old_lock, new_lock, both;
    lk_lock_t *lock;
};

using Moving = EachFormat<OneServer>;
FOR_EACH(Moving, "plain", "redisson");

TEST_P(Moving, OnlyTheBridgeExcludesBothOtherReleases)
{
    const Process before(*this, Release::before), bridge(*this, Release::bridge),
        after(*this, Release::after);
    Hold bridging(bridge.lock);
    EXPECT_STATUS(probe(before.lock), LK_TIMEOUT);
    EXPECT_STATUS(probe(after.lock), LK_TIMEOUT);
    EXPECT_EQ(lk_hold_token(lk_hold_member(bridging, 0)), format == "plain" ? 0U : 1U);
    EXPECT_GT(lk_hold_token(lk_hold_member(bridging, 1)), 1U);
    EXPECT_OK(bridging.release());

    Hold old_way(before.lock);
    EXPECT_STATUS(probe(bridge.lock), LK_TIMEOUT);
    EXPECT_OK(lk_trylock(after.lock, TEST_PATIENCE_MS)) << "which is why no step may be skipped";
    EXPECT_OK(lk_unlock(after.lock));
}

TEST_P(Moving, TwoRollingDeploysNeverHaveTwoHolders)
{
    constexpr int processes = 3;
    std::atomic<int> deployed{0}; // restarts so far, one process after another
    std::atomic<int> inside{0};
    in_parallel(processes, [&](int index) {
        for (Release release : {Release::before, Release::bridge, Release::after}) {
            const Process process(*this, release);
            const int own_restart = static_cast<int>(release) * processes + index;
            if (release != Release::before)
                deployed++;
            const int until = release == Release::after ? 2 * processes : own_restart;
            for (int turns = 0; turns < 20; turns += deployed >= until) {
                ASSERT_OK(lk_trylock(process.lock, TEST_PATIENCE_MS));
                EXPECT_EQ(++inside, 1);
                test_sleep_ms(1);
                inside--;
                ASSERT_OK(lk_unlock(process.lock));
            }
        }
    });
}

} // namespace
