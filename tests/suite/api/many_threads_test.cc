// So many threads at once that they leave errands instead of taking the client's mutex.
#include "api/api.h"

#include <deque>
#include <utility>

using namespace api;

namespace
{

constexpr int threads = 48;

struct Throng : OneServer {
    Throng()
    {
        for (int i = 0; i < threads; i++)
            locks.emplace_back(brisk, std::to_string(i));
    }

    // Each thread cycles on its own name until a try fails. `event` comes once they are in full
    // swing, and every thread's last try must then give `expected`.
    void cycle_until(const std::function<void()> &event, lk_status_t expected)
    {
        std::atomic<int> cycles{0};
        std::atomic<bool> begun{false};
        Task interrupter([&] {
            EXPECT_TRUE(eventually([&] { return cycles > 5000 / slowdown; }));
            begun = true;
            event();
            return LK_OK;
        });
        in_parallel(threads, [&](int index) {
            lk_status_t status = LK_OK;
            for (uint64_t last = 0; status == LK_OK || !begun; cycles++) {
                if ((status = lk_trylock(locks[index], 0)) != LK_OK)
                    continue;
                const uint64_t token = lk_hold_token(lk_current_hold(locks[index]));
                EXPECT_GT(token, std::exchange(last, token));
                lk_unlock(locks[index]);
            }
            EXPECT_STATUS(status, expected);
            EXPECT_STRNE(lk_last_error(), "");
        });
    }

    Client brisk{server.url("timeout_ms=3000")};
    std::deque<Lock> locks;
};

TEST_F(Throng, IsNotLeftWaitingByAServerThatFallsSilent)
{
    cycle_until([&] { test_server_freeze(server); }, LK_UNAVAILABLE);
    test_server_thaw(server);
}

TEST_F(Throng, IsTurnedAwayByAShutdownAndLeavesNothing)
{
    cycle_until([&] { EXPECT_OK(lk_shutdown(brisk, TEST_PATIENCE_MS)); }, LK_CLOSED);
    EXPECT_TRUE(await_no_keys(server));
}

TEST_F(Throng, IsWokenByAClose)
{
    cycle_until([&] { brisk.reset(); }, LK_CLOSED);
}

} // namespace
