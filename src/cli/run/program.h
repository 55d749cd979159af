/* Running a program for no longer than a hold is good, and the signals that come meanwhile. */
#ifndef CLI_RUN_PROGRAM_H
#define CLI_RUN_PROGRAM_H

#include "cli/command.h"

/* An lk_lost_cb that wakes cli_run_program(). */
void cli_on_lost(const lk_hold_t *hold, void *user_data);

typedef struct cli_outcome {
    int code;
    bool started;
    bool ended; /* early, for the lock's sake */
} cli_outcome_t;

/* `name` is for messages. `grace_ms` is the time between TERM and KILL. */
cli_outcome_t cli_run_program(char **argv, const lk_hold_t *hold, const char *name,
                              int64_t grace_ms);

#endif
