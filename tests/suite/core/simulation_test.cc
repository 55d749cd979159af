// Several lives share a fake store over a network that delays, drops and repeats, while their
// processes freeze and the store's clock runs fast. The promises are checked at every step.
#include "api/api.h"
#include "core/fake_store.h"

#include <map>
#include <random>

using namespace core;

namespace
{

constexpr lk_time_t op_timeout = 1000 * ms;

struct Tally {
    int grants = 0;
    int grants_by_message = 0;
    int losses = 0;
    int undone = 0;
};

class Simulation
{
public:
    Simulation(unsigned seed, Tally &tally) : random_(seed), tally_(tally)
    {
    }

    void run()
    {
        for (Process &process : processes_)
            begin(process);
        run_until(60 * LK_SECOND);

        // Once the faults end, so does every wait.
        calm_ = true;
        run_until(LK_NEVER);
        for (const Process &process : processes_)
            EXPECT_EQ(process.life.phase, LK_PHASE_GONE);
    }

private:
    struct Process {
        Life life{0};
        uint64_t id = 0;
        uint64_t op = 0; // the one in flight
        uint64_t timer = 0;
        bool writes = false;
        bool was_granted = false;
        lk_time_t frozen_until = 0;
    };
    using Action = std::function<void()>;

    bool chance(unsigned percent)
    {
        return random_() % 100 < percent;
    }
    bool fault(unsigned percent)
    {
        return !calm_ && chance(percent);
    }
    lk_time_t up_to(int64_t limit_ms)
    {
        return static_cast<lk_time_t>(random_() % (limit_ms * 1000)) * LK_MICROSECOND;
    }
    // Just under the 1% that a holder allows for.
    int64_t store_clock_ms() const
    {
        return (now_ + now_ / 101) / ms;
    }

    void run_until(lk_time_t end)
    {
        while (!agenda_.empty() && agenda_.begin()->first < end && !testing::Test::HasFailure()) {
            const auto next = agenda_.extract(agenda_.begin());
            now_ = next.key();
            ASSERT_LT(now_, 600 * LK_SECOND) << "it does not come to rest";
            check_exclusion();
            next.mapped()();
            check_exclusion();
        }
    }

    void transmit(const Action &arrive)
    {
        for (int copies = fault(6) ? 0 : 1 + fault(6); copies > 0; copies--)
            agenda_.emplace(now_ + (fault(8) ? up_to(4000) : up_to(5)), arrive);
    }

    // Runs in the process once it is awake, unless it has gone on to another claim.
    void in_process(Process &process, uint64_t id, lk_time_t due, const Action &action)
    {
        agenda_.emplace(std::max(due, now_), [this, &process, id, action] {
            if (fault(1))
                process.frozen_until = now_ + up_to(5000);
            if (now_ < process.frozen_until)
                in_process(process, id, process.frozen_until, action);
            else if (process.id == id && process.life.phase != LK_PHASE_GONE)
                action();
        });
    }

    void begin(Process &process)
    {
        const int64_t lease_ms = chance(50) ? 300 : 4000;
        const int64_t limit_ms = chance(70) ? 0 : lease_ms * (chance(50) ? 1 : 3);
        process.life = Life(lease_ms, limit_ms);
        process.id = ++last_id_;
        process.writes = chance(60);
        process.was_granted = false;
        act(process, process.life.post(LK_ON_TICK, now_));
        if (chance(30))
            leave_after(process, chance(50) ? up_to(5) : up_to(3000));
    }

    void leave_after(Process &process, lk_time_t delay)
    {
        in_process(process, process.id, now_ + delay, [this, &process] {
            const unsigned actions = process.life.post(LK_ON_LEAVE, now_);
            tally_.undone += process.life.phase == LK_PHASE_UNDOING;
            act(process, actions);
        });
    }

    // The store completes an operation once, with its first answer or with a failure.
    void complete(Process &process, uint64_t id, uint64_t op, lk_time_t due, lk_answer_t answer)
    {
        in_process(process, id, due, [this, &process, op, answer] {
            if (process.op != op)
                return;
            process.op = 0;
            act(process, process.life.answer(answer, now_));
        });
    }

