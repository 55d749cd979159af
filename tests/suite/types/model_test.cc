// Random operations on each type against real Redis. After every one, the list in Redis and what
// each caller has been told must be what a model says, which knows one sentence: a claim is granted
// when it conflicts with none ahead of it and the weights up to its own fit the capacity.
#include "types/types.h"

#include <list>
#include <random>

using namespace api;

namespace
{

struct Wish {
    std::string mode;
    int from = 0;
    int to = 0;
    unsigned weight = 1;
};

struct Type {
    const char *name;
    std::vector<std::string> modes; // to draw from
    unsigned capacity;
    std::function<bool(const Wish &, const Wish &)> excludes; // one way round is enough
    std::function<lk_lock_t *(lk_client_t *, const Wish &)> handle;
    const char *downgrade_from = "";
    const char *downgrade_to = "";
};

bool writer_excludes(const Wish &a, const Wish &)
{
    return a.mode == "write";
}

bool intention_excludes(const Wish &a, const Wish &b)
{
    return a.mode == "X" || (a.mode == "S" && b.mode == "IX");
}

bool range_excludes(const Wish &a, const Wish &b)
{
    return a.mode == "write" && std::max(a.from, b.from) < std::min(a.to, b.to);
}

lk_lock_t *stock(lk_client_t *client, const Wish &wish)
{
    return handle(client, wish.mode);
}

Type custom(const char *name, lk_type_def_t def, unsigned capacity)
{
    def.capacity = capacity;
    if (capacity > 0)
        def.downgrade_from = def.downgrade_to = nullptr;
    const auto make = [def](lk_client_t *client, const Wish &wish) {
        const std::string arg = std::to_string(wish.from) + "-" + std::to_string(wish.to);
        return lk_custom_new(registered(client, def), "it", wish.mode.c_str(), arg.c_str());
    };
    if (def.rule)
        return {name, {"read", "read", "write"}, capacity, range_excludes, make};
    return {name,     {"IS", "IS", "IS", "IS", "IX", "IX", "IX", "S", "S", "X"},
            capacity, intention_excludes,
            make,     capacity > 0 ? "" : "X",
            "S"};
}

std::vector<Type> types()
{
    const auto always = [](const Wish &, const Wish &) { return true; };
    std::vector<std::string> mostly_reads(200, "read");
    mostly_reads[0] = "write";
    return {
        {"mutex", {"mutex"}, 0, always, stock},
        {"fair", {"fair"}, 0, always, stock},
        {"read_write", {"read", "read", "write"}, 0, writer_excludes, stock, "write", "read"},
        {"mostly_reads", mostly_reads, 0, writer_excludes, stock, "write", "read"},
        {"semaphore",
         {"permit"},
         40,
         [](const Wish &, const Wish &) { return false; },
         [](lk_client_t *client, const Wish &) { return lk_semaphore_new(client, "it", 40); }},
        custom("table", intention_def(), 0),
        custom("table_with_capacity", intention_def(), 20),
        custom("rule", range_def(), 0),
        custom("rule_with_capacity", range_def(), 60),
    };
}

struct Claim {
    Wish wish;
    Cancel cancel;
    std::unique_ptr<Pending> pending;
    bool granted = false;
};

class Model : public OneServer, public testing::WithParamInterface<size_t>
{
protected:
    const Type type = types()[GetParam()];
    std::mt19937 random{static_cast<unsigned>(GetParam()) + GTEST_FLAG_GET(random_seed)};
    std::list<Claim> list;

    size_t below(size_t limit)
    {
        return random() % limit;
    }
    bool conflict(const Wish &a, const Wish &b) const
    {
        return type.excludes(a, b) || type.excludes(b, a);
    }
    bool admits(const Wish &wish, std::list<Claim>::const_iterator place) const
    {
        unsigned weight = wish.weight;
        for (auto ahead = list.begin(); ahead != place; ++ahead) {
            if (conflict(wish, ahead->wish))
                return false;
            weight += ahead->wish.weight;
        }
        return type.capacity == 0 || weight <= type.capacity;
    }

