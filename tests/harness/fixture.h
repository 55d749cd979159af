// The C harness for GoogleTest cases. Each class owns one harness object and converts to its
// pointer, so the C calls apply to it directly: test_server_freeze(server), test_proxy_cut(proxy).
#ifndef TEST_HARNESS_FIXTURE_H
#define TEST_HARNESS_FIXTURE_H

#include "harness/admin.h"
#include "harness/child.h"
#include "harness/fake.h"
#include "harness/proxy.h"
#include "harness/server.h"
#include "harness/socket.h"

#include <functional>
#include <gtest/gtest.h>
#include <string>
#include <vector>

template <typename T, void (*Free)(T *)> class Owned
{
public:
    explicit Owned(T *object) : object_(object)
    {
    }
    Owned(const Owned &) = delete;
    Owned &operator=(const Owned &) = delete;
    ~Owned()
    {
        reset();
    }
    operator T *() const
    {
        return object_;
    }
    // Gives the object up without freeing it.
    T *take()
    {
        T *object = object_;
        object_ = nullptr;
        return object;
    }
    void reset()
    {
        if (object_)
            Free(take());
    }

private:
    T *object_;
};

// "redis://127.0.0.1:PORT?restart_grace_ms=0&SETTINGS". Without the grace, connecting to a server
// that has only just started does not wait. A later setting overrides an earlier one.
std::string loopback_url(int port, const std::string &settings = "");

// A reserved port; see socket.h.
struct Port : test_port_t {
    Port();
    Port(const Port &) = delete;
    ~Port();
};

// A server that someone else owns.
class ServerRef
{
public:
    ServerRef(test_server_t *server) : server_(server)
    {
    }
    operator test_server_t *() const
    {
        return server_;
    }
    int port() const;
    std::string url(const std::string &settings = "") const;

    // See admin.h. `integer` fails the test if the reply is anything else.
    std::string command(const char *format, ...) const;
    int64_t integer(const char *format, ...) const;
    int64_t info(const char *field) const;
    int64_t calls(const char *command) const;

private:
    test_server_t *server_;
};

class Server : public ServerRef
{
public:
    explicit Server(const std::string &config = "", const char *password = nullptr);
    explicit Server(test_server_options_t options);
    Server(const Server &) = delete;
    ~Server();
};

// Lines of redis.conf for a cluster node that stands alone.
std::string cluster_node_config(const Port &bus);

class Proxy : public Owned<test_proxy_t, test_proxy_free>
{
public:
    explicit Proxy(int target_port);
    int port() const;
    std::string url(const std::string &settings = "") const;
    test_proxy_counts_t counts() const;
};

class Fake : public Owned<test_fake_t, test_fake_free>
{
public:
    explicit Fake(int real_port = 0);
    int port() const;
    std::string url(const std::string &settings = "") const;
    void script(const char *command, const std::string &bytes) const;
};

using Arguments = std::vector<std::string>;

class Child : public Owned<test_child_t, test_child_free>
{
public:
    // Any program, or with role() a part of this one.
    explicit Child(const Arguments &argv);
    void send(const std::string &line) const;
    // "(no answer)" at the end of its output or of the time.
    std::string receive(int64_t timeout_ms = TEST_PATIENCE_MS) const;
    std::string ask(const std::string &line) const;
    // Every line that is still to come.
    std::string rest() const;
};

// Defines the main function of a child process: Child child(role("name", {url})). It is a fresh run
// of this program, since ThreadSanitizer allows no new thread after a fork from several.
#define TEST_ROLE(name)                                                                            \
    static int role_##name(const Arguments &arguments);                                            \
    static const bool role_##name##_known = register_role(#name, role_##name);                     \
    static int role_##name([[maybe_unused]] const Arguments &arguments)

bool register_role(const char *name, int (*main)(const Arguments &)) noexcept;
Arguments role(const std::string &name, const Arguments &arguments = {});

// A T that begins zeroed and is the same one in every process that names this file.
template <typename T> T &shared_in(const std::string &path)
{
    return *static_cast<T *>(test_map_file(path.c_str(), sizeof(T)));
}

// See test_built_path().
std::string built(const std::string &name);

// A file of the source tree, such as "doc/deployment.md": its path, and its text.
std::string source_path(const std::string &name);
std::string source_file(const std::string &name);

// Frees text that came from glib, and gives a copy.
std::string adopt_text(char *text);

// The ids of this process's threads, and the first word after a field such as "State:" in the
// status of one; "" if the thread has gone.
std::vector<std::string> thread_ids();
std::string thread_status(const std::string &id, const std::string &field);

// A role's side of the conversation. hear() is false at the end of its input.
void say(const std::string &line);
bool hear(std::string &line);

// Polls until the condition holds. False if it has not in time.
bool eventually(const std::function<bool()> &condition, int64_t timeout_ms = TEST_PATIENCE_MS);

// For EXPECT_TRUE: on failure it shows the whole text.
testing::AssertionResult contains(const std::string &text, const std::string &part);

class Stopwatch
{
public:
    int64_t ms() const
    {
        return test_now_ms() - start_;
    }

private:
    int64_t start_ = test_now_ms();
};

#endif
