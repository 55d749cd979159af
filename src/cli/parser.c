#include "cli/parser.h"

#include "cli/output/report.h"

#include <inttypes.h>
#include <string.h>

static const GOptionEntry global_options[] = {
    CLI_VALUE("url", 0, &cli_globals.url, "URL", "Where Redis is (default: $LATCHKEY_URL)"),
    CLI_VALUE("config", 0, &cli_globals.config, "FILE", "Read settings from this file"),
    CLI_FLAG("json", 0, &cli_globals.json, "Print JSON"),
    CLI_FLAG("version", 'V', &cli_globals.version, "Print the version"),
    {0},
};

void cli_parser_clear(cli_parser_t *parser)
{
    g_option_context_free(parser->context);
    g_ptr_array_unref(parser->variables);
}

static void add_options(const cli_parser_t *parser, const GOptionEntry *options)
{
    g_option_context_add_main_entries(parser->context, options, NULL);
    for (; options->long_name != NULL; options++)
        if (options->arg == G_OPTION_ARG_FILENAME && (options->flags & G_OPTION_FLAG_HIDDEN) == 0)
            g_ptr_array_add(parser->variables, options->arg_data);
}

cli_parser_t cli_parser_new(const char *operands, const char *summary, const char *details,
                            const GOptionEntry *options)
{
    const cli_parser_t parser = {g_option_context_new(operands), g_ptr_array_new()};
    g_option_context_set_summary(parser.context, summary);
    g_option_context_set_description(parser.context, details);
    if (options != NULL)
        add_options(&parser, options);
    add_options(&parser, global_options);
    return parser;
}

/* glib does not free a value from an earlier pass when it replaces it. */
static bool parse_pass(const cli_parser_t *parser, char ***words, GError **error)
{
    char ***variables = (char ***)parser->variables->pdata;
    char **before = g_new(char *, parser->variables->len);
    for (guint i = 0; i < parser->variables->len; i++)
        before[i] = g_steal_pointer(variables[i]);
    const bool parsed = g_option_context_parse_strv(parser->context, words, error);
    for (guint i = 0; i < parser->variables->len; i++)
        if (*variables[i] == NULL)
            *variables[i] = before[i];
        else
            g_free(before[i]);
    g_free(before);
    return parsed;
}

bool cli_parse(const cli_parser_t *parser, bool in_order, char ***words)
{
    guint count = 1;
    while ((*words)[count] != NULL && strcmp((*words)[count], "--") != 0)
        count++;
    /* glib drops some "--" and keeps others, so it gets only the words before the first. */
    g_auto(GStrv) tail = g_strdupv(*words + count);
    for (char **word = *words + count; *word != NULL; word++)
        g_clear_pointer(word, g_free);

    g_autoptr(GError) error = NULL;
    g_option_context_set_strict_posix(parser->context, in_order);
    if (!parse_pass(parser, words, &error)) {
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

char *cli_take_word(char **words)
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
        g_free(cli_take_word(words));
    return found;
}

bool cli_parse_operands(const cli_command_t *command, const cli_parser_t *parser, char ***words)
{
    if (!cli_parse(parser, command->runs_program, words))
        return false;
    if (!command->runs_program) {
        for (char **word = *words + 1; *word != NULL && !skip_separator(word);)
            word++;
        return true;
    }
    /* Options may follow the lock's name too, so they are parsed again from that word on. */
    const bool separated = skip_separator(*words + 1);
    if ((*words)[1] == NULL)
        return true;
    g_free(cli_take_word(*words));
    if (!separated && !cli_parse(parser, true, words))
        return false;
    skip_separator(*words + 1);
    const guint count = g_strv_length(*words);
    *words = g_renew(char *, *words, count + 2);
    memmove(*words + 1, *words, (count + 1) * sizeof **words);
    (*words)[0] = g_strdup(command->name);
    return true;
}

bool cli_read_count(const char *option, const char *value, uint64_t least, uint64_t most,
                    uint64_t *out)
{
    guint64 number = 0;
    if (value == NULL)
        return true;
    if (!g_ascii_string_to_unsigned(value, 10, least, most, &number, NULL)) {
        cli_misuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option,
                   least, most, value);
        return false;
    }
    *out = number;
    return true;
}

bool cli_read_seconds(const char *option, const char *value, int64_t least_ms, int64_t *out_ms)
{
    if (value == NULL)
        return true;
    char *end = NULL;
    const double ms = g_ascii_strtod(value, &end) * 1000;
    if (end == value || *end != '\0' || !(ms >= (double)least_ms && ms <= LK_LEASE_MAX_MS)) {
        cli_misuse("%s takes a number of seconds from %g to %" PRId64 ", not \"%s\"", option,
                   (double)least_ms / 1000, (int64_t)LK_LEASE_MAX_MS / 1000, value);
        return false;
    }
    *out_ms = (int64_t)(ms + 0.5);
    return true;
}
