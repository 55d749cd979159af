// The demo, run as its user would.
#include "api/api.h"

using namespace api;

namespace
{

TEST(FlashSale, SellsExactlyTheStockUnderTheLock)
{
    Server server;
    const std::string file = std::string(test_server_dir(server)) + "/latchkey.conf";
    const std::string settings = "[latchkey]\nurl = " + server.url("timeout_ms=10000") + "\n";
    ASSERT_TRUE(g_file_set_contents(file.c_str(), settings.c_str(), -1, nullptr));
    Child sale({built("examples/flash_sale"), file});
    EXPECT_TRUE(contains(sale.receive(), "Without the lock"));
    EXPECT_TRUE(contains(sale.receive(3 * TEST_PATIENCE_MS), "sold  100 of 100"));
    EXPECT_EQ(test_child_wait(sale), 0);
    EXPECT_EQ(server.integer("DBSIZE"), 0);
}

} // namespace
