// The Lua library is loaded on demand, beside those of other releases.
#include "api/api.h"

using namespace api;

namespace
{

using Functions = EachFormat<OneServer>;
FOR_EACH_FORMAT(Functions);

TEST_P(Functions, AreLoadedOnceAndAgainWhenFlushed)
{
    EXPECT_OK(probe(lock));
    int64_t loads = server.calls("function|load");
    EXPECT_OK(probe(rival_lock));
    EXPECT_EQ(server.calls("function|load"), loads);

    server.command("FUNCTION FLUSH");
    Hold hold(lock, renewed(short_lease_ms));
    server.command("FUNCTION FLUSH");
    test_sleep_ms(short_lease_ms + 200);
    EXPECT_OK(lk_hold_check(hold));
    Pending waiter(rival_lock);
    server.command("FUNCTION FLUSH");
    EXPECT_OK(hold.release());
    EXPECT_OK(waiter.release());
}

TEST_P(Functions, ManyClientsLoadThemAtOnce)
{
    server.command("FUNCTION FLUSH");
    in_parallel(10, [&](int thread) {
        Client own(url());
        EXPECT_OK(probe(Lock(own, std::to_string(thread))));
    });
}

// Through a proxy that changes the hash in their names, a client is another release to Redis.
TEST_P(Functions, TwoReleasesShareAServerAndALock)
{
    EXPECT_OK(probe(lock));
    g_auto(GStrv) listing = g_strsplit(server.command("FUNCTION LIST").c_str(), "\n", 3);
    const std::string name = listing[1];
    const std::string hash = name.substr(name.size() - 8);
    Proxy proxy(server.port());
    test_proxy_rewrite(proxy, hash.c_str(), "0ther000");
    Client other(proxy.url("timeout_ms=10000&format=" + format));
    Lock other_lock(other, "stock");
    EXPECT_OK(probe(other_lock));
    int64_t loads = server.calls("function|load");

    for (int i = 0; i < 4; i++) {
        Hold hold(i % 2 ? lock : other_lock);
        EXPECT_STATUS(probe(i % 2 ? other_lock : lock), LK_TIMEOUT);
    }
    EXPECT_EQ(server.calls("function|load"), loads);
    EXPECT_TRUE(contains(server.command("FUNCTION LIST"), name));
    EXPECT_TRUE(contains(server.command("FUNCTION LIST"), "0ther000"));
}

} // namespace
