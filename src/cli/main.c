/* Finds the subcommand, parses its options and runs it. */
#include "cli/output/report.h"
#include "cli/parser.h"
#include "cli/signals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const cli_command_t *const commands[] = {
    &cli_run,    &cli_list,  &cli_show,    &cli_top,    &cli_deadlocks,
    &cli_unlock, &cli_sweep, &cli_install, &cli_doctor, &cli_bench,
};

/* glib would turn what is not ASCII into question marks, since no locale is set. */
static void print_as_it_is(const char *text)
{
    (void)fputs(text, stdout);
}

static int print_version(void)
{
    printf(cli_globals.json ? "{\"version\":\"%s\"}\n" : "latchkey %s\n", lk_version());
    return 0;
}

static int run_command(const cli_command_t *command, char ***words)
{
    g_autofree char *usage = g_strconcat("latchkey ", command->name, NULL);
    g_set_prgname(usage);
    g_auto(cli_parser_t) parser =
        cli_parser_new(command->operands, command->summary, command->details, command->options);
    if (!cli_parse_operands(command, &parser, words))
        return CLI_EXIT_USAGE;
    if (cli_globals.version)
        return print_version();

    const guint count = g_strv_length(*words + 1);
    if (count < command->least_operands || count > command->most_operands)
        return cli_misuse("usage: %s [OPTION...] %s", usage, command->operands);
    if (!cli_knows_server())
        return cli_misuse("say where Redis is: --url redis://HOST:PORT, LATCHKEY_URL or --config");
    return command->main(*words + 1);
}

static char *new_summary(void)
{
    GString *out = g_string_new("Run programs under distributed locks, and see and mend locks.\n\n"
                                "Commands:");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        g_string_append_printf(out, "\n  %-11s%s", commands[i]->name, commands[i]->summary);
    return g_string_free(out, FALSE);
}

static int dispatch(char ***words)
{
    g_autofree char *summary = new_summary();
    g_auto(cli_parser_t) parser = cli_parser_new(
        "COMMAND [ARGUMENT...]", summary, "See `latchkey COMMAND --help` and latchkey(1).", NULL);
    if (!cli_parse(&parser, true, words))
        return CLI_EXIT_USAGE;
    if (cli_globals.version)
        return print_version();
    if ((*words)[1] == NULL) {
        g_autofree char *help = g_option_context_get_help(parser.context, TRUE, NULL);
        (void)fputs(help, stderr);
        return CLI_EXIT_USAGE;
    }
    g_free(cli_take_word(*words));
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(**words, commands[i]->name) == 0)
            return run_command(commands[i], words);
    return cli_misuse("there is no command \"%s\"; see --help", **words);
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return CLI_EXIT_USAGE;
    g_set_prgname("latchkey");
    g_set_print_handler(print_as_it_is);
    g_auto(GStrv) words = g_strdupv(argv);
    int code = dispatch(&words);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_say("cannot write the output: %s", g_strerror(errno));
        code = CLI_EXIT_OUTPUT;
    }
    /* A signal that was put off for tidying up has its effect now. */
    if (cli_caught_signal() != 0) {
        cli_catch_signals(false);
        (void)raise(cli_caught_signal());
    }
    return code;
}
