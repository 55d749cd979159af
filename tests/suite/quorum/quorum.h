// Independent servers for Redlock cases.
#ifndef TEST_QUORUM_QUORUM_H
#define TEST_QUORUM_QUORUM_H

#include "api/api.h"

#include <algorithm>
#include <array>

namespace quorum
{

using Indices = std::vector<int>;

// As loopback_url(), with a timeout so long that a loaded machine does not look like an outage, and
// that a call which waited for a silent server would be noticed.
inline std::string url_of(const std::vector<int> &ports, const std::string &settings = "")
{
    std::string url = "redis+quorum://";
    for (int port : ports)
        url += "127.0.0.1:" + std::to_string(port) + ",";
    url.back() = '?';
    return url + "restart_grace_ms=0&timeout_ms=10000" + (settings.empty() ? "" : "&" + settings);
}

struct Five : testing::Test {
    explicit Five(std::string format = "native") : format(std::move(format))
    {
    }
    // The servers whose indices are in `behind` are reached through their proxies.
    std::string url(const std::string &settings = "", const Indices &behind = {})
    {
        std::vector<int> ports;
        for (const Server &server : servers)
            ports.push_back(server.port());
        for (int index : behind)
            ports[index] = proxy(index).port();
        return url_of(ports, "format=" + format + (settings.empty() ? "" : "&" + settings));
    }
    Proxy &proxy(int index)
    {
        if (!proxies[index])
            proxies[index] = std::make_unique<Proxy>(servers[index].port());
        return *proxies[index];
    }
    void each(const Indices &indices, void (*action)(test_server_t *))
    {
        for (int index : indices)
            action(servers[index]);
    }
    static void restart_empty(test_server_t *server)
    {
        test_server_restart(server, TEST_RESTART_EMPTY);
    }
    // Waits until each of these servers has so many keys.
    bool await_keys(const Indices &indices, int64_t count) const
    {
        return eventually([&] {
            return std::all_of(indices.begin(), indices.end(), [&](int index) {
                return servers[index].integer("DBSIZE") == count;
            });
        });
    }
    // So that every server has the functions and the client is connected to it.
    void warm_up(lk_lock_t *lock) const
    {
        api::Hold hold(lock);
        ASSERT_TRUE(await_keys(all, 1));
        ASSERT_OK(hold.release());
        ASSERT_TRUE(await_keys(all, 0));
    }
    std::string key() const
    {
        return format == "native" ? "latchkey:stock" : "stock";
    }

    const Indices all{0, 1, 2, 3, 4};
    std::string format;
    std::array<Server, 5> servers;
    std::array<std::unique_ptr<Proxy>, 5> proxies;
};

} // namespace quorum

#endif
