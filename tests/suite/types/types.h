// What the cases for the lock types share.
#ifndef TEST_TYPES_TYPES_H
#define TEST_TYPES_TYPES_H

#include "api/api.h"

#include <deque>

namespace api
{

// Modes IS, IX, S and X from a table. X downgrades to S.
lk_type_def_t intention_def();
// Modes "read" and "write" from a rule, over arguments "FROM-TO" that leave out TO.
lk_type_def_t range_def();

const lk_type_t *registered(lk_client_t *client, const lk_type_def_t &def);

// A handle of one kind: "mutex", "fair", "read", "write", "striped", "semaphore" (one permit),
// "table", "rule" or "multi". Two claims of one kind conflict, but for "read".
lk_lock_t *handle(lk_client_t *client, const std::string &kind, const std::string &name = "it");

lk_lock_t *multi(const std::vector<lk_lock_t *> &members);

lk_options_t weighing(unsigned permits, int64_t wait_ms = LK_FOREVER);

// A lock's list in Redis, a letter a claim: H if it is granted, W if it waits.
std::string queue(const Server &server, const std::string &name = "it");
testing::AssertionResult await_queue(const Server &server, const std::string &expected,
                                     const std::string &name = "it");

// Another process that asks for `count` hold objects on the lock "it" and keeps what it gets.
struct Claimant : Child {
    Claimant(const std::string &url, const std::string &kind, int count = 1);
};

// Adds asynchronous acquires to the lock "it", each once the one before has reached Redis.
struct Queueing : OneServer {
    Pending &enqueue(lk_lock_t *wanted, const lk_options_t &options = waiting(LK_FOREVER));
    std::deque<Pending> queued;
};

} // namespace api

#endif
