/* Running a program only while a hold is good, and the signals that come meanwhile. */
#ifndef CLI_RUN_PROGRAM_H
#define CLI_RUN_PROGRAM_H

#include "cli/command.h"
#include "cli/run/schedule.h"

/* Makes the hold that is taken with these options wake cli_run_program() when its state changes. */
void cli_follow_hold(lk_client_t *client, lk_options_t *options);

typedef struct cli_outcome {
    int code;
    bool started;
    bool ended; /* early, for the lock's sake */
} cli_outcome_t;

/* `name` is for messages. */
cli_outcome_t cli_run_program(char **argv, const lk_hold_t *hold, const char *name,
                              cli_policy_t policy);

#endif
