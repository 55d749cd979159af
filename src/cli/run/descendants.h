/* The processes below this one, wherever they have moved. With PR_SET_CHILD_SUBREAPER set, that
 * includes those whose parents have died. */
#ifndef CLI_DESCENDANTS_H
#define CLI_DESCENDANTS_H

#include <stdbool.h>
#include <sys/types.h>

typedef enum cli_side {
    CLI_INSIDE,
    CLI_OUTSIDE
} cli_side_t;

/* Signals those that are inside, or outside, a process group. False if none could be. */
bool cli_signal_descendants(int number, cli_side_t side, pid_t group);

/* Kills and reaps them all, but for any that this user may not signal. */
void cli_kill_descendants(void);

#endif
