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

#endif
