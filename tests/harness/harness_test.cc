// A fault that the harness failed to inject would let other tests pass for nothing.
#include "harness/fixture.h"

#include <csignal>
#include <poll.h>
#include <unistd.h>

namespace
{

// A raw connection, to see exactly which bytes arrive.
class Wire
{
public:
    explicit Wire(int port) : fd_(test_socket_connect(port))
    {
    }
    ~Wire()
    {
        close(fd_);
    }
    bool connected() const
    {
        return fd_ >= 0;
    }
    std::string receive(int timeout_ms = TEST_PATIENCE_MS) const
    {
        pollfd input = {fd_, POLLIN, 0};
        g_autoptr(GString) bytes = g_string_new(nullptr);
        if (poll(&input, 1, timeout_ms) == 0)
            return "(silence)";
        return test_socket_receive(fd_, bytes) ? bytes->str : "(closed)";
    }
    std::string ask(const char *command, int timeout_ms = TEST_PATIENCE_MS) const
    {
        char *request = nullptr;
        int length = redisFormatCommand(&request, command);
        test_socket_send(fd_, request, static_cast<size_t>(length));
        redisFreeCommand(request);
        return receive(timeout_ms);
    }

private:
    int fd_;
};

struct Harness : testing::Test {
    Server server;
    Proxy proxy{server.port()};

    bool counted()
    {
        return eventually([&] { return server.command("GET n") == "1"; });
    }
};

TEST_F(Harness, ServerRestartsWithItsDataOrEmpty)
{
    server.command("SET n 1");
    server.command("SAVE");
    test_server_restart(server, TEST_RESTART_WITH_DATA);
    EXPECT_EQ(server.integer("GET n"), 1);
    EXPECT_EQ(server.calls("get"), 1);
    test_server_stop(server);
    EXPECT_FALSE(Wire(server.port()).connected());
    test_server_restart(server, TEST_RESTART_EMPTY);
    EXPECT_EQ(server.command("GET n"), "(nil)");
    EXPECT_EQ(server.info("tcp_port"), server.port());
}

TEST_F(Harness, ServerClockShifts)
{
    test_server_restart_with_own_clock(server);
    test_server_shift_clock(server, -3600000);
    EXPECT_NEAR(std::stod(server.command("TIME")), static_cast<double>(time(nullptr) - 3600), 60);
}

TEST_F(Harness, FrozenServerAnswersOnceThawed)
{
    Wire wire(server.port());
    test_server_freeze(server);
    EXPECT_EQ(wire.ask("PING", 100), "(silence)");
    test_server_thaw(server);
    EXPECT_EQ(wire.receive(), "+PONG\r\n");
}

TEST_F(Harness, ProxyCutsRefusesDelaysAndStalls)
{
    Wire wire(proxy.port());
    test_proxy_delay(proxy, TEST_BOTH, 50);
    Stopwatch trip;
    EXPECT_EQ(wire.ask("PING"), "+PONG\r\n");
    EXPECT_GE(trip.ms(), 100);

    test_proxy_blackhole(proxy, TEST_REPLIES);
    EXPECT_EQ(wire.ask("INCR n", 200), "(silence)");
    EXPECT_TRUE(counted());
    test_proxy_blackhole(proxy, TEST_NEITHER);
    EXPECT_EQ(wire.receive(), ":1\r\n");

    test_proxy_refuse(proxy, true);
    test_proxy_cut(proxy);
    EXPECT_EQ(wire.receive(), "(closed)");
    EXPECT_FALSE(Wire(proxy.port()).connected());
    test_proxy_refuse(proxy, false);
    EXPECT_EQ(Wire(proxy.port()).ask("PING"), "+PONG\r\n");
    EXPECT_EQ(proxy.counts().accepted, 2);
    EXPECT_TRUE(eventually([&] { return proxy.counts().open == 0; }));
}

TEST_F(Harness, ProxyLosesRequestsOrReplies)
{
    const struct {
        test_fault_t fault;
        bool silent;
        bool carried_out;
    } cases[] = {{TEST_DROP_REQUEST, true, false},
                 {TEST_DROP_REPLY, true, true},
                 {TEST_CUT_REQUEST, false, false},
                 {TEST_CUT_REPLY, false, true}};
    for (const auto &each : cases) {
        SCOPED_TRACE(each.fault);
        server.command("DEL n");
        Wire wire(proxy.port());
        const int64_t faults = proxy.counts().faults;
        test_proxy_arm(proxy, each.fault, "INCR");
        EXPECT_EQ(wire.ask("PING"), "+PONG\r\n");
        EXPECT_EQ(wire.ask("INCR n", each.silent ? 100 : TEST_PATIENCE_MS),
                  each.silent ? "(silence)" : "(closed)");
        ASSERT_TRUE(eventually([&] { return proxy.counts().faults > faults; }));
        EXPECT_TRUE(each.carried_out ? counted() : server.integer("EXISTS n") == 0);
    }
}

TEST_F(Harness, ProxyDeliversAHeldRequestAfterItsSenderLeft)
{
    test_proxy_arm(proxy, TEST_HOLD_REQUEST, "INCR");
    EXPECT_EQ(Wire(proxy.port()).ask("INCR n", 100), "(silence)");
    ASSERT_TRUE(eventually([&] { return proxy.counts().faults == 1; }));
    EXPECT_EQ(server.integer("EXISTS n"), 0);
    test_proxy_deliver_held(proxy);
    EXPECT_TRUE(counted());
}

TEST_F(Harness, ProxyDropsMessagesAlone)
{
    Wire wire(proxy.port());
    test_proxy_drop_messages(proxy, true);
    EXPECT_TRUE(contains(wire.ask("SSUBSCRIBE news"), "ssubscribe"));
    server.command("SPUBLISH news first");
    ASSERT_TRUE(eventually([&] { return proxy.counts().dropped_messages == 1; }));
    test_proxy_drop_messages(proxy, false);
    server.command("SPUBLISH news second");
    EXPECT_EQ(wire.receive(), "*3\r\n$8\r\nsmessage\r\n$4\r\nnews\r\n$6\r\nsecond\r\n");
}

TEST_F(Harness, FakeAnswersFromItsScriptAndRelaysTheRest)
{
    Fake fake(server.port());
    fake.script("GET", "?what\r\n");
    Wire wire(fake.port());
    EXPECT_EQ(wire.ask("INCR n"), ":1\r\n");
    EXPECT_EQ(wire.ask("get n"), "?what\r\n");
    test_fake_script(fake, "*", {"", 3, true});
    EXPECT_EQ(wire.ask("PING"), "xxx");
    EXPECT_EQ(wire.receive(), "(closed)");
}

TEST_ROLE(echo)
{
    for (std::string line; hear(line);)
        say(arguments[0] + line);
    return 7;
}

TEST(HarnessChild, TalksFreezesAndEnds)
{
    Child child(role("echo", {"> "}));
    EXPECT_EQ(child.ask("one"), "> one");
    test_child_freeze(child);
    child.send("two");
    EXPECT_EQ(child.receive(100), "(no answer)");
    test_child_thaw(child);
    EXPECT_EQ(child.receive(), "> two");
    EXPECT_EQ(test_child_wait(child), 7);

    Child doomed(role("echo", {""}));
    test_child_kill(doomed);
    EXPECT_EQ(test_child_wait(doomed), 128 + SIGKILL);
}

} // namespace
