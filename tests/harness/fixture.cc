#include "harness/fixture.h"

#include <fstream>

namespace
{

test_child_t *start_child(const Arguments &arguments)
{
    std::vector<const char *> argv;
    for (const std::string &argument : arguments)
        argv.push_back(argument.c_str());
    argv.push_back(nullptr);
    return test_child_start(argv.data());
}

} // namespace

std::string adopt_text(char *text)
{
    std::string copy = text;
    g_free(text);
    return copy;
}

std::string loopback_url(int port, const std::string &settings)
{
    return "redis://127.0.0.1:" + std::to_string(port) + "?restart_grace_ms=0" +
           (settings.empty() ? "" : "&" + settings);
}

Port::Port() : test_port_t(test_port_reserve())
{
}

Port::~Port()
{
    test_port_release(*this);
}

std::string cluster_node_config(const Port &bus)
{
    return "cluster-enabled yes\ncluster-port " + std::to_string(bus.number);
}

Server::Server(const std::string &config, const char *password)
    : Server(test_server_options_t{config.c_str(), password, false})
{
}

Server::Server(test_server_options_t options) : ServerRef(test_server_start(options))
{
}

Server::~Server()
{
    test_server_free(*this);
}

int ServerRef::port() const
{
    return test_server_port(*this);
}

std::string ServerRef::url(const std::string &settings) const
{
    return loopback_url(port(), settings);
}

std::string ServerRef::command(const char *format, ...) const
{
    va_list arguments;
    va_start(arguments, format);
    char *reply = test_admin_vcommand(*this, format, arguments);
    va_end(arguments);
    return adopt_text(reply);
}

int64_t ServerRef::integer(const char *format, ...) const
{
    va_list arguments;
    va_start(arguments, format);
    std::string reply = adopt_text(test_admin_vcommand(*this, format, arguments));
    va_end(arguments);
    gint64 value = 0;
    if (!g_ascii_string_to_signed(reply.c_str(), 10, INT64_MIN, INT64_MAX, &value, nullptr))
        ADD_FAILURE() << format << " gave " << reply;
    return value;
}

int64_t ServerRef::info(const char *field) const
{
    return test_admin_info(*this, field);
}

int64_t ServerRef::calls(const char *command) const
{
    return test_admin_calls(*this, command);
}

Proxy::Proxy(int target_port) : Owned(test_proxy_start(target_port))
{
}

int Proxy::port() const
{
    return test_proxy_port(*this);
}

std::string Proxy::url(const std::string &settings) const
{
    return loopback_url(port(), settings);
}

test_proxy_counts_t Proxy::counts() const
{
    return test_proxy_counts(*this);
}

Fake::Fake(int real_port) : Owned(test_fake_start(real_port))
{
}

int Fake::port() const
{
    return test_fake_port(*this);
}

std::string Fake::url(const std::string &settings) const
{
    return loopback_url(port(), settings);
}

void Fake::script(const char *command, const std::string &bytes) const
{
    test_fake_script(*this, command, {bytes.c_str(), 0, false});
}

Child::Child(const Arguments &argv) : Owned(start_child(argv))
{
}

void Child::send(const std::string &line) const
{
    EXPECT_TRUE(test_child_send(*this, line.c_str())) << "the child has gone";
}

std::string Child::receive(int64_t timeout_ms) const
{
    char *line = test_child_receive(*this, timeout_ms);
    return line ? adopt_text(line) : "(no answer)";
}

std::string Child::ask(const std::string &line) const
{
    send(line);
    return receive();
}

std::string Child::rest() const
{
    std::string text;
    for (std::string line; (line = receive()) != "(no answer)";)
        text += line + "\n";
    return text;
}

std::string built(const std::string &name)
{
    return adopt_text(test_built_path(name.c_str()));
}

std::string source_path(const std::string &name)
{
    const std::string path = __FILE__ "/../../../" + name;
    return adopt_text(g_canonicalize_filename(path.c_str(), built("").c_str()));
}

std::string source_file(const std::string &name)
{
    char *text = nullptr;
    if (!g_file_get_contents(source_path(name).c_str(), &text, nullptr, nullptr))
        test_die("cannot read %s", name.c_str());
    return adopt_text(text);
}

std::vector<std::string> thread_ids()
{
    std::vector<std::string> ids;
    g_autoptr(GDir) directory = g_dir_open("/proc/self/task", 0, nullptr);
    while (const char *id = g_dir_read_name(directory))
        ids.emplace_back(id);
    return ids;
}

std::string thread_status(const std::string &id, const std::string &field)
{
    std::ifstream status("/proc/self/task/" + id + "/status");
    std::string word;
    while (status >> word && word != field)
        continue;
    return status >> word ? word : "";
}

bool eventually(const std::function<bool()> &condition, int64_t timeout_ms)
{
    for (Stopwatch waited; !condition(); test_sleep_ms(5))
        if (waited.ms() > timeout_ms)
            return false;
    return true;
}

testing::AssertionResult contains(const std::string &text, const std::string &part)
{
    return testing::AssertionResult(text.find(part) != std::string::npos)
           << "looked for \"" << part << "\" in \"" << text << '"';
}
