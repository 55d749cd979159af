#include "cli/run/warden.h"

#include "cli/command.h"
#include "cli/run/descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* poll() does not count the time that the machine is suspended. */
#define LONGEST_SLEEP_MS 1000

typedef struct watch {
    const cli_program_t *program;
    int channel;
    int deaths;  /* a signalfd */
    pid_t child; /* 0 once reaped */
    pid_t group;
    cli_order_t order;
    cli_verdict_t verdict;
} watch_t;

static _Noreturn void become_program(const watch_t *watch, pid_t warden, int errors)
{
    const cli_program_t *program = watch->program;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == warden && (!program->own_group || setpgid(0, 0) == 0)) {
        sigprocmask(SIG_SETMASK, &program->mask, NULL);
        execvpe(program->argv[0], program->argv, program->environment);
    }
    const int error = errno;
    _exit(write(errors, &error, sizeof error) > 0 ? 1 : 2);
}

/* Returns an errno, or 0 once the program runs. */
static int start_program(watch_t *watch)
{
    const pid_t warden = getpid();
    int errors[2];
    if (pipe2(errors, O_CLOEXEC) != 0 || (watch->child = fork()) < 0)
        return errno;
    if (watch->child == 0)
        become_program(watch, warden, errors[1]);
    watch->group = watch->program->own_group ? watch->child : getpgrp();
    setpgid(0, 0); /* so that what kills the command's group spares the warden */
    close(errors[1]);
    int error = 0;
    if (read(errors[0], &error, sizeof error) > 0)
        waitpid(watch->child, NULL, 0);
    close(errors[0]);
    return error;
}

static void signal_group(const watch_t *watch, int number)
{
    /* Once the child is reaped, its number may come to name somebody else's group. */
    if (watch->program->own_group && watch->child != 0)
        kill(-watch->group, number);
    else
        cli_signal_descendants(number, CLI_INSIDE, watch->group);
}

static void signal_all(const watch_t *watch, int number)
{
    signal_group(watch, number);
    cli_signal_descendants(number, CLI_OUTSIDE, watch->group);
}

/* A signal that asks a job to end goes to all of it, as a terminal would send it. */
static void forward(const watch_t *watch, int number)
{
    if (watch->child == 0)
        return;
    const bool for_job = number != SIGUSR1 && number != SIGUSR2;
    if (!for_job || getpgid(watch->child) != watch->group)
        kill(watch->child, number);
    if (for_job)
        signal_group(watch, number);
}

/* False if the command is gone. */
static bool take_orders(watch_t *watch)
{
    cli_order_t order;
    ssize_t got = 0;
    while ((got = recv(watch->channel, &order, sizeof order, MSG_DONTWAIT)) > 0) {
        if (order.forward != 0)
            forward(watch, (int)order.forward);
        if (watch->verdict.ended)
            order.kill_at = MIN(order.kill_at, watch->order.kill_at);
        watch->order = order;
    }
    return got < 0 && errno == EAGAIN;
}

/* False if no process is left. */
static bool reap(watch_t *watch)
{
    struct signalfd_siginfo unused;
    while (read(watch->deaths, &unused, sizeof unused) > 0)
        continue;
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == watch->child) {
            watch->verdict.wait_status = status;
            watch->child = 0;
        }
    }
    return pid == 0;
}

/* What a program leaves running when it ends in good time, such as a daemon, is left alone. */
static void keep_watch(watch_t *watch)
{
    while (reap(watch) && (watch->child != 0 || watch->verdict.ended)) {
        const bool commanded = take_orders(watch);
        const int64_t now = cli_now_ms();
        if (!commanded || now >= watch->order.kill_at) {
            watch->verdict.ended = true;
            signal_group(watch, SIGKILL);
            cli_kill_descendants();
            return;
        }
        if (!watch->verdict.ended && now >= watch->order.term_at) {
            watch->verdict.ended = true;
            signal_all(watch, SIGTERM);
            signal_all(watch, SIGCONT);
        }
        const int64_t due = watch->verdict.ended ? watch->order.kill_at : watch->order.term_at;
        struct pollfd inputs[] = {{watch->channel, POLLIN, 0}, {watch->deaths, POLLIN, 0}};
        poll(inputs, G_N_ELEMENTS(inputs), (int)CLAMP(due - cli_now_ms(), 0, LONGEST_SLEEP_MS));
    }
}

/* Under a name of its own, so that killing the command by name spares it. */
static _Noreturn void become_warden(watch_t *watch)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_NAME, "lk-warden");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    watch->deaths = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    watch->verdict.start_error = watch->deaths < 0 ? errno : start_program(watch);
    if (watch->verdict.start_error == 0)
        keep_watch(watch);
    send(watch->channel, &watch->verdict, sizeof watch->verdict, MSG_NOSIGNAL);
    _exit(0);
}

bool cli_warden_start(cli_warden_t *warden, const cli_program_t *program, cli_order_t first)
{
    int ends[2];
    (void)signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        (warden->pid = fork()) < 0)
        return false;
    if (warden->pid == 0) {
        close(ends[0]);
        become_warden(&(watch_t){.program = program, .channel = ends[1], .order = first});
    }
    close(ends[1]);
    warden->channel = ends[0];
    return true;
}

void cli_warden_tell(const cli_warden_t *warden, cli_order_t order)
{
    send(warden->channel, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

cli_verdict_t cli_warden_finish(const cli_warden_t *warden)
{
    cli_verdict_t verdict = {0};
    ssize_t got = 0;
    /* If it left an order unread, the error for that comes before the verdict. */
    do
        got = recv(warden->channel, &verdict, sizeof verdict, 0);
    while (got < 0 && (errno == ECONNRESET || errno == EINTR));
    close(warden->channel);
    waitpid(warden->pid, got > 0 ? NULL : &verdict.wait_status, 0);
    if (got <= 0)
        cli_kill_descendants();
    return verdict;
}
