// The library leaves its host's signals, descriptors, threads and output alone.
#include "api/api.h"

#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <set>
#include <unistd.h>

using namespace api;

namespace
{

using Entries = std::set<std::string>;

// Those of /proc/self/fd include the one that reads it, which is left out.
Entries entries(const std::string &path)
{
    Entries found;
    {
        g_autoptr(GDir) directory = g_dir_open(path.c_str(), 0, nullptr);
        while (const char *name = g_dir_read_name(directory))
            found.insert(name);
    }
    Entries lasting;
    for (const std::string &name : found)
        if (faccessat(AT_FDCWD, (path + "/" + name).c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            lasting.insert(name);
    return lasting;
}

uint64_t signal_mask(const std::string &thread, const std::string &field)
{
    // The C library has its own uses for real-time signals.
    return g_ascii_strtoull(thread_status(thread, field).c_str(), nullptr, 16) & 0x7fffffff;
}

struct Guest : testing::Test {
    Entries inherited = entries("/proc/self/fd");
    Server server;
    // A sanitizer starts a thread of its own along with the first of the program's.
    Proxy proxy{server.port()};
    // All cancel objects share one descriptor, which stays open for signal handlers.
    Cancel cancel;
    Entries descriptors = entries("/proc/self/fd");
    Entries threads = entries("/proc/self/task");

    // Brings every thread and connection of a client to life.
    void exercise(lk_client_t *client)
    {
        Client rival(server.url());
        Hold hold(Lock(rival, "stock"));
        Pending waiter(Lock(client, "stock"), cancellable(cancel));
        EXPECT_TRUE(await_listeners(server, 2));
        EXPECT_OK(hold.release());
        EXPECT_TRUE(eventually([&] { return lk_hold_remaining_ms(waiter.hold()) > 20000; }));
        EXPECT_OK(waiter.release());
    }
};

TEST_F(Guest, DescriptorsCloseOnExecAndThreadsBlockSignals)
{
    const std::string self = std::to_string(gettid());
    auto own_signals = [&] {
        return std::vector<uint64_t>{signal_mask(self, "SigBlk:"), signal_mask(self, "SigIgn:"),
                                     signal_mask(self, "SigCgt:")};
    };
    const auto before = own_signals();
    Client client(server.url());
    Client polled(server.url("callback_threads=0"));
    exercise(client);
    EXPECT_EQ(own_signals(), before);

    for (const std::string &fd : entries("/proc/self/fd"))
        EXPECT_TRUE(inherited.count(fd) || fcntl(std::stoi(fd), F_GETFD) & FD_CLOEXEC) << fd;
    int checked = 0;
    for (const std::string &thread : entries("/proc/self/task")) {
        uint64_t blocked = signal_mask(thread, "SigBlk:");
        if (threads.count(thread) || !entries("/proc/self/task").count(thread))
            continue;
        checked++;
        for (int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGALRM, SIGUSR1, SIGPIPE})
            EXPECT_TRUE(blocked >> (number - 1) & 1) << "signal " << number;
    }
    EXPECT_GT(checked, 0);
}

std::atomic<bool> in_handler{false};

void dawdle(int)
{
    for (in_handler = true; in_handler;)
        poll(nullptr, 0, 5);
}

// The caller waits alone, so it runs the client's loop when the signal comes.
TEST_F(Guest, ACallerHeldUpInASignalHandlerHoldsUpNobodyElse)
{
    signal(SIGUSR1, dawdle);
    const Client client(server.url("timeout_ms=20000")), rival(server.url("timeout_ms=20000"));
    const Hold kept(Lock(client, "kept"), renewed(short_lease_ms));
    Hold busy(Lock(rival, "stock"));
    std::atomic<int> caller{0};
    Task waiter([&] {
        caller = gettid();
        return lk_trylock(Lock(client, "stock"), 3 * TEST_PATIENCE_MS);
    });
    ASSERT_TRUE(await_claims(server, 3));
    ASSERT_TRUE(await_listeners(server, 2));
    // Just after a renewal it has nothing to do, so it is not interrupted with the mutex held.
    ASSERT_TRUE(await_renewal(server));
    ASSERT_TRUE(eventually([&] {
        return lk_hold_remaining_ms(kept) < short_lease_ms - 100 &&
               thread_status(std::to_string(caller), "State:") == "S";
    }));
    tgkill(getpid(), caller, SIGUSR1);
    ASSERT_TRUE(eventually([] { return in_handler.load(); }));

    EXPECT_FALSE(eventually([&] { return lk_hold_check(kept) != LK_OK; }, 2 * short_lease_ms));
    Task other([&] { return probe(Lock(client, "other")); });
    EXPECT_TRUE(eventually([&] { return other.done(); }));
    EXPECT_OK(busy.release());
    in_handler = false;
    EXPECT_OK(other.join());
    EXPECT_OK(waiter.join());
}

TEST_F(Guest, CloseLeavesNoDescriptorOrThread)
{
    for (int i = 0; i < 3; i++)
        exercise(Client(server.url()));
    EXPECT_STATUS(try_connect(std::string("unix://") + test_server_dir(server) + "/none"),
                  LK_UNAVAILABLE);
    EXPECT_TRUE(eventually([&] { return entries("/proc/self/fd") == descriptors; }));
    EXPECT_TRUE(eventually([&] { return entries("/proc/self/task") == threads; }));
}

TEST_F(Guest, PeerThatClosesDuringWritesRaisesNoSigpipeAndPrintsNothing)
{
    signal(SIGPIPE, SIG_DFL);
    const std::string name(1000, 'n');
    for (const std::string &url :
         {server.url(),
          std::string("unix://") + test_server_socket(server) + "?restart_grace_ms=0"}) {
        testing::internal::CaptureStdout();
        testing::internal::CaptureStderr();
        std::atomic<int> grants{0};
        std::atomic<int> kills{0};
        {
            Client client(url);
            in_parallel(4, [&](int thread) {
                while (kills < 20 || grants == 0) {
                    if (thread > 0) {
                        grants += probe(Lock(client, name + std::to_string(thread))) == LK_OK;
                    } else {
                        kills += server.integer("CLIENT KILL TYPE normal") > 0;
                        test_sleep_ms(10);
                    }
                }
            });
        }
        std::string output = testing::internal::GetCapturedStdout();
        EXPECT_EQ(output + testing::internal::GetCapturedStderr(), "");
    }
}

} // namespace
