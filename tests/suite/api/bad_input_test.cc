// A caller's mistake or a server's nonsense gets a status and a message, and harms nothing.
#include "api/api.h"

#include <sys/resource.h>

using namespace api;

namespace
{

using BadInput = OneServer;

TEST_F(BadInput, EmptyAndOverlongNames)
{
    EXPECT_EQ(lk_mutex_new(client, ""), nullptr);
    EXPECT_TRUE(contains(lk_last_error(), "name"));
    EXPECT_EQ(lk_mutex_new(client, std::string(LK_NAME_MAX + 1, 'n').c_str()), nullptr);
    EXPECT_TRUE(contains(lk_last_error(), "1024"));
    EXPECT_EQ(lk_mutex_new(client, nullptr), nullptr);
    EXPECT_EQ(lk_mutex_new(nullptr, "stock"), nullptr);
}

TEST_F(BadInput, AnyOtherTextIsANameOfItsOwn)
{
    const std::string longest(LK_NAME_MAX - 1, 'n');
    const Arguments names = {"a",           "{a}",        "{a",      "a}",      "{}",
                             "}{",          "a b",        " a",      "*",       "caf\xc3\xa9",
                             "\xff\xfe",    "%s%n",       "\"']]--", "\x1b[2J", "\r\nFLUSHALL\r\n",
                             longest + "1", longest + "2"};
    std::vector<std::unique_ptr<Hold>> holds;
    for (const std::string &name : names) {
        lk_options_t options = waiting(0);
        const std::string label = name.substr(0, LK_LABEL_MAX);
        options.label = label.c_str();
        holds.emplace_back(new Hold(Lock(client, name), options));
        EXPECT_STATUS(probe(Lock(rival, name)), LK_TIMEOUT);
        EXPECT_EQ(strpbrk(lk_last_error(), "\r\n\x1b"), nullptr) << lk_last_error();
    }
    for (auto &hold : holds)
        EXPECT_OK(hold->release());
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(BadInput, NullArguments)
{
    lk_hold_t *hold = nullptr;
    lk_client_t *connected = nullptr;
    for (lk_status_t status :
         {lk_lock(nullptr), lk_trylock(nullptr, 0), lk_lock_with(nullptr, nullptr),
          lk_unlock(nullptr), lk_acquire(nullptr, nullptr, &hold),
          lk_acquire(lock, nullptr, nullptr), lk_acquire_async(lock, nullptr, nullptr),
          lk_hold_check(nullptr), lk_connect(nullptr, &connected),
          lk_connect(url().c_str(), nullptr), lk_connect_config(nullptr, &connected),
          lk_shutdown(nullptr, 0)})
        EXPECT_STATUS(status, LK_INVALID);
    EXPECT_EQ(lk_hold_count(nullptr), 0U);
    EXPECT_EQ(lk_current_hold(nullptr), nullptr);
    EXPECT_EQ(lk_hold_token(nullptr), 0U);
    EXPECT_EQ(lk_hold_remaining_ms(nullptr), 0);
    EXPECT_EQ(lk_hold_certain_ms(nullptr), 0);
    EXPECT_EQ(lk_callback_fd(nullptr), -1);
    EXPECT_EQ(lk_run_callbacks(nullptr), 0U);
    lk_release(nullptr);
    lk_release_async(nullptr, nullptr, nullptr);
    lk_observe(nullptr, nullptr, nullptr);
    lk_lock_free(nullptr);
    lk_cancel(nullptr);
    lk_cancel_free(nullptr);
    lk_close(nullptr);
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(BadInput, OptionsOutOfRange)
{
    const std::string label(LK_LABEL_MAX + 1, 'l');
    lk_options_t labelled = waiting(0);
    labelled.label = label.c_str();
    const struct {
        lk_options_t options;
        const char *cause;
    } cases[] = {{fixed_lease(-1), "lease_ms"},
                 {fixed_lease(LK_LEASE_MIN_MS - 1), "lease_ms"},
                 {fixed_lease(LK_LEASE_MAX_MS + 1), "lease_ms"},
                 {renewed(LK_WATCHDOG_MIN_MS - 1), "watchdog_ms"},
                 {renewed(INT64_MAX), "watchdog_ms"},
                 {labelled, "label"},
                 {{}, "LK_OPTIONS_INIT"}};
    for (const auto &each : cases) {
        EXPECT_STATUS(lk_lock_with(lock, &each.options), LK_INVALID) << each.cause;
        EXPECT_TRUE(contains(lk_last_error(), each.cause));
    }
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

TEST_F(BadInput, MalformedUrlsAndSettings)
{
    const struct {
        std::string url;
        const char *cause;
    } cases[] = {{"http://127.0.0.1", "redis://"},
                 {"redis://:hunter2@127.0.0.1:99999", "port"},
                 {url("wachdog_ms=1000"), "wachdog_ms"},
                 {url("watchdog_ms=1"), "watchdog_ms"}};
    for (const auto &each : cases) {
        EXPECT_STATUS(try_connect(each.url), LK_INVALID) << each.url;
        EXPECT_TRUE(contains(lk_last_error(), each.cause));
        EXPECT_FALSE(contains(lk_last_error(), "hunter2"));
    }
}

TEST_F(BadInput, ForeignDataUnderTheNameIsReportedAndKept)
{
    Hold first(lock);
    const std::string key = server.command("KEYS *");
    EXPECT_OK(first.release());
    const std::string noise(200, '\1');
    for (const std::string &command :
         {"SET " + key + " theirs", "HSET " + key + " field value", "RPUSH " + key + " job1 job2",
          "RPUSH " + key + " " + noise}) {
        SCOPED_TRACE(command);
        server.command(command.c_str());
        const std::string digest = server.command("DEBUG DIGEST");
        Pending before(Lock(client, "before"));
        Pending refused(lock);
        Pending after(Lock(client, "after"));
        EXPECT_STATUS(refused.status(), LK_MISMATCH);
        EXPECT_TRUE(contains(refused.message(), "stock"));
        EXPECT_OK(before.release());
        EXPECT_OK(after.release());
        EXPECT_EQ(server.command("DEBUG DIGEST"), digest);
        server.command("FLUSHALL");
    }
}

TEST_F(BadInput, ForeignDataThatReplacesAHeldLockIsALossAndIsKept)
{
    Losses losses;
    Hold hold(lock, losses.watch(renewed(short_lease_ms)));
    const std::string key = server.command("KEYS *");
    server.command("SET %s theirs", key.c_str());
    EXPECT_TRUE(losses.await());
    EXPECT_STATUS(hold.release(), LK_LOST);
    EXPECT_EQ(server.command("GET %s", key.c_str()), "theirs");
    EXPECT_EQ(server.integer("PTTL %s", key.c_str()), -1);
}

TEST(BadServer, OlderThanSeven)
{
    const std::string info = "redis_version:6.2.14\r\nredis_mode:standalone\r\nrole:master\r\n"
                             "uptime_in_seconds:1000\r\nmaxmemory_policy:noeviction\r\n";
    Fake old;
    old.script("INFO", "$" + std::to_string(info.size()) + "\r\n" + info + "\r\n");
    for (const char *command : {"FCALL", "FUNCTION", "SSUBSCRIBE"})
        old.script(command, "-ERR unknown command `" + std::string(command) + "`\r\n");
    EXPECT_STATUS(try_connect(old.url()), LK_UNSUPPORTED);
    EXPECT_TRUE(contains(lk_last_error(), "6.2"));
}

int64_t peak_memory_mb()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

TEST(BadServer, MalformedAndHugeRepliesGrantNothingAndPass)
{
    std::string deep;
    for (int i = 0; i < 10000; i++)
        deep += "*1\r\n";
    const test_answer_t answers[] = {{"HTTP/1.1 400 Bad Request\r\n\r\n", 0, false},
                                     {":12x\r\n", 0, false},
                                     {"$-7\r\n", 0, false},
                                     {"$100\r\nshort", 0, true},
                                     {deep.c_str(), 0, false},
                                     {"*2000000000\r\n", 0, false},
                                     {"$9000000000\r\n", 1UL << 30, false},
                                     {"+", 1UL << 30, false},
                                     {"+OK\r\n", 0, false},
                                     {":1\r\n", 0, false},
                                     {"$-1\r\n", 0, false},
                                     {"*0\r\n", 0, false},
                                     {"$1\r\n1\r\n", 0, false},
                                     {"*1\r\n*0\r\n", 0, false},
                                     {"*3\r\n$1\r\na\r\n$-1\r\n:-5\r\n", 0, false}};
    Server server;
    int64_t memory_mb = peak_memory_mb();
    in_parallel(G_N_ELEMENTS(answers), [&](int index) {
        SCOPED_TRACE(std::string(answers[index].bytes).substr(0, 30));
        Fake fake(server.port());
        Client client(fake.url("timeout_ms=2000"));
        Lock lock(client, std::to_string(index));
        test_fake_script(fake, "FCALL", answers[index]);
        Stopwatch waited;
        EXPECT_STATUS(lk_trylock(lock, 0), LK_UNAVAILABLE);
        EXPECT_STRNE(lk_last_error(), "");
        EXPECT_LT(waited.ms(), 2000 + slack_ms);
        test_fake_script(fake, "FCALL", {});
        EXPECT_OK(lk_trylock(lock, TEST_PATIENCE_MS));
    });
    EXPECT_LT(peak_memory_mb() - memory_mb, 100 * slowdown + 400);
}

TEST(BadServer, SomethingElseOnThePort)
{
    Fake web;
    web.script("*", "HTTP/1.1 400 Bad Request\r\n\r\n");
    EXPECT_STATUS(try_connect(web.url()), LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "repl"));
}

} // namespace
