// `latchkey run`.
#include "cli/cli.h"

#include <csignal>
#include <unistd.h>

namespace cli
{
namespace
{

using api::Hold;
using api::Lock;

constexpr int busy = 1, usage = 64, mismatch = 65, cannot_run = 69, unreachable = 75, lost = 76;

// It ignores TERM, and so do its child and a grandchild that has left for a session of its own.
const char *const stubborn =
    "trap '' TERM; (setsid sleep 100 & echo $!); sleep 100 & echo $!; echo $$; wait";

// `latchkey run OPTION... stock -- sh -c SCRIPT`, in the background.
struct Job : Child {
    Job(const std::string &url, const std::string &script, Arguments options = {})
        : Child(command_line(url, line(script, std::move(options))))
    {
    }
    static Arguments line(const std::string &script, Arguments options)
    {
        options.insert(options.begin(), "run");
        options.insert(options.end(), {"stock", "--", "sh", "-c", script});
        return options;
    }
    std::vector<int> pids() const
    {
        return {std::stoi(receive()), std::stoi(receive()), std::stoi(receive())};
    }
    void signal(int number) const
    {
        kill(test_child_pid(*this), number);
    }
};

bool all_gone(const std::vector<int> &pids)
{
    return std::none_of(pids.begin(), pids.end(), [](int pid) { return kill(pid, 0) == 0; });
}

struct CliRun : Command {
    int try_run(Arguments options) const
    {
        options.insert(options.begin(), {"run", "-n"});
        options.insert(options.end(), {"stock", "true"});
        return latchkey(options).code;
    }
};

TEST_F(CliRun, HoldsTheLockForTheProgramAndGivesItTheToken)
{
    const uint64_t before = lk_hold_token(Hold(lock));
    const Job job(url(), "echo $LATCHKEY_TOKEN; read line; exit 7");
    const uint64_t token = std::stoull(job.receive());
    EXPECT_GT(token, before);
    EXPECT_STATUS(api::probe(lock), LK_TIMEOUT);
    EXPECT_EQ(test_child_wait(job), 7);
    EXPECT_GT(lk_hold_token(Hold(lock, api::waiting(0))), token);
}

TEST_F(CliRun, PassesArgumentsOnAsTheyAre)
{
    EXPECT_EQ(latchkey({"run", "a", "echo", "x", "-n", "--", "--json"}).out, "x -n -- --json\n");
    EXPECT_EQ(latchkey({"run", "a", "-w", "9", "--", "echo", "--", "\xff"}).out, "-- \xff\n");
    EXPECT_EQ(latchkey({"run", "--", "-a", "echo", "x"}).out, "x\n");
    EXPECT_EQ(latchkey({"run", "-xno", "a", "-c", "echo $((1 + 2))"}).out, "3\n");
}

TEST_F(CliRun, EachFailureHasItsOwnExitCode)
{
    EXPECT_TRUE(ended(latchkey({"run", "a", "no-such-program"}), cannot_run, {"no-such-program"}));
    EXPECT_EQ(latchkey({"run", "a", "sh", "-c", "kill -9 $$"}).code, 128 + SIGKILL);
    server.command("SET latchkey:foreign data");
    EXPECT_TRUE(ended(latchkey({"run", "foreign", "true"}), mismatch, {"foreign"}));

    const Hold hold(lock);
    const Result refused = latchkey({"run", "-n", "stock", "echo", "ran"});
    EXPECT_EQ(refused.code, busy);
    EXPECT_EQ(refused.out + refused.err, "");
    const Stopwatch watch;
    EXPECT_EQ(latchkey({"run", "-w", "0.3", "-E", "42", "stock", "true"}).code, 42);
    EXPECT_GE(watch.ms(), 300);

    const Proxy proxy(server.port());
    test_proxy_refuse(proxy, true);
    EXPECT_EQ(cli::latchkey(proxy.url(), {"run", "-n", "-E", "0", "a", "true"}).code, unreachable);
}

TEST_F(CliRun, BadOptionsNameTheirCause)
{
    EXPECT_TRUE(ended(latchkey({"run", "-w", "soon", "a", "true"}), usage, {"-w", "soon"}));
    EXPECT_TRUE(ended(latchkey({"run", "-w", "nan", "a", "true"}), usage, {"-w"}));
    EXPECT_TRUE(ended(latchkey({"run", "-E", "256", "a", "true"}), usage, {"-E", "255"}));
    EXPECT_TRUE(ended(latchkey({"run", "-s", "--permits=2", "a", "true"}), usage, {"only one"}));
    EXPECT_TRUE(ended(latchkey({"run", "-x", "--type=read", "a", "true"}), usage, {"only one"}));
    EXPECT_TRUE(
        ended(latchkey({"run", "--permits=2", "--take=3", "a", "true"}), usage, {"--take"}));
    EXPECT_TRUE(ended(latchkey({"run", "--type=spin", "a", "true"}), usage, {"fair"}));
    EXPECT_TRUE(ended(latchkey({"run", "a"}), usage, {"program"}));
    EXPECT_TRUE(ended(latchkey({"run", "", "true"}), usage, {"empty"}));
    EXPECT_TRUE(ended(latchkey({"run"}), usage, {"usage"}));
}

TEST_F(CliRun, SharedAndExclusiveTakeTurnsAsInFlock)
{
    const Job reader(url(), "echo in; read line", {"-s"});
    ASSERT_EQ(reader.receive(), "in");
    EXPECT_EQ(try_run({"-s"}), 0);
    EXPECT_EQ(try_run({}), busy);
    const Job writer(url(), "echo in; read line");
    ASSERT_TRUE(await_claims(2));
    test_child_wait(reader);
    ASSERT_EQ(writer.receive(), "in");
    test_child_wait(writer);

    Hold mutex(lock);
    EXPECT_EQ(try_run({"-s"}), busy);
    const Job one(url(), "echo in; read line", {"-s"});
    const Job other(url(), "echo in; read line", {"-s"});
    EXPECT_EQ(one.receive(300), "(no answer)");
    EXPECT_OK(mutex.release());
    EXPECT_EQ(one.receive(), "in");
    EXPECT_EQ(other.receive(), "in");
}

TEST_F(CliRun, TakesEveryTypeOfLock)
{
    {
        const Hold hold(Lock(lk_fair_new(client, "stock")));
        EXPECT_EQ(try_run({"--type=fair"}), busy);
        EXPECT_EQ(try_run({"--type=mutex"}), mismatch);
    }
    {
        const Hold hold(Lock(lk_read_new(client, "stock")));
        EXPECT_EQ(try_run({"--type=read"}), 0);
        EXPECT_EQ(try_run({"--type=write"}), busy);
    }
    {
        const Hold hold(Lock(lk_semaphore_new(client, "stock", 3)));
        EXPECT_EQ(try_run({"--permits=3", "--take=2"}), 0);
        EXPECT_EQ(try_run({"--permits=3", "--take=3"}), busy);
        EXPECT_EQ(try_run({}), mismatch);
    }
    const Hold stripe(Lock(lk_striped_new(client, "stock", 1000, "k")));
    EXPECT_EQ(try_run({"--stripes=1000", "--key=k"}), busy);
    EXPECT_EQ(try_run({"--stripes=1000", "--key=other"}), 0);
    const Hold member(Lock(client, "b"));
    EXPECT_EQ(try_run({"--also=a"}), 0);
    EXPECT_EQ(try_run({"--also=a", "--also=b"}), busy);
    EXPECT_EQ(latchkey({"run", "-n", "--also=b", "stock", "--also=a", "true"}).code, busy);
}

TEST_F(CliRun, KeepOutlastsAProgramThatRan)
{
    EXPECT_EQ(latchkey({"run", "--keep=600", "stock", "no-such-program"}).code, cannot_run);
    EXPECT_EQ(try_run({"--keep=600"}), 0);
    EXPECT_EQ(try_run({"--keep=600"}), busy);
    EXPECT_NEAR(server.integer("PTTL latchkey:stock"), 590000, 10000);

    const Stopwatch watch;
    EXPECT_EQ(cli::latchkey(url("format=plain"), {"run", "--keep=0.4", "a", "true"}).code, 0);
    EXPECT_TRUE(server.integer("EXISTS a") == 1 || watch.ms() >= 400);
}

TEST_F(CliRun, ForwardsSignals)
{
    const Job job(url(), "trap 'echo usr1' USR1; trap 'exit 9' TERM; "
                         "sh -c 'echo $$; exec sleep 100' & while :; do wait; done");
    const int sleeper = std::stoi(job.receive());
    job.signal(SIGUSR1);
    EXPECT_EQ(job.receive(), "usr1");
    EXPECT_FALSE(all_gone({sleeper}));
    job.signal(SIGTERM);
    EXPECT_EQ(test_child_wait(job), 9); // which waits for the sleeper to close its output
    EXPECT_OK(api::probe(lock));
}

TEST_F(CliRun, ASignalWhileWaitingGivesUpThePlace)
{
    const Hold hold(lock);
    const Job job(url(), "echo ran");
    ASSERT_TRUE(await_claims(2));
    job.signal(SIGTERM);
    EXPECT_EQ(test_child_wait(job), 128 + SIGTERM);
    EXPECT_EQ(job.receive(0), "(no answer)");
    EXPECT_EQ(count_claims(client), 1);
}

TEST_F(CliRun, ALostLockGivesTermAndThenKill)
{
    const Job polite(url(), "trap 'echo term; exit 0' TERM; echo in; while :; do sleep 0.05; done");
    ASSERT_EQ(polite.receive(), "in");
    ASSERT_OK(lk_force_unlock(client, "stock", 0, nullptr));
    EXPECT_EQ(polite.receive(), "term");
    EXPECT_EQ(test_child_wait(polite), lost);

    const Job job(url(), stubborn, {"--kill-after=0.3"});
    const std::vector<int> pids = job.pids();
    const Stopwatch watch;
    ASSERT_OK(lk_force_unlock(client, "stock", 0, nullptr));
    EXPECT_EQ(test_child_wait(job), lost);
    EXPECT_GE(watch.ms(), 250);
    EXPECT_TRUE(all_gone(pids));
}

TEST_F(CliRun, DoubtEndsTheProgramLongBeforeTheLease)
{
    ASSERT_OK(api::probe(lock));
    const Proxy proxy(server.port());
    const Job job(proxy.url("restart_grace_ms=1500&watchdog_ms=600000"), "echo in; sleep 100");
    ASSERT_EQ(job.receive(), "in");
    test_proxy_blackhole(proxy, TEST_BOTH);
    EXPECT_EQ(test_child_wait(job), lost);
}

TEST_F(CliRun, NothingRunsOnAfterTheCommandIsKilled)
{
    const Job job(url(), stubborn);
    const std::vector<int> pids = job.pids();
    kill(-test_child_pid(job), SIGKILL);
    EXPECT_TRUE(eventually([&] { return all_gone(pids); }));
}

TEST_F(CliRun, NorAfterItsWardenIs)
{
    const Job job(url(), std::string("echo $PPID; ") + stubborn);
    const int warden = std::stoi(job.receive());
    const std::vector<int> pids = job.pids();
    kill(warden, SIGKILL);
    EXPECT_EQ(test_child_wait(job), 128 + SIGKILL);
    EXPECT_TRUE(all_gone(pids));
}

TEST_F(CliRun, NorPastTheLeaseWhileTheCommandIsFrozen)
{
    const Job job(url("watchdog_ms=1500"), stubborn);
    const std::vector<int> pids = job.pids();
    test_child_freeze(job);
    EXPECT_TRUE(eventually([&] { return all_gone(pids); }, api::short_lease_ms + api::slack_ms));
    test_child_thaw(job);
    EXPECT_EQ(test_child_wait(job), lost);
}

TEST_F(CliRun, AProgramOutlastsManyLeasesAndMayLeaveADaemon)
{
    const Result result = cli::latchkey(
        url("watchdog_ms=1500"), {"run", "a", "-c", "sleep 100 >&- 2>&- & echo $!; sleep 3"});
    ASSERT_TRUE(ended(result, 0));
    EXPECT_EQ(kill(std::stoi(result.out), SIGKILL), 0);
}

TEST_F(CliRun, OnATerminalItNamesTheHolderAndTheProgramCanRead)
{
    lk_options_t options = api::waiting(0);
    options.label = "the import";
    Hold hold(lock, options);
    const OnTerminal job(url(),
                         {"run", "stock", "sh", "-c",
                          "echo ready; read line </dev/tty; echo got-$line; exec sleep 100"});
    EXPECT_TRUE(job.shows("pid " + std::to_string(getpid()) + " (the import)"));
    EXPECT_OK(hold.release());
    ASSERT_TRUE(job.shows("ready"));
    job.send("this");
    ASSERT_TRUE(job.shows("got-this"));
    job.send("\x03");
    EXPECT_EQ(test_child_wait(job), 128 + SIGINT);
    EXPECT_OK(api::probe(lock));
}

TEST_F(CliRun, OnATerminalALostLockEndsEverythingToo)
{
    const OnTerminal job(url(), {"run", "--kill-after=0", "stock", "sh", "-c", stubborn});
    const std::vector<int> pids = {std::stoi(job.receive()), std::stoi(job.receive()),
                                   std::stoi(job.receive())};
    ASSERT_OK(lk_force_unlock(client, "stock", 0, nullptr));
    EXPECT_TRUE(job.shows("lost the lock stock"));
    EXPECT_EQ(test_child_wait(job), lost);
    EXPECT_TRUE(all_gone(pids));
}

} // namespace
} // namespace cli
