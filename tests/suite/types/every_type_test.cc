// What every type gets from the engine, under each kind of ownership.
#include "types/types.h"

using namespace api;

namespace
{

// Takes a lock for the calling thread, as a hold object, or asynchronously.
class Taken
{
public:
    Taken(const std::string &how, lk_lock_t *lock, lk_options_t options) : lock_(lock)
    {
        if (how == "thread") {
            status = lk_lock_with(lock, &options);
        } else if (how == "object") {
            status = lk_acquire(lock, &options, &object_);
        } else {
            // One `user_data` serves both callbacks.
            losses_ = static_cast<Losses *>(options.user_data);
            options.user_data = this;
            options.on_lost = [](const lk_hold_t *, void *self) {
                static_cast<Taken *>(self)->losses_.load()->count++;
            };
            if (losses_ == nullptr)
                options.on_lost = nullptr;
            EXPECT_OK(lk_acquire_async(lock, &options, on_done));
            EXPECT_TRUE(eventually([this] { return done_.load(); }));
        }
    }
    const lk_hold_t *hold() const
    {
        return object_ ? object_ : lk_current_hold(lock_);
    }
    lk_status_t release()
    {
        return object_ ? lk_release(object_) : lk_unlock(lock_);
    }

    lk_status_t status = LK_INVALID;

private:
    static void on_done(lk_status_t result, lk_hold_t *hold, void *data)
    {
        auto *self = static_cast<Taken *>(data);
        self->status = result;
        self->object_ = hold;
        self->done_ = true;
    }

    lk_lock_t *lock_;
    lk_hold_t *object_ = nullptr;
    std::atomic<Losses *> losses_{nullptr};
    std::atomic<bool> done_{false};
};

const std::vector<std::string> kinds = {"fair",    "read",  "write", "semaphore",
                                        "striped", "table", "rule",  "multi"};

// Each case runs for all the kinds at once, a thread and a name each, since it mostly waits.
struct EveryType : OneServer, testing::WithParamInterface<const char *> {
    using Case = std::function<void(lk_lock_t *mine, lk_lock_t *theirs)>;

