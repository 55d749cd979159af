#include "interop/peer.h"

#include <fstream>

using namespace api;

namespace interop
{
namespace
{

std::string fetched(const std::string &path)
{
    return built("../peers/" + path);
}

void add_one(const std::string &file, int &seen)
{
    EXPECT_TRUE(std::ifstream(file) >> seen);
    test_sleep_ms(1);
    std::ofstream(file) << ++seen;
}

} // namespace

Peer::Peer(const Arguments &argv) : Child(argv)
{
    if (receive(3 * TEST_PATIENCE_MS) != "ready")
        test_die("%s did not start", argv[0].c_str());
}

Arguments java(int64_t lease_ms, const std::string &topology, int port)
{
    const std::string path = fetched("interop") + ":" + fetched("java/lib/*");
    return {"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",  "-cp", path,
            "Peer", std::to_string(lease_ms),  topology,           std::to_string(port)};
}

Arguments redis_py(int64_t lease_ms, int port)
{
    return {fetched("python/venv/bin/python"), fetched("interop/peer.py"), std::to_string(lease_ms),
            std::to_string(port)};
}

Arguments redsync(int64_t lease_ms, const std::vector<int> &ports)
{
    Arguments argv = {fetched("interop/redsync"), std::to_string(lease_ms)};
    for (int port : ports)
        argv.push_back(std::to_string(port));
    return argv;
}

void expect_no_lost_update(const Peer &peer, const std::string &lock,
                           const std::vector<lk_lock_t *> &handles)
{
    constexpr int turns = 100;
    const Owned<char, test_dir_free> directory(test_dir_new());
    const std::string file = std::string(directory) + "/counter";
    std::ofstream(file) << 0;
    peer.send("count " + lock + " " + file);

    std::atomic<int> ours{0};
    std::atomic<size_t> content{0};
    const Stopwatch elapsed;
    in_parallel(static_cast<int>(handles.size()), [&](int index) {
        bool counted = false;
        for (int own = 1; content < handles.size(); own++) {
            ASSERT_LT(elapsed.ms(), 3 * TEST_PATIENCE_MS) << "someone starves";
            ASSERT_OK(lk_trylock(handles[index], 2 * TEST_PATIENCE_MS));
            int total = 0;
            add_one(file, total);
            const int theirs = total - ++ours;
            ASSERT_OK(lk_unlock(handles[index]));
            if (!counted && own >= turns && theirs >= turns) {
                counted = true;
                content++;
            }
        }
    });
    std::ofstream(file + ".stop") << "";
    const int theirs = std::stoi(peer.receive());
    int total = 0;
    std::ifstream(file) >> total;
    EXPECT_EQ(total, ours + theirs);
    std::cout << lock << ": " << ours << " turns here, " << theirs << " there\n";
}

void expect_exclusion(const Peer &peer, const std::string &lock, lk_lock_t *handle)
{
    SCOPED_TRACE(lock);
    Hold hold(handle);
    EXPECT_EQ(peer.ask("try " + lock), "busy");
    EXPECT_OK(hold.release());
    ASSERT_EQ(peer.ask("lock " + lock), "locked");
    EXPECT_STATUS(probe(handle), LK_TIMEOUT);
    EXPECT_EQ(peer.ask("unlock " + lock), "unlocked");
    EXPECT_OK(probe(handle));
}

void expect_recovery_from_kills(const Peer &peer, const std::string &kind, const std::string &url)
{
    const std::string lock = kind + " stock";
    Locker doomed(url + "&watchdog_ms=" + std::to_string(brief_lease_ms));
    ASSERT_EQ(doomed.ask("lock"), "LK_OK");
    peer.send("lock " + lock);
    EXPECT_EQ(peer.receive(brief_lease_ms + 500), "(no answer)");
    test_child_kill(doomed);
    ASSERT_EQ(peer.receive(), "locked");

    test_child_kill(peer);
    Client client(url);
    Lock survivor(client, "stock");
    EXPECT_STATUS(probe(survivor), LK_TIMEOUT);
    EXPECT_OK(lk_trylock(survivor, brief_lease_ms + slack_ms));
}

} // namespace interop
