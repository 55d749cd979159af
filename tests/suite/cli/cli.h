// Running the `latchkey` command against a server of the test's own.
#ifndef TEST_CLI_CLI_H
#define TEST_CLI_CLI_H

#include "api/api.h"

namespace cli
{

// With no terminal, whatever the test has. An empty URL gives no --url.
Arguments command_line(const std::string &url, const Arguments &arguments);

struct Result {
    int code;
    std::string out;
    std::string err;
};

// Runs it to its end, without the test's own LATCHKEY_URL.
Result latchkey(const std::string &url, const Arguments &arguments);

// For EXPECT_TRUE: it had this exit code, and said each of these on either stream.
testing::AssertionResult ended(const Result &result, int code, const Arguments &mentions = {});

// Runs it on a pseudo-terminal, which send() types into. Wait for one that ends by itself: a
// hang-up sends SIGCONT, which can hang LeakSanitizer's check at exit.
struct OnTerminal : Child {
    explicit OnTerminal(const Arguments &argv);
    OnTerminal(const std::string &url, const Arguments &arguments);
    testing::AssertionResult shows(const std::string &text) const;
};

// The claims that lk_list() reports.
size_t count_claims(lk_client_t *client, const char *pattern = nullptr);

struct Command : api::OneServer {
    Result latchkey(const Arguments &arguments) const;

    // Parses the JSON into `it` with the server's Lua, and gives the value of the expression.
    std::string query(const std::string &json, const std::string &expression) const;

    bool await_claims(size_t count) const;
};

} // namespace cli

#endif
