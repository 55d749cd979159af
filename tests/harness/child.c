#include "harness/child.h"

#include "harness/socket.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct test_child {
    GPid pid;
    int channel; /* a socket, since a pipe would raise SIGPIPE */
    GString *unread;
    bool ended;
    int exit_code;
};

static void die_with_parent(gpointer parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != *(const pid_t *)parent)
        _exit(1);
}

test_child_t *test_child_start(const char *const *argv)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        test_die("socketpair: %s", g_strerror(errno));

    test_child_t *child = g_new0(test_child_t, 1);
    pid_t parent = getpid();
    GError *error = NULL;
    if (!g_spawn_async_with_fds(NULL, (char **)argv, NULL,
                                G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, die_with_parent,
                                &parent, &child->pid, ends[1], ends[1], -1, &error))
        test_die("%s", error->message);
    close(ends[1]);
    child->channel = ends[0];
    child->unread = g_string_new(NULL);
    return child;
}

void test_child_free(test_child_t *child)
{
    test_child_kill(child);
    close(child->channel);
    g_string_free(child->unread, TRUE);
    g_free(child);
}

int test_child_pid(const test_child_t *child)
{
    return child->pid;
}

bool test_child_send(test_child_t *child, const char *line)
{
    g_autofree char *whole = g_strconcat(line, "\n", NULL);
    return test_socket_send(child->channel, whole, strlen(whole));
}

char *test_child_receive(test_child_t *child, int64_t timeout_ms)
{
    int64_t deadline = test_now_ms() + timeout_ms;
    const char *end;
    while (!(end = memchr(child->unread->str, '\n', child->unread->len))) {
        struct pollfd input = {.fd = child->channel, .events = POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&input, 1, (int)MAX(0, deadline - test_now_ms()))) <= 0 ||
            !test_socket_receive(child->channel, child->unread))
            return NULL;
    }
    gssize length = end - child->unread->str;
    char *line = g_strndup(child->unread->str, (gsize)length);
    g_string_erase(child->unread, 0, length + 1);
    return line;
}

static void await_change(test_child_t *child, int flags)
{
    int status;
    if (child->ended || TEMP_FAILURE_RETRY(waitpid(child->pid, &status, flags)) <= 0 ||
        WIFSTOPPED(status))
        return;
    child->ended = true;
    child->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* The pid of a child that has ended may be another process's by now. */
static void send_signal(const test_child_t *child, int number)
{
    if (!child->ended)
        kill(child->pid, number);
}

bool test_child_running(test_child_t *child)
{
    await_change(child, WNOHANG);
    return !child->ended;
}

int test_child_wait(test_child_t *child)
{
    shutdown(child->channel, SHUT_WR);
    while (test_socket_receive(child->channel, child->unread))
        continue;
    await_change(child, 0);
    return child->exit_code;
}

void test_child_kill(test_child_t *child)
{
    send_signal(child, SIGKILL);
    await_change(child, 0);
}

void test_child_freeze(test_child_t *child)
{
    send_signal(child, SIGSTOP);
    await_change(child, WUNTRACED);
}

void test_child_thaw(test_child_t *child)
{
    send_signal(child, SIGCONT);
}