    void publish(const lk_notice_t &notice)
    {
        transmit([this, notice] {
            for (Process &process : processes_)
                if (process.id == notice.serial && process.life.subscribed)
                    in_process(process, process.id, now_, [this, &process, notice] {
                        const unsigned actions = process.life.hear(notice, now_);
                        tally_.grants_by_message += (actions & LK_DO_GRANT) != 0;
                        act(process, actions);
                    });
        });
    }

    void send(Process &process)
    {
        ASSERT_EQ(process.op, 0U) << "two operations in flight";
        process.op = ++last_id_;
        transmit([this, &process, sender = process] {
            const lk_answer_t answer =
                store_.serve(sender.id, sender.writes, sender.life.request, store_clock_ms());
            transmit([this, &process, id = sender.id, op = sender.op, answer] {
                complete(process, id, op, now_, answer);
            });
            for (const lk_notice_t &notice : store_.take_notices())
                publish(notice);
        });
        complete(process, process.id, process.op, now_ + op_timeout, reply(LK_FAILED));
    }

    void act(Process &process, unsigned actions)
    {
        if ((actions & LK_DO_DROP_OP) != 0)
            process.op = 0;
        if ((actions & LK_DO_SEND) != 0)
            send(process);
        if ((actions & LK_DO_GRANT) != 0)
            on_grant(process);
        tally_.losses += (actions & LK_DO_LOSE) != 0;
        EXPECT_EQ(actions & LK_DO_FAIL, 0U);

        const uint64_t timer = ++process.timer;
        if (process.life.phase == LK_PHASE_GONE && !calm_)
            agenda_.emplace(now_ + up_to(50), [this, &process] { begin(process); });
        else if (process.life.wake_at() != LK_NEVER)
            in_process(process, process.id, process.life.wake_at(), [this, &process, timer] {
                if (process.timer == timer)
                    act(process, process.life.post(LK_ON_TICK, now_));
            });
    }

    void on_grant(Process &process)
    {
        const uint64_t ticket = process.life.ticket;
        EXPECT_FALSE(process.was_granted) << "granted twice";
        EXPECT_TRUE(process.life.holds(now_)) << "granted a hold that has lapsed";
        EXPECT_GT(ticket, process.writes ? last_token_ : last_writers_token_);
        last_token_ = std::max(last_token_, ticket);
        if (process.writes)
            last_writers_token_ = ticket;
        process.was_granted = true;
        tally_.grants++;
        leave_after(process, chance(80) ? up_to(40) : up_to(3000));
    }

    void check_exclusion() const
    {
        int holders = 0;
        bool writing = false;
        for (const Process &process : processes_) {
            if (!process.life.holds(now_))
                continue;
            holders++;
            writing |= process.writes;
            const auto backs_it = [&](const FakeStore::Claim &claim) {
                return claim.ticket == process.life.ticket && claim.granted &&
                       claim.deadline_ms > store_clock_ms();
            };
            ASSERT_TRUE(std::any_of(store_.claims.begin(), store_.claims.end(), backs_it))
                << "the holder did not know first, at " << now_;
        }
        ASSERT_TRUE(holders <= 1 || !writing) << "two holders, at " << now_;
    }

    std::mt19937 random_;
    Tally &tally_;
    FakeStore store_;
    Process processes_[5];
    std::multimap<lk_time_t, Action> agenda_;
    lk_time_t now_ = 0;
    bool calm_ = false;
    uint64_t last_id_ = 0;
    uint64_t last_token_ = 0;
    uint64_t last_writers_token_ = 0;
};

// --gtest_random_seed=N gives other runs.
TEST(ClaimLife, SharedStoreKeepsExclusionAndTokenOrderUnderFaults)
{
    constexpr int runs = 100 / api::slowdown;
    Tally tally;
    for (int run = 0; run < runs && !HasFailure(); run++) {
        const unsigned seed = GTEST_FLAG_GET(random_seed) * runs + run;
        SCOPED_TRACE(seed);
        Simulation(seed, tally).run();
    }
    EXPECT_GT(tally.grants, 30 * runs);
    EXPECT_GT(tally.grants_by_message, 5 * runs);
    EXPECT_GT(tally.losses, runs);
    EXPECT_GT(tally.undone, runs);
}

} // namespace
