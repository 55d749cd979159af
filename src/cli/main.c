/* Finds the subcommand, parses its options and runs it. */
#include "cli/command.h"
#include "cli/report.h"
#include "cli/signals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const cli_command_t *const commands[] = {
    &cli_run,    &cli_list,  &cli_show,    &cli_top,    &cli_deadlocks,
    &cli_unlock, &cli_sweep, &cli_install, &cli_doctor, &cli_bench,
};

static gboolean wants_version;

static const GOptionEntry global_options[] = {
    CLI_VALUE("url", 0, &cli_globals.url, "URL", "Where Redis is (default: $LATCHKEY_URL)"),
    CLI_VALUE("config", 0, &cli_globals.config, "FILE", "Read settings from this file"),
    CLI_FLAG("json", 0, &cli_globals.json, "Print JSON"),
    CLI_FLAG("version", 'V', &wants_version, "Print the version"),
    {0},
};

/* glib would turn what is not ASCII into question marks, since no locale is set. */
static void print_as_it_is(const char *text)
{
    (void)fputs(text, stdout);
}

/* Takes the options out of `*words`, whose first is the program's name. Options end at "--", and
 * with `in_order` at the first operand. */
static bool parse(GOptionContext *context, bool in_order, char ***words)
{
    guint count = 1;
    while ((*words)[count] != NULL && strcmp((*words)[count], "--") != 0)
        count++;
    /* glib drops some "--" and keeps others, so it is shown none. */
    g_auto(GStrv) tail = g_strdupv(*words + count);
    for (char **word = *words + count; *word != NULL; word++)
        g_clear_pointer(word, g_free);

    g_autoptr(GError) error = NULL;
    g_option_context_set_strict_posix(context, in_order);
    if (!g_option_context_parse_strv(context, words, &error)) {
        /* What follows a misspelt option may be a password. */
        cli_misuse("%.*s; see --help", (int)strcspn(error->message, "="), error->message);
        return false;
    }
    count = g_strv_length(*words);
    *words = g_renew(char *, *words, count + g_strv_length(tail) + 1);
    for (char **word = tail; *word != NULL; word++)
        (*words)[count++] = g_strdup(*word);
    (*words)[count] = NULL;
    return true;
}

static char *take_word(char **words)
{
    char *word = *words;
    if (word != NULL)
        memmove(words, words + 1, g_strv_length(words) * sizeof *words);
    return word;
}

static bool skip_separator(char **words)
{
    const bool found = g_strcmp0(*words, "--") == 0;
    if (found)
        g_free(take_word(words));
    return found;
}

/* Leaves the operands after the first word. */
static bool parse_operands(const cli_command_t *command, GOptionContext *context, char ***words)
{
    if (!parse(context, command->runs_program, words))
        return false;
    if (!command->runs_program) {
        for (char **word = *words + 1; *word != NULL && !skip_separator(word);)
            word++;
        return true;
    }
    /* Options may stand on both sides of the lock's name, which for this takes the first place. */
    const bool separated = skip_separator(*words + 1);
    if ((*words)[1] == NULL)
        return true;
    g_free(take_word(*words));
    if (!separated && !parse(context, true, words))
        return false;
    skip_separator(*words + 1);
    const guint count = g_strv_length(*words);
    *words = g_renew(char *, *words, count + 2);
    memmove(*words + 1, *words, (count + 1) * sizeof **words);
    (*words)[0] = g_strdup(command->name);
    return true;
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
    g_autoptr(GOptionContext) context = g_option_context_new(command->operands);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, command->details);
    if (command->options != NULL)
        g_option_context_add_main_entries(context, command->options, NULL);
    g_option_context_add_main_entries(context, global_options, NULL);
    if (!parse_operands(command, context, words))
        return CLI_EXIT_USAGE;
    if (wants_version)
        return print_version();

    const guint count = g_strv_length(*words + 1);
    if (count < command->least_operands || count > command->most_operands)
        return cli_misuse("usage: %s [OPTION...] %s", usage, command->operands);
    const char *from_environment = g_getenv("LATCHKEY_URL");
    if (cli_globals.url == NULL && cli_globals.config == NULL &&
        (from_environment == NULL || *from_environment == '\0'))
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
    g_autoptr(GOptionContext) context = g_option_context_new("COMMAND [ARGUMENT...]");
    g_autofree char *summary = new_summary();
    g_option_context_set_summary(context, summary);
    g_option_context_set_description(context, "See `latchkey COMMAND --help` and latchkey(1).");
    g_option_context_add_main_entries(context, global_options, NULL);
    if (!parse(context, true, words))
        return CLI_EXIT_USAGE;
    if (wants_version)
        return print_version();
    if ((*words)[1] == NULL) {
        g_autofree char *help = g_option_context_get_help(context, TRUE, NULL);
        (void)fputs(help, stderr);
        return CLI_EXIT_USAGE;
    }
    g_free(take_word(*words));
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
