// Showing, listing and forcing locks whose keys lie among the application's.
#include "api/api.h"

#include <algorithm>
#include <sstream>

using namespace api;

namespace
{

// Each claim as "NAME TYPE MODE LABEL", with " forever" if it has no TTL.
bool describe(const lk_claim_info_t *claim, void *lines)
{
    EXPECT_TRUE(claim->granted);
    EXPECT_EQ(claim->ticket, 0U);
    EXPECT_EQ(claim->age_ms, 0);
    EXPECT_LE(claim->remaining_ms, 600001);
    static_cast<Arguments *>(lines)->push_back(std::string(claim->name) + " " + claim->type + " " +
                                               claim->mode + " " + claim->label +
                                               (claim->remaining_ms < 0 ? " forever" : ""));
    return true;
}

struct SharedKeyspace : EachFormat<OneServer> {
    Arguments claims(decltype(lk_list) *call, const char *name) const
    {
        Arguments lines;
        EXPECT_OK(call(client, name, describe, &lines));
        std::sort(lines.begin(), lines.end());
        return lines;
    }
    void plant(const char *name, const std::string &owner) const
    {
        server.command(format == "plain" ? "SET %s %s" : "HSET %s %s 2", name, owner.c_str());
    }
    size_t force(const char *name, uint64_t ticket = 0) const
    {
        size_t removed = 99;
        EXPECT_OK(lk_force_unlock(client, name, ticket, &removed));
        return removed;
    }

    const std::string uuid = "0b5e1c52-7d0f-4a41-9c7e-2f6f3c1d8e90:57";
};
FOR_EACH(SharedKeyspace, "plain", "redisson");

TEST_P(SharedKeyspace, ListShowsOnlyWhatLooksLikeALock)
{
    server.command("MSET visits 12 title %s", "a b");
    server.command("SET page %s PX 600000", std::string(300, 'x').c_str());
    server.command("SET cached %s PX 600000", R"({"id":1})");
    server.command("HSET views home 3");
    server.command("HSET user name ann mode read");
    server.command("RPUSH jobs one");
    plant("theirs", uuid);
    server.command("PEXPIRE theirs 600000");
    EXPECT_EQ(claims(lk_list, nullptr), Arguments{"theirs mutex exclusive " + uuid});

    Hold hold(lock);
    const std::string id = server.command(format == "plain" ? "GET stock" : "HKEYS stock");
    EXPECT_EQ(claims(lk_list, "s*"), Arguments{"stock mutex exclusive " + id});
}

TEST_P(SharedKeyspace, HolderWithNoTtlIsShownAndForcedByName)
{
    EXPECT_EQ(claims(lk_inspect, "stock"), Arguments{});
    EXPECT_EQ(force("stock"), 0U);
    plant("stock", "theirs");
    EXPECT_EQ(claims(lk_inspect, "stock"), Arguments{"stock mutex exclusive theirs forever"});
    Pending waiter(rival_lock);
    EXPECT_EQ(force("stock", 7), 0U);
    EXPECT_FALSE(waiter.done());
    EXPECT_EQ(force("stock"), 1U);
    EXPECT_OK(waiter.release());
}

TEST_P(SharedKeyspace, ForcedHolderLearnsOfItAtItsNextRenewal)
{
    Losses losses;
    Hold hold(rival_lock, losses.watch(renewed(short_lease_ms)));
    EXPECT_EQ(force("stock"), 1U);
    EXPECT_TRUE(losses.await());
}

TEST_P(SharedKeyspace, ForceSparesWhatCannotBeALock)
{
    server.command("SET page %s", std::string(300, 'x').c_str());
    server.command("HSET user name ann");
    server.command("HSET views home 3 about 1");
    server.command("RPUSH jobs one");
    for (const char *name : {"page", "user", "views", "jobs"})
        EXPECT_STATUS(lk_force_unlock(client, name, 0, nullptr), LK_MISMATCH) << name;
    EXPECT_EQ(server.integer("DBSIZE"), 4);
}

TEST_P(SharedKeyspace, UserWithThePrintedRuleCanWaitAndHold)
{
    for (const std::string prefix : {"", "shop:"}) {
        char *rule = nullptr;
        ASSERT_OK(lk_install(Client(url("prefix=" + prefix)), &rule));
        std::istringstream lines(rule);
        free(rule);
        server.command("ACL DELUSER app");
        for (std::string line; std::getline(lines, line);)
            EXPECT_EQ(server.command(line.c_str()), "OK") << line;
        server.command("ACL LOG RESET");

        Client app(url("user=app&password=PASSWORD&prefix=" + prefix));
        const Lock stock(app, "stock");
        Hold hold(stock, renewed(short_lease_ms));
        Pending waiter(stock);
        test_sleep_ms(short_lease_ms / 2);
        EXPECT_OK(hold.release());
        EXPECT_OK(waiter.release());
        if (format == "redisson") {
            EXPECT_OK(probe(Lock(lk_read_new(app, "book"))));
        }
        EXPECT_EQ(server.command("ACL LOG"), "");
    }
}

using SharedReadWrite = SharedKeyspace;
FOR_EACH(SharedReadWrite, "redisson");

TEST_P(SharedReadWrite, ShowsTheWriterAndTheLivingReaders)
{
    const char *owner = uuid.c_str();
    server.command("HSET book mode write %s:write 1 %s 2 dead 1", owner, owner);
    server.command("SET {book}:%s:rwlock_timeout:2 1 PX 600000", owner);
    server.command("PEXPIRE book 600000");
    const Arguments holders = {"book rwlock read " + uuid, "book rwlock write " + uuid};
    EXPECT_EQ(claims(lk_inspect, "book"), holders);
    EXPECT_EQ(claims(lk_list, nullptr), holders);
    EXPECT_EQ(force("book"), 2U);
    EXPECT_EQ(server.integer("EXISTS book"), 0);
}

} // namespace
