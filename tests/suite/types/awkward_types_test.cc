// Custom types that are legal but awkward.
#include "types/types.h"

using namespace api;

namespace
{

using Hazards = OneServer;

const char *const only_mode[] = {"only"};

lk_type_def_t one_mode_def()
{
    lk_type_def_t def = LK_TYPE_DEF_INIT;
    def.name = "awkward";
    def.modes = only_mode;
    def.mode_count = 1;
    return def;
}

TEST_F(Hazards, APassedLockIsUnlockedThroughTheHandleThatLockedIt)
{
    const bool exclusive = true;
    lk_type_def_t def = one_mode_def();
    def.conflicts = &exclusive;
    def.pass_locally = true;
    const lk_type_t *type = registered(client, def);
    in_parallel(4, [&](int index) {
        const Lock own(lk_custom_new(type, "it", "only", std::to_string(index).c_str()));
        for (int i = 0; i < 50; i++) {
            ASSERT_OK(lk_lock(own));
            ASSERT_OK(lk_unlock(own));
        }
    });
}

TEST_F(Hazards, ARuleThatHadToBeKilledLeavesNothingStaleBehind)
{
    server.command("CONFIG SET busy-reply-threshold 50");
    lk_type_def_t def = one_mode_def();
    def.rule = "while a.arg == 'spin' and b.arg ~= 'spin' do end return true";
    const lk_type_t *type = registered(client, def);
    const Lock calm(lk_custom_new(type, "it", "only", "calm"));
    const Hold first(calm);
    ASSERT_TRUE(await_renewal(server)); // the one that follows subscribing
    const Pending spinning(Lock(lk_custom_new(type, "it", "only", "spin")), waiting(0));
    ASSERT_TRUE(eventually([&] { return server.command("FUNCTION KILL") == "OK"; }));
    EXPECT_NE(spinning.status(), LK_OK);

    server.command("DEL latchkey:it");
    EXPECT_OK(probe(calm));
}

} // namespace
