#include "cli/run/program.h"

#include "cli/output/report.h"
#include "cli/run/warden.h"
#include "cli/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_TICK_MS = 100, /* nothing announces doubt, so it is looked for */
    CATCHING_UP_MS = 1000, /* after a stop, for the client to reach Redis again */
    MARGIN_PER_LEASE = 6   /* renewal has been failing for half a lease when TERM is sent */
};

#define WAKE_SIGNAL SIGURG

void cli_on_lost(const lk_hold_t *hold, void *user_data)
{
    (void)hold;
    (void)user_data;
    kill(getpid(), WAKE_SIGNAL);
}

typedef struct job {
    const lk_hold_t *hold;
    const char *name;
    int64_t grace_ms;
    cli_program_t program;
    cli_warden_t warden;
    cli_order_t order;
    int64_t valid_until;
    int64_t lease_ms;
    int64_t patient_until;
    bool ending;
    bool interrupted; /* by Ctrl-C */
} job_t;

/* Sets the times so that, unless the hold is renewed, the program is dead before it runs out. */
static void judge_hold(job_t *job)
{
    if (job->ending)
        return;
    const int64_t now = cli_now_ms();
    const int64_t remaining_ms = lk_hold_remaining_ms(job->hold);
    const lk_status_t status = lk_hold_check(job->hold);
    if (now + remaining_ms > job->valid_until + 2) /* more than rounding: a renewal */
        job->lease_ms = remaining_ms;
    job->valid_until = MAX(job->valid_until, now + remaining_ms);
    job->order.kill_at = job->valid_until;
    job->order.term_at = job->valid_until - MIN(job->grace_ms, job->lease_ms / MARGIN_PER_LEASE);

    const bool doubted = status == LK_UNAVAILABLE && now >= job->patient_until;
    if (status != LK_LOST && !doubted && now < job->order.term_at)
        return;
    job->ending = true;
    job->order.term_at = now;
    job->order.kill_at = MIN(job->valid_until, now + job->grace_ms);
}

static void take_signals(job_t *job, int signals)
{
    struct signalfd_siginfo info;
    while (read(signals, &info, sizeof info) == sizeof info) {
        const int number = (int)info.ssi_signo;
        const bool from_keyboard =
            info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        cli_order_t order = job->order;
        order.forward = number;
        if (number == SIGCONT)
            job->patient_until = cli_now_ms() + CATCHING_UP_MS;
        else if (from_keyboard && !job->program.own_group) /* the program got it too */
            job->interrupted |= number == SIGINT;
        else if (number != WAKE_SIGNAL)
            cli_warden_tell(&job->warden, order);
    }
}

static void supervise(job_t *job, int signals)
{
    struct pollfd inputs[] = {{job->warden.channel, POLLIN, 0}, {signals, POLLIN, 0}};
    while (inputs[0].revents == 0) {
        poll(inputs, G_N_ELEMENTS(inputs), (int)CLAMP(job->lease_ms / 12, 1, LONGEST_TICK_MS));
        take_signals(job, signals);
        judge_hold(job);
        cli_warden_tell(&job->warden, job->order);
    }
}

static cli_outcome_t conclude(const job_t *job, cli_verdict_t verdict)
{
    const char *program = job->program.argv[0];
    if (verdict.start_error != 0) {
        cli_say("cannot run %s: %s", program, g_strerror(verdict.start_error));
        return (cli_outcome_t){.code = CLI_EXIT_CANNOT_RUN};
    }
    if (verdict.ended) {
        cli_say("%s %s, so %s was ended",
                lk_hold_check(job->hold) == LK_LOST ? "lost the lock"
                                                    : "Redis is out of reach and has not confirmed",
                job->name, program);
        return (cli_outcome_t){CLI_EXIT_LOST, true, true};
    }
    const int status = verdict.wait_status;
    /* A shell abandons its script on Ctrl-C only if what it waits for dies of it. */
    if (job->interrupted && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
        cli_note_signal(SIGINT);
    return (cli_outcome_t){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), true,
                           false};
}

static bool has_terminal(void)
{
    const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return terminal >= 0 && close(terminal) == 0;
}

static cli_outcome_t start_and_supervise(job_t *job, int signals)
{
    judge_hold(job);
    if (cli_caught_signal() != 0)
        return (cli_outcome_t){.code = 128 + cli_caught_signal()};
    if (job->ending) {
        cli_say("lost the lock %s before %s could start", job->name, job->program.argv[0]);
        return (cli_outcome_t){.code = CLI_EXIT_LOST, .ended = true};
    }
    if (signals < 0 || !cli_warden_start(&job->warden, &job->program, job->order)) {
        cli_say("cannot start a process: %s", g_strerror(errno));
        return (cli_outcome_t){.code = CLI_EXIT_SYSTEM};
    }
    supervise(job, signals);
    return conclude(job, cli_warden_finish(&job->warden));
}

cli_outcome_t cli_run_program(char **argv, const lk_hold_t *hold, const char *name,
                              int64_t grace_ms)
{
    g_autofree char *token = g_strdup_printf("%" PRIu64, lk_hold_token(hold));
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LATCHKEY_TOKEN", token, TRUE);
    job_t job = {
        .hold = hold,
        .name = name,
        .grace_ms = grace_ms,
        .program = {.argv = argv, .environment = environment, .own_group = !has_terminal()},
    };
    sigset_t taken;
    sigemptyset(&taken);
    sigaddset(&taken, SIGCONT);
    sigaddset(&taken, WAKE_SIGNAL);
    cli_add_ending_signals(&taken);
    pthread_sigmask(SIG_BLOCK, &taken, &job.program.mask);
    cli_catch_signals(false); /* so that the program does not start out with our handler */

    const int signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    const cli_outcome_t outcome = start_and_supervise(&job, signals);
    if (signals >= 0)
        close(signals);
    cli_catch_signals(true);
    pthread_sigmask(SIG_SETMASK, &job.program.mask, NULL);
    return outcome;
}
