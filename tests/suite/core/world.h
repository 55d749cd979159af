// A simulation with fake servers, which clients reach through a fake of the Redis store.
#ifndef TEST_CORE_WORLD_H
#define TEST_CORE_WORLD_H

#include "core/fake_server.h"
#include "core/simulation.h"

#include <array>

namespace core
{

constexpr int64_t grace_ms = 2000;

class World : public Simulation
{
public:
    explicit World(unsigned seed = 0);
    ~World() override;

    // Of server 0, or of a quorum of all. No connection is ever made to these addresses.
    static std::string url(const std::string &settings = "");
    static std::string quorum_url(const std::string &settings = "");

    // It forgets its locks and begins a grace.
    void restart(size_t server);
    // "H" for each of server 0's claims on the lock that is granted, and "W" for each that waits.
    std::string queue(const std::string &name) const;
    // The servers' clock, which is just under the 1% fast that a holder allows for.
    int64_t server_ms() const;

    std::array<FakeServer, 3> servers;
    bool lossy = false;     // some messages are dropped, and some take seconds
    bool down = false;      // all are dropped
    int64_t operations = 0; // that have been sent, pings too

    class Store;
    std::vector<std::unique_ptr<Store>> stores;

private:
    uint64_t last_stamp_ = 100;
};

} // namespace core

#endif
