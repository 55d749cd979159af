// Runs the test cases or, as "--role NAME ARGUMENT...", one of their child processes.
#include "harness/fixture.h"

#include <iostream>
#include <map>

namespace
{

const char *const role_flag = "--role";

auto &roles()
{
    static std::map<std::string, int (*)(const Arguments &)> known;
    return known;
}

} // namespace

bool register_role(const char *name, int (*main)(const Arguments &)) noexcept
{
    if (!roles().emplace(name, main).second)
        test_die("two roles are named %s", name);
    return true;
}

Arguments role(const std::string &name, const Arguments &arguments)
{
    Arguments argv = {"/proc/self/exe", role_flag, name};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return argv;
}

void say(const std::string &line)
{
    std::cout << line + '\n' << std::flush;
}

bool hear(std::string &line)
{
    return static_cast<bool>(std::getline(std::cin, line));
}

int main(int argc, char **argv)
{
    if (argc > 2 && g_str_equal(argv[1], role_flag)) {
        if (roles().count(argv[2]) == 0)
            test_die("no role is named %s", argv[2]);
        return roles()[argv[2]](Arguments(argv + 3, argv + argc));
    }
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
