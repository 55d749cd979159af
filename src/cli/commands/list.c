#include "cli/command.h"
#include "cli/output/claims.h"
#include "cli/output/report.h"

#include <unistd.h>

static int list(char **operands)
{
    g_autoptr(lk_client_t) client = NULL;
    const int code = cli_connect(&client);
    if (code != 0)
        return code;
    cli_listing_t listing = cli_listing_begin();
    const lk_status_t status = lk_list(client, operands[0], cli_listing_add, &listing);
    cli_listing_end(&listing, status);
    if (status == LK_OK && listing.holders + listing.waiters == 0 && !cli_globals.json &&
        isatty(STDOUT_FILENO))
        cli_say("no lock%s is held or awaited", operands[0] != NULL ? " that matches" : "");
    return cli_check(status);
}

const cli_command_t cli_list = {
    .name = "list",
    .operands = "[PATTERN]",
    .summary = "List who holds and who awaits each lock",
    .details = "PATTERN is a Redis glob for names, such as 'order:*'. A state of \"held+3\" means\n"
               "that three more threads of that process are waiting.",
    .most_operands = 1,
    .main = list,
};
