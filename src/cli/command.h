/* What every subcommand shares: its entry point, its options and its client. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <latchkey/latchkey.h>

#include <glib.h>

typedef struct cli_command {
    const char *name;
    const char *operands; /* as the usage line shows them */
    const char *summary;
    const char *details;         /* for its --help; may be NULL */
    const GOptionEntry *options; /* may be NULL */
    unsigned least_operands;
    unsigned most_operands;
    bool runs_program; /* options end at its second operand */

    /* Returns the exit code. `operands` ends with NULL. */
    int (*main)(char **operands);
} cli_command_t;

extern const cli_command_t cli_run, cli_list, cli_show, cli_top, cli_deadlocks, cli_unlock,
    cli_sweep, cli_install, cli_doctor, cli_bench;

/* The options that every subcommand takes. */
typedef struct cli_globals {
    char *url;
    char *config;
    gboolean json;
    gboolean version;
} cli_globals_t;

extern cli_globals_t cli_globals;

/* Connects as the options say. Returns 0, or an exit code once it has said why not. */
int cli_connect(lk_client_t **out);

/* The same, but leaves the server alone and gives a status. */
lk_status_t cli_connect_lazily(lk_client_t **out);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(lk_client_t, lk_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lk_lock_t, lk_lock_free)

/* An option whose value is kept as bytes, whatever the locale. */
#define CLI_VALUE(name, letter, variable, placeholder, help)                                       \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_FILENAME, variable, help, placeholder                        \
    }
#define CLI_FLAG(name, letter, variable, help)                                                     \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_NONE, variable, help, NULL                                   \
    }

/* Read an option's value, and leave `*out` alone if that is NULL. False once they have complained.
 */
bool cli_read_count(const char *option, const char *value, uint64_t least, uint64_t most,
                    uint64_t *out);
bool cli_read_seconds(const char *option, const char *value, int64_t least_ms, int64_t *out_ms);

/* Milliseconds on the clock that leases are judged by. */
int64_t cli_now_ms(void);

#endif
