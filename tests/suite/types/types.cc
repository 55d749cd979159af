#include "types/types.h"

namespace api
{
namespace
{

TEST_ROLE(types_claimant)
{
    Client client(arguments[0]);
    Lock lock(handle(client, arguments[1]));
    std::deque<Pending> claims;
    for (int i = 0; i < std::stoi(arguments[2]); i++)
        claims.emplace_back(lock);
    for (std::string line; hear(line);)
        continue;
    return 0;
}

} // namespace

lk_type_def_t intention_def()
{
    static const char *const modes[] = {"IS", "IX", "S", "X"};
    static const bool conflicts[] = {0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1};
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = "intention";
    def.modes = modes;
    def.mode_count = 4;
    def.conflicts = conflicts;
    def.downgrade_from = "X";
    def.downgrade_to = "S";
    return def;
}

lk_type_def_t range_def()
{
    static const char *const modes[] = {"read", "write"};
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = "range";
    def.modes = modes;
    def.mode_count = 2;
    def.rule = "local a0, a1 = string.match(a.arg, '^(%d+)-(%d+)$')\n"
               "local b0, b1 = string.match(b.arg, '^(%d+)-(%d+)$')\n"
               "assert(a0 and b0, 'not a range')\n"
               "return a.mode == 'write' and a0 - b1 < 0 and b0 - a1 < 0";
    return def;
}

const lk_type_t *registered(lk_client_t *client, const lk_type_def_t &def)
{
    const lk_type_t *type = nullptr;
    if (lk_type_register(client, &def, &type) != LK_OK)
        throw std::runtime_error(lk_last_error());
    return type;
}

lk_lock_t *handle(lk_client_t *client, const std::string &kind, const std::string &name)
{
    const char *text = name.c_str();
    if (kind == "mutex")
        return lk_mutex_new(client, text);
    if (kind == "fair")
        return lk_fair_new(client, text);
    if (kind == "read")
        return lk_read_new(client, text);
    if (kind == "write")
        return lk_write_new(client, text);
    if (kind == "striped")
        return lk_striped_new(client, text, 16, "key");
    if (kind == "semaphore")
        return lk_semaphore_new(client, text, 1);
    if (kind == "table")
        return lk_custom_new(registered(client, intention_def()), text, "X", nullptr);
    if (kind == "rule")
        return lk_custom_new(registered(client, range_def()), text, "write", "0-10");
    return multi({Lock(handle(client, "fair", name)), Lock(client, name + "2"),
                  Lock(handle(client, "rule", name + "3"))});
}

lk_lock_t *multi(const std::vector<lk_lock_t *> &members)
{
    return lk_multi_new(members.data(), members.size());
}

lk_options_t weighing(unsigned permits, int64_t wait_ms)
{
    lk_options_t options = waiting(wait_ms);
    options.permits = permits;
    return options;
}

std::string queue(const Server &server, const std::string &name)
{
    return server.command("EVAL %s 1 latchkey:%s",
                          "local states, front = {}, 1 "
                          "for at, raw in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do "
                          "local state = string.match(raw, '^LK1(.)') "
                          "front = state and front or struct.unpack('<I4', raw, 22) "
                          "states[#states + 1] = at <= front and state == 'W' and 'H' or state end "
                          "return table.concat(states)",
                          name.c_str());
}

testing::AssertionResult await_queue(const Server &server, const std::string &expected,
                                     const std::string &name)
{
    std::string seen;
    const bool reached = eventually([&] { return (seen = queue(server, name)) == expected; });
    return testing::AssertionResult(reached) << "the list is " << seen << ", not " << expected;
}

Claimant::Claimant(const std::string &url, const std::string &kind, int count)
    : Child(role("types_claimant", {url, kind, std::to_string(count)}))
{
}

Pending &Queueing::enqueue(lk_lock_t *wanted, const lk_options_t &options)
{
    const size_t before = queue(server).size();
    queued.emplace_back(wanted, options);
    EXPECT_TRUE(eventually([&] { return queue(server).size() > before; }));
    return queued.back();
}

} // namespace api
