#include "cli/command.h"
#include "cli/output/claims.h"
#include "cli/output/report.h"
#include "cli/output/text.h"

static int show(char **operands)
{
    g_autoptr(lk_client_t) client = NULL;
    const int code = cli_connect(&client);
    if (code != 0)
        return code;
    cli_listing_t listing = cli_listing_begin();
    const lk_status_t status = lk_inspect(client, operands[0], cli_listing_add, &listing);
    cli_listing_end(&listing, status);
    if (status != LK_OK || cli_globals.json)
        return cli_check(status);

    g_autoptr(GString) out = g_string_new(NULL);
    g_autofree char *key = lk_key(client, operands[0]);
    if (listing.holders + listing.waiters == 0) {
        cli_put_text(out, operands[0]);
        g_string_append(out, " is free");
    } else {
        g_string_printf(out, "\n%zu holding, %zu waiting", listing.holders, listing.waiters);
    }
    cli_put_text(g_string_append(out, " (key "), key);
    cli_print(g_string_append(out, ")\n"));
    return 0;
}

const cli_command_t cli_show = {
    .name = "show",
    .operands = "NAME",
    .summary = "Show one lock's holders and its queue, in order",
    .least_operands = 1,
    .most_operands = 1,
    .main = show,
};
