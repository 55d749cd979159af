/* Taking options out of a command line, whose first word is the name of what is run. A parse that
 * fails has said why. */
#ifndef CLI_PARSER_H
#define CLI_PARSER_H

#include "cli/command.h"

typedef struct cli_parser {
    GOptionContext *context;
    GPtrArray *variables; /* each a char ** that an option sets */
} cli_parser_t;

/* For the global options and `options`, which may be NULL. The texts are for --help. */
cli_parser_t cli_parser_new(const char *operands, const char *summary, const char *details,
                            const GOptionEntry *options);
void cli_parser_clear(cli_parser_t *parser);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(cli_parser_t, cli_parser_clear)

/* Options end at "--", which stays, and with `in_order` at the first operand. */
bool cli_parse(const cli_parser_t *parser, bool in_order, char ***words);

/* Leaves just the command's operands after the first word. */
bool cli_parse_operands(const cli_command_t *command, const cli_parser_t *parser, char ***words);

/* Takes out the first word, for g_free(). */
char *cli_take_word(char **words);

/* An option whose value is kept as bytes, whatever the locale. */
#define CLI_VALUE(name, letter, variable, placeholder, help)                                       \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_FILENAME, variable, help, placeholder                        \
    }
#define CLI_FLAG(name, letter, variable, help)                                                     \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_NONE, variable, help, NULL                                   \
    }

/* These read an option's value. If it was not given they leave `*out` alone. */
bool cli_read_count(const char *option, const char *value, uint64_t least, uint64_t most,
                    uint64_t *out);
bool cli_read_seconds(const char *option, const char *value, int64_t least_ms, int64_t *out_ms);

#endif