    void ask(bool tries)
    {
        Wish wish{type.modes[below(type.modes.size())], static_cast<int>(below(100))};
        wish.to = wish.from + 1 + static_cast<int>(below(12));
        if (type.capacity > 0)
            wish.weight = 1 + static_cast<unsigned>(below(below(10) == 0 ? type.capacity : 4));
        const bool admitted = admits(wish, list.end());

        Claim &claim = list.emplace_back();
        claim.wish = wish;
        lk_options_t options = weighing(wish.weight, tries ? 0 : LK_FOREVER);
        options.cancel = claim.cancel;
        options.watchdog_ms = 60000; // with which a mutex is not passed on locally
        claim.pending =
            std::make_unique<Pending>(Lock(type.handle(below(2) ? client : rival, wish)), options);
        if (tries && !admitted) {
            await([&] { return claim.pending->done(); });
            ASSERT_STATUS(claim.pending->status(), LK_TIMEOUT);
            list.pop_back();
        }
    }

    void end_or_downgrade(std::list<Claim>::iterator claim)
    {
        if (!claim->granted) {
            lk_cancel(claim->cancel);
            await([&] { return claim->pending->done(); });
            ASSERT_STATUS(claim->pending->status(), LK_CANCELLED);
        } else if (claim->wish.mode == type.downgrade_from && below(2) == 0) {
            ASSERT_OK(lk_downgrade(claim->pending->hold()));
            claim->wish.mode = type.downgrade_to;
            return;
        } else {
            ASSERT_OK(claim->pending->release());
        }
        list.erase(claim);
    }

    // As eventually(), which would spend the whole run asleep.
    static void await(const std::function<bool()> &condition)
    {
        for (Stopwatch waited; !condition() && waited.ms() < TEST_PATIENCE_MS;)
            g_usleep(100);
    }

    void compare()
    {
        std::string expected;
        std::string seen;
        for (auto claim = list.begin(); claim != list.end(); ++claim)
            expected += claim->granted || admits(claim->wish, claim) ? 'H' : 'W';
        await([&] { return (seen = queue(server)) == expected; });
        ASSERT_EQ(seen, expected);
        auto state = expected.begin();
        for (Claim &claim : list) {
            if (*state++ == 'W') {
                ASSERT_FALSE(claim.pending->done());
            } else if (!claim.granted) {
                await([&] { return claim.pending->done(); });
                ASSERT_OK(claim.pending->status());
                claim.granted = true;
                check_token(claim);
            }
        }
    }

    // Against every hold there has been. A downgraded one counts in both its modes.
    void check_token(const Claim &claim)
    {
        const uint64_t token = lk_hold_token(claim.pending->hold());
        for (const auto &[earlier, its_token] : history_)
            ASSERT_TRUE(its_token < token || !conflict(earlier, claim.wish));
        history_.emplace_back(claim.wish, token);
    }

    // Out of ten steps, `asking` add a claim. The rest favour the head, so that the queue moves.
    void step(size_t asking)
    {
        if (list.empty() || below(10) < asking)
            ask(below(6) == 0);
        else
            end_or_downgrade(std::next(list.begin(), below(3) == 0 ? 0 : below(list.size())));
        if (!HasFailure())
            compare();
    }

private:
    std::vector<std::pair<Wish, uint64_t>> history_;
};
INSTANTIATE_TEST_SUITE_P(, Model, testing::Range<size_t>(0, types().size()),
                         [](const auto &each) { return std::string(types()[each.param].name); });

// --gtest_random_seed=N gives another run.
TEST_P(Model, EveryGrantIsTheModels)
{
    // Beyond a slice of the sweep and a call's share of grants. A rule's cost grows with the list.
    const size_t longest = contains(type.name, "rule") || slowdown > 1 ? 60 : 300;
    for (int i = 0; i < 300 && !HasFailure(); i++)
        step(list.size() < 4 ? 6 : 3);
    while (list.size() < longest && !HasFailure())
        step(9);
    while (!list.empty() && !HasFailure())
        step(2);
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

} // namespace