    void for_each_kind(const Case &run)
    {
        in_parallel(static_cast<int>(kinds.size()), [&](int index) {
            const std::string &kind = kinds[index];
            SCOPED_TRACE(kind);
            run(Lock(handle(client, kind, kind)),
                Lock(handle(rival, kind == "read" ? "write" : kind, kind)));
        });
        EXPECT_TRUE(await_no_keys(server));
    }
};
INSTANTIATE_TEST_SUITE_P(, EveryType, testing::Values("thread", "object", "async"),
                         [](const auto &each) { return std::string(each.param); });

TEST_P(EveryType, ExcludesAndGivesRisingTokens)
{
    for_each_kind([](lk_lock_t *mine, lk_lock_t *theirs) {
        uint64_t last = 0;
        for (int round = 0; round < 3; round++) {
            Taken taken(GetParam(), mine, waiting(0));
            ASSERT_OK(taken.status);
            EXPECT_OK(lk_hold_check(taken.hold()));
            const uint64_t token = lk_hold_token(taken.hold());
            EXPECT_GT(token, last);
            EXPECT_STATUS(probe(theirs), LK_TIMEOUT);
            EXPECT_OK(taken.release());

            Hold next(theirs, waiting(0));
            last = lk_hold_token(next);
            EXPECT_GT(last, token);
            EXPECT_STATUS(Taken(GetParam(), mine, waiting(0)).status, LK_TIMEOUT);
        }
    });
}

TEST_P(EveryType, WaitsItsTimeOrUntilTheRelease)
{
    for_each_kind([](lk_lock_t *mine, lk_lock_t *theirs) {
        Hold first(theirs);
        Stopwatch waited;
        EXPECT_STATUS(Taken(GetParam(), mine, waiting(150)).status, LK_TIMEOUT);
        EXPECT_GE(waited.ms(), 149);

        std::atomic<bool> releasing{false};
        Task release([&] {
            test_sleep_ms(100);
            releasing = true;
            return first.release();
        });
        Taken taken(GetParam(), mine, waiting(LK_FOREVER));
        ASSERT_OK(taken.status);
        EXPECT_TRUE(releasing);
        EXPECT_OK(taken.release());
        EXPECT_OK(release.join());
    });
}

TEST_P(EveryType, WatchdogKeepsItPastItsLease)
{
    for_each_kind([](lk_lock_t *mine, lk_lock_t *theirs) {
        Losses losses;
        Taken taken(GetParam(), mine, losses.watch(renewed(short_lease_ms)));
        ASSERT_OK(taken.status);
        EXPECT_STATUS(lk_trylock(theirs, short_lease_ms + 500), LK_TIMEOUT);
        EXPECT_LE(lk_hold_remaining_ms(taken.hold()), short_lease_ms);
        EXPECT_OK(taken.release());
        EXPECT_EQ(losses.count, 0);
    });
}

TEST_P(EveryType, FixedLeaseEndsAndTheHolderKnowsFirst)
{
    for_each_kind([](lk_lock_t *mine, lk_lock_t *theirs) {
        Losses losses;
        Stopwatch held;
        Taken taken(GetParam(), mine, losses.watch(fixed_lease(600)));
        ASSERT_OK(taken.status);
        Hold next(theirs);
        EXPECT_GE(held.ms(), 590);
        EXPECT_STATUS(lk_hold_check(taken.hold()), LK_LOST);
        EXPECT_TRUE(losses.await());
        EXPECT_STATUS(taken.release(), LK_LOST);
        EXPECT_EQ(losses.count, 1);
        EXPECT_OK(next.release());
    });
}

TEST_P(EveryType, DeletedLockIsReportedOnce)
{
    std::atomic<size_t> holding{0};
    for_each_kind([&](lk_lock_t *mine, lk_lock_t *) {
        Losses losses;
        Taken taken(GetParam(), mine, losses.watch(renewed(short_lease_ms)));
        ASSERT_OK(taken.status);
        if (++holding == kinds.size())
            server.command("FLUSHALL");
        EXPECT_TRUE(losses.await());
        EXPECT_STATUS(lk_hold_check(taken.hold()), LK_LOST);
        EXPECT_STATUS(taken.release(), LK_LOST);
        EXPECT_EQ(losses.count, 1);
    });
}

TEST_P(EveryType, CancelledWaitLeavesNothing)
{
    for_each_kind([](lk_lock_t *mine, lk_lock_t *theirs) {
        Hold first(theirs);
        Cancel cancel;
        Task wait([&] { return Taken(GetParam(), mine, cancellable(cancel)).status; });
        test_sleep_ms(100);
        EXPECT_FALSE(wait.done());
        lk_cancel(cancel);
        EXPECT_STATUS(wait.join(), LK_CANCELLED);
        EXPECT_OK(first.release());
        EXPECT_STATUS(Taken(GetParam(), mine, cancellable(cancel)).status, LK_CANCELLED);
    });
}

struct ThreadOwned : OneServer {
};

TEST_F(ThreadOwned, EveryTypeButTheSemaphoreIsReentrantAcrossHandles)
{
    for (const std::string &kind : kinds) {
        SCOPED_TRACE(kind);
        Lock one(handle(client, kind));
        Lock same(handle(client, kind));
        ASSERT_OK(lk_lock(one));
        const uint64_t token = lk_hold_token(lk_current_hold(one));
        if (kind == "semaphore") {
            EXPECT_STATUS(lk_lock(same), LK_DEADLOCK);
        } else {
            test_server_freeze(server);
            EXPECT_OK(lk_trylock(same, 0));
            EXPECT_EQ(lk_hold_count(one), 2U);
            EXPECT_EQ(lk_hold_token(lk_current_hold(same)), token);
            EXPECT_OK(lk_unlock(one));
            test_server_thaw(server);
        }
        EXPECT_STATUS(Task([&] { return lk_unlock(one); }).join(), LK_NOT_OWNER);
        EXPECT_OK(lk_unlock(same));
        EXPECT_STATUS(lk_unlock(one), LK_NOT_OWNER);
        EXPECT_EQ(server.integer("DBSIZE"), 0);
    }
}

TEST_F(ThreadOwned, EveryTypeIsReleasedWhenItsThreadExits)
{
    EXPECT_OK(Task([&] {
                  for (const std::string &kind : kinds)
                      EXPECT_OK(lk_lock(Lock(handle(client, kind, kind))));
                  EXPECT_OK(lk_lock(Lock(handle(client, "read", "write"))));
                  return LK_OK;
              }).join());
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

} // namespace
