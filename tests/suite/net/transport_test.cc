// Locking over TLS and by name, through the public interface.
#include "api/api.h"
#include "net/rig.h"
#include "net/tls_server.h"

#include <csignal>
#include <sys/wait.h>

namespace
{

using namespace api;
using std::string;

const string patient = "&timeout_ms=" G_STRINGIFY(TEST_PATIENCE_MS);

TEST(Transport, HandsALockOverUnderTlsWithClientCertificates)
{
    const Certs certs;
    const TlsServer tls(certs, "tls-auth-clients yes");
    tls.server.command("ACL SETUSER me on >pw +@all ~* &*");
    const string url =
        tls.url(test_certs_query(certs, "client") + patient + "&user=me&password=pw", "localhost");
    const Client client(url), rival(url);
    const Lock lock(client, "stock"), rival_lock(rival, "stock");

    Hold hold(lock);
    const uint64_t token = lk_hold_token(hold);
    EXPECT_STATUS(probe(rival_lock), LK_TIMEOUT);
    Pending waiter(rival_lock);
    ASSERT_TRUE(await_claims(tls.server, 2));
    EXPECT_OK(hold.release());
    ASSERT_OK(waiter.status());
    EXPECT_GT(lk_hold_token(waiter.hold()), token);
    EXPECT_OK(waiter.release());
}

TEST(Transport, RefusesAWrongCertificatePromptly)
{
    const Certs certs, strangers;
    const TlsServer tls(certs, "tls-auth-clients yes");
    const string ours = test_certs_query(certs, "client");
    const string trust = test_certs_query(certs, nullptr);
    const std::vector<std::tuple<string, lk_status_t, string>> cases = {
        {test_certs_query(strangers, "client"), LK_DENIED, "tls_ca_file"},
        {ours + "&tls_server_name=other.test", LK_DENIED, "hostname mismatch"},
        {trust, LK_DENIED, "tls_cert_file"},
        {trust + "&password=secret", LK_DENIED, "tls_cert_file"},
        {test_certs_query(strangers, "client") + ("&" + trust), LK_DENIED, "tls_cert_file"},
        {test_certs_query(certs, "none"), LK_INVALID, "No such file"}};
    for (const auto &[settings, status, cause] : cases) {
        const Stopwatch watch;
        EXPECT_STATUS(try_connect(tls.url(settings + patient)), status) << settings;
        EXPECT_TRUE(contains(lk_last_error(), cause));
        EXPECT_FALSE(contains(lk_last_error(), "secret"));
        EXPECT_LT(watch.ms(), TEST_PATIENCE_MS / 2);
    }
}

TEST(Transport, PointsOutAPortOfTheOtherKind)
{
    const Certs certs;
    const TlsServer tls(certs);
    EXPECT_STATUS(try_connect(loopback_url(tls.port.number)), LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "write rediss://"));
    EXPECT_STATUS(try_connect("rediss://127.0.0.1:" + std::to_string(tls.server.port()) + "?" +
                              test_certs_query(certs, nullptr)),
                  LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "write redis://"));
}

TEST(Transport, RaisesNoSigpipeWhenTheServerHangsUpUnderCallers)
{
    signal(SIGPIPE, SIG_DFL);
    const Certs certs;
    const TlsServer tls(certs);
    for (const string &url :
         {tls.server.url(), tls.url(test_certs_query(certs, nullptr)),
          "unix://" + string(test_server_socket(tls.server)) + "?restart_grace_ms=0"}) {
        const Client client(url + patient);
        const Lock lock(client, "stock");
        std::atomic<int> cycles{0};
        std::atomic<bool> stop{false};
        Task caller([&] {
            lk_status_t status = LK_OK;
            for (; status == LK_OK && !stop; cycles++)
                if ((status = lk_trylock(lock, TEST_PATIENCE_MS)) == LK_OK)
                    lk_unlock(lock);
            return status;
        });
        for (int cut = 0; cut < 10; cut++) {
            const int before = cycles;
            EXPECT_TRUE(eventually([&] { return cycles > before + 1 || caller.done(); }));
            tls.server.command("CLIENT KILL TYPE normal");
        }
        stop = true;
        EXPECT_OK(caller.join()) << url;
    }
}

TEST(Transport, FollowsANameToItsNewAddress)
{
    const Server server;
    set_test_name("redis.test", {"127.0.0.1"});
    const Client client("redis://redis.test:" + std::to_string(server.port()) +
                        "?restart_grace_ms=0" + patient);
    const Lock lock(client, "stock");
    Hold hold(lock);

    ASSERT_EQ(server.command("CONFIG SET bind 127.0.0.2"), "OK");
    set_test_name("redis.test", {"127.0.0.2"});
    server.command("CLIENT KILL TYPE normal");
    EXPECT_OK(hold.release());
    EXPECT_OK(probe(lock));
    EXPECT_TRUE(contains(server.command("CLIENT LIST"), "laddr=127.0.0.2:"));
}

TEST(Transport, KeepsItsTimeWhileDnsHangs)
{
    hold_test_lookups(true);
    const Stopwatch watch;
    EXPECT_STATUS(try_connect("redis://slow.test?timeout_ms=300"), LK_UNAVAILABLE);
    EXPECT_TRUE(contains(lk_last_error(), "slow.test:6379: cannot resolve"));
    EXPECT_LT(watch.ms(), 300 + slack_ms);
    hold_test_lookups(false);
}

TEST(Transport, AForkedChildLeavesItsParentsTlsSessionAlone)
{
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer allows no new thread after a fork from several";
#endif
    const Certs certs;
    const TlsServer tls(certs);
    Client client(tls.url(test_certs_query(certs, nullptr) + patient));
    const Lock lock(client, "stock"), other(client, "other");
    Hold hold(lock);
    // The oldest connection is the one that carries the parent's commands.
    const auto oldest_connection = [&] {
        const string list = tls.server.command("CLIENT LIST");
        return list.substr(0, list.find(" fd="));
    };
    const string before = oldest_connection();
    ASSERT_TRUE(contains(before, "laddr=127.0.0.1:" + std::to_string(tls.port.number)));
    const pid_t child = fork();
    if (child == 0) {
        const bool works = probe(other) == LK_OK && probe(lock) == LK_TIMEOUT;
        client.reset();
        _exit(works ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);

    EXPECT_OK(hold.release());
    EXPECT_EQ(oldest_connection(), before);
}

} // namespace
