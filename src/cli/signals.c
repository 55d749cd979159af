#include "cli/signals.h"

#include <glib.h>
#include <stdatomic.h>

static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
static _Atomic(lk_cancel_t *) cancellation;
static atomic_int caught;

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void cli_add_ending_signals(sigset_t *set)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++)
        if (!is_ignored(ending[i]))
            sigaddset(set, ending[i]);
}

void cli_note_signal(int number)
{
    caught = number;
    if (cancellation != NULL)
        lk_cancel(cancellation);
}

void cli_catch_signals(bool catching)
{
    const struct sigaction action = {.sa_handler = catching ? cli_note_signal : SIG_DFL,
                                     .sa_flags = SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++)
        if (!is_ignored(ending[i]))
            sigaction(ending[i], &action, NULL);
}

lk_cancel_t *cli_cancellation(void)
{
    if (cancellation == NULL)
        cancellation = lk_cancel_new();
    return cancellation;
}

int cli_caught_signal(void)
{
    return caught;
}
