#include "cli/cli.h"

#include <sys/wait.h>

namespace cli
{

Arguments command_line(const std::string &url, const Arguments &arguments)
{
    Arguments line = {"env", "-u", "LATCHKEY_URL", "setsid", built("latchkey")};
    if (!url.empty())
        line.push_back("--url=" + url);
    line.insert(line.end(), arguments.begin(), arguments.end());
    return line;
}

Result latchkey(const std::string &url, const Arguments &arguments)
{
    Arguments line = command_line(url, arguments);
    std::vector<char *> argv;
    for (std::string &word : line)
        argv.push_back(word.data());
    argv.push_back(nullptr);
    g_autofree char *out = nullptr;
    g_autofree char *err = nullptr;
    int status = 0;
    if (!g_spawn_sync(nullptr, argv.data(), nullptr, G_SPAWN_SEARCH_PATH, nullptr, nullptr, &out,
                      &err, &status, nullptr))
        throw std::runtime_error("cannot run latchkey");
    EXPECT_FALSE(contains(err, "Sanitizer")) << err;
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out, err};
}

testing::AssertionResult ended(const Result &result, int code, const Arguments &mentions)
{
    const std::string said = result.out + result.err;
    if (result.code != code)
        return testing::AssertionFailure() << "exit code " << result.code << " after:\n" << said;
    for (const std::string &mention : mentions)
        if (testing::AssertionResult found = contains(said, mention); !found)
            return found;
    return testing::AssertionSuccess() << said;
}

static Arguments with_url(const std::string &url, Arguments words)
{
    words.insert(words.begin(), {built("latchkey"), "--url=" + url});
    return words;
}

static Arguments under_script(const Arguments &words)
{
    std::string line = "exec";
    for (const std::string &word : words) {
        g_autofree char *quoted = g_shell_quote(word.c_str());
        line.append(" ").append(quoted);
    }
    return {"env", "--default-signal", "SHELL=/bin/sh", "script", "-qefc", line, "/dev/null"};
}

OnTerminal::OnTerminal(const Arguments &argv) : Child(under_script(argv))
{
}

OnTerminal::OnTerminal(const std::string &url, const Arguments &arguments)
    : OnTerminal(with_url(url, arguments))
{
}

testing::AssertionResult OnTerminal::shows(const std::string &text) const
{
    std::string screen;
    while (!contains(screen, text) && !contains(screen, "(no answer)"))
        screen += receive() + "\n";
    return contains(screen, text);
}

size_t count_claims(lk_client_t *client, const char *pattern)
{
    size_t count = 0;
    EXPECT_OK(lk_list(
        client, pattern,
        [](const lk_claim_info_t *, void *total) { return ++*static_cast<size_t *>(total) > 0; },
        &count));
    return count;
}

Result Command::latchkey(const Arguments &arguments) const
{
    return cli::latchkey(url(), arguments);
}

std::string Command::query(const std::string &json, const std::string &expression) const
{
    const std::string script =
        "local it = cjson.decode(ARGV[1]) return tostring(" + expression + ")";
    return server.command("EVAL %s 0 %s", script.c_str(), json.c_str());
}

bool Command::await_claims(size_t count) const
{
    return eventually([&] { return count_claims(client) == count; });
}

} // namespace cli
