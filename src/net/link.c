#include "net/link.h"

#include "base/backoff.h"
#include "net/dialer.h"
#include "net/handshake.h"
#include "net/reader.h"
#include "net/tls.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define FIRST_PAUSE (10 * LK_MILLISECOND) /* jitter takes off up to a half */
#define LONGEST_PAUSE (200 * LK_MILLISECOND)
#define INPUT_SIZE 16384

typedef enum link_state {
    LINK_DOWN,
    LINK_PAUSING,
    LINK_DIALLING,
    LINK_SECURING, /* from here on there is a socket */
    LINK_HANDSHAKING,
    LINK_UP
} link_state_t;

struct lk_link {
    lk_loop_t *loop;
    const lk_link_events_t *events;
    void *owner;
    lk_link_options_t options;
    link_state_t state;

    lk_fd_watch_t watch;
    lk_socket_t socket;
    lk_tls_session_t *session;
    lk_handshake_t handshake;
    lk_writer_t writer;
    lk_reader_t reader;
    bool heard;  /* this connection has brought a whole reply */
    bool worked; /* it has brought a reply, after the handshake, that is not an error */

    lk_list_t queued;  /* commands that wait for `flush` */
    lk_list_t pending; /* commands that wait for their replies */
    lk_task_t flush;

    /* When the attempt or the next reply is overdue, or LK_NEVER. Traffic only moves it later, so
     * the timer is left alone and catches up when it fires. */
    lk_time_t due;
    lk_timer_t timer;

    lk_list_t failed; /* commands that wait for `report` */
    lk_task_t report;
    bool owes_down;
    unsigned failures;
    lk_time_t next_attempt;
    lk_error_t why;

    lk_address_t address;
    lk_dialer_t dialer;
    char input[INPUT_SIZE];
};

static lk_time_t timeout_from_now(const lk_link_t *link)
{
    return lk_after_ms(lk_now(), link->options.timeout_ms);
}

static void disconnect(lk_link_t *link)
{
    lk_dialer_cancel(&link->dialer);
    lk_timer_stop(link->loop, &link->timer);
    lk_list_remove(&link->flush.hook);
    if (link->state >= LINK_SECURING) {
        lk_tls_session_free(link->session);
        link->session = NULL;
        lk_loop_watch(link->loop, &link->watch, 0);
        close(link->socket.fd);
    }
    lk_writer_reset(&link->writer);
    lk_reader_reset(&link->reader);
    link->state = LINK_DOWN;
}

void lk_link_drop(lk_link_t *link, const lk_error_t *why)
{
    if (link->state == LINK_DOWN)
        return;
    if (link->worked) {
        link->failures = 0;
    } else if (link->state != LINK_PAUSING) {
        const lk_time_t now = lk_now();
        link->next_attempt =
            now + lk_backoff(FIRST_PAUSE, LONGEST_PAUSE, link->failures++, (uint64_t)now);
    }
    link->worked = false;
    link->why = *why;
    link->owes_down = true;
    disconnect(link);
    lk_list_splice(&link->failed, &link->pending);
    lk_list_splice(&link->failed, &link->queued);
    lk_loop_defer(link->loop, &link->report);
}

static void report_failure(lk_task_t *task)
{
    lk_link_t *link = LK_CONTAINER(task, lk_link_t, report);
    const lk_error_t why = link->why;
    const bool owes_down = link->owes_down;
    link->owes_down = false;
    lk_list_t failed;
    lk_list_init(&failed);
    lk_list_splice(&failed, &link->failed);
    for (lk_list_t *hook = lk_list_pop(&failed); hook; hook = lk_list_pop(&failed)) {
        lk_command_t *command = LK_CONTAINER(hook, lk_command_t, hook);
        command->done(command, NULL, &why);
    }
    if (owes_down && link->events->down)
        link->events->down(link->owner, &why);
}

/* A port that is not Redis, or differs about TLS, only hangs up, stays silent or sends garbage. */
static const char *hint_at_mix_up(const lk_link_t *link)
{
    if (link->state == LINK_SECURING && link->options.tls)
        return " (if the port does not use TLS, write redis:// for rediss://)";
    if (link->state < LINK_HANDSHAKING || link->heard)
        return "";
    if (link->options.tls || link->address.port == 0)
        return " (is it a Redis server?)";
    return " (is it a Redis server? if the port uses TLS, write rediss:// for redis://)";
}

static void describe(const lk_link_t *link, const lk_error_t *cause, lk_error_t *why)
{
    char address[LK_ADDRESS_TEXT_SIZE];
    lk_error_set(why, cause->status, "%s: %s%s", lk_address_text(&link->address, address),
                 cause->message, cause->status == LK_UNAVAILABLE ? hint_at_mix_up(link) : "");
}

static void describe_timeout(const lk_link_t *link, lk_error_t *why)
{
    lk_error_t cause;
    if (link->state == LINK_DIALLING)
        lk_dialer_describe_timeout(&link->dialer, &cause);
    else
        lk_error_set(&cause, LK_UNAVAILABLE, "no %s within %" PRId64 " ms (timeout_ms)",
                     link->state == LINK_SECURING ? "TLS handshake" : "reply",
                     link->options.timeout_ms);
    describe(link, &cause, why);
}

bool lk_link_describe_attempt(const lk_link_t *link, lk_error_t *why)
{
    const bool under_way = link->state >= LINK_DIALLING && link->state < LINK_UP;
    if (under_way)
        describe_timeout(link, why);
    return under_way;
}

static void fail(lk_link_t *link, const lk_error_t *cause)
{
    lk_error_t why;
    describe(link, cause, &why);
    lk_link_drop(link, &why);
}

static bool watch_socket(lk_link_t *link, bool for_writing)
{
    const uint32_t events = for_writing ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (link->watch.events == events || lk_loop_watch(link->loop, &link->watch, events))
        return true;
    lk_error_t error;
    lk_error_set(&error, LK_UNAVAILABLE, "cannot watch the socket: %s", strerror(errno));
    fail(link, &error);
    return false;
}

static ssize_t read_bytes(lk_link_t *link, lk_error_t *error)
{
    if (link->session)
        return lk_tls_read(link->session, link->input, sizeof link->input, error);
    const ssize_t count = lk_socket_read(&link->socket, link->input, sizeof link->input);
    if (count < 0)
        lk_socket_describe_failure(&link->socket, error);
    return count;
}

static ssize_t write_bytes(lk_link_t *link, lk_error_t *error)
{
    const char *data = link->writer.data + link->writer.start;
    const size_t size = link->writer.end - link->writer.start;
    if (link->session)
        return lk_tls_write(link->session, data, size, error);
    const ssize_t count = lk_socket_write(&link->socket, data, size);
    if (count < 0)
        lk_socket_describe_failure(&link->socket, error);
    return count;
}

static void come_up(lk_link_t *link)
{
    link->state = LINK_UP;
    link->due = LK_NEVER;
    lk_timer_stop(link->loop, &link->timer);
    if (link->events->up)
        link->events->up(link->owner);
}

static bool is_listening(const lk_link_t *link)
{
    return link->state == LINK_HANDSHAKING || link->events->push ||
           !lk_list_is_empty(&link->pending);
}

static void deliver(lk_link_t *link, const redisReply *reply)
{
    link->heard = true;
    if (link->state == LINK_HANDSHAKING) {
        lk_error_t error;
        if (lk_handshake_take(&link->handshake, &link->options, reply, &error) != LK_OK)
            fail(link, &error);
        else if (lk_handshake_is_over(&link->handshake))
            come_up(link);
        return;
    }
    link->worked = link->worked || reply->type != REDIS_REPLY_ERROR;
    lk_list_t *hook = lk_list_pop(&link->pending);
    link->due = LK_NEVER;
    if (hook) {
        lk_command_t *command = LK_CONTAINER(hook, lk_command_t, hook);
        command->done(command, reply, NULL);
    } else if (reply->type == REDIS_REPLY_ARRAY || reply->type == REDIS_REPLY_ERROR) {
        link->events->push(link->owner, reply);
    }
}

static void take_replies(lk_link_t *link, const char *data, const char *end)
{
    while (data < end && link->state >= LINK_HANDSHAKING) {
        lk_error_t error;
        redisReply *reply = NULL;
        if (lk_reader_take(&link->reader, &data, end, &reply, &error) != LK_OK) {
            fail(link, &error);
        } else if (!is_listening(link)) {
            /* Even a partial reply fails the link, or it would be taken for the next command's. */
            link->heard = link->heard || reply;
            lk_handshake_describe_unasked(reply, &error);
            fail(link, &error);
        } else if (reply) {
            deliver(link, reply);
        }
        lk_reader_free_reply(reply);
    }
}

static void expect_reply(lk_link_t *link)
{
    if (link->state != LINK_UP || link->due != LK_NEVER)
        return;
    link->due = timeout_from_now(link);
    if (!lk_timer_is_running(&link->timer))
        lk_timer_start(link->loop, &link->timer, link->due);
}

static void receive(lk_link_t *link)
{
    lk_socket_wake(&link->socket);
    while (link->state >= LINK_HANDSHAKING) {
        lk_error_t error;
        const ssize_t count = read_bytes(link, &error);
        if (count < 0)
            fail(link, &error);
        if (count <= 0)
            break;
        take_replies(link, link->input, link->input + count);
    }
    if (!lk_list_is_empty(&link->pending))
        expect_reply(link);
}

static void transmit(lk_link_t *link)
{
    lk_list_splice(&link->pending, &link->queued);
    lk_error_t error;
    ssize_t count = 1;
    while (count > 0 && link->writer.start < link->writer.end) {
        count = write_bytes(link, &error);
        if (count > 0)
            lk_writer_advance(&link->writer, (size_t)count);
    }
    if (count >= 0) {
        watch_socket(link, count == 0);
        return;
    }
    /* What the server sent before it closed, such as a TLS alert, says more than EPIPE does. */
    receive(link);
    if (link->state >= LINK_HANDSHAKING)
        fail(link, &error);
}

static void flush(lk_task_t *task)
{
    lk_link_t *link = LK_CONTAINER(task, lk_link_t, flush);
    transmit(link);
    expect_reply(link);
}

static void advance_handshakes(lk_link_t *link)
{
    if (link->session) {
        lk_error_t error;
        lk_socket_wake(&link->socket);
        const ssize_t result = lk_tls_handshake(link->session, &error);
        if (result < 0)
            fail(link, &error);
        else if (result == 0)
            watch_socket(link, lk_tls_wants_write(link->session));
        if (result <= 0)
            return;
    }
    link->state = LINK_HANDSHAKING;
    link->handshake = lk_handshake_write(&link->options, &link->writer);
    transmit(link);
    if (link->state == LINK_HANDSHAKING && lk_handshake_is_over(&link->handshake))
        come_up(link);
    /* OpenSSL may have read past the handshake, and epoll knows nothing of that. */
    if (link->session)
        receive(link);
}

static void on_ready(lk_fd_watch_t *watch, uint32_t events)
{
    lk_link_t *link = LK_CONTAINER(watch, lk_link_t, watch);
    if (link->state == LINK_SECURING) {
        advance_handshakes(link);
        return;
    }
    if (events & ~(uint32_t)EPOLLOUT)
        receive(link);
    if ((events & EPOLLOUT) && link->state >= LINK_HANDSHAKING &&
        !lk_list_is_linked(&link->flush.hook))
        transmit(link);
}

static void on_dialled(lk_dialer_t *dialer, int fd, const lk_error_t *failure)
{
    lk_link_t *link = LK_CONTAINER(dialer, lk_link_t, dialer);
    if (fd < 0) {
        fail(link, failure);
        return;
    }
    link->state = LINK_SECURING;
    link->socket = (lk_socket_t){.fd = fd};
    link->watch.fd = fd;
    link->heard = false;
    lk_timer_start(link->loop, &link->timer, link->due);
    if (link->options.tls) {
        lk_error_t error;
        link->session =
            lk_tls_session_new(link->options.tls, &link->socket, link->address.host, &error);
        if (!link->session) {
            fail(link, &error);
            return;
        }
    }
    advance_handshakes(link);
}

static void begin_attempt(lk_link_t *link)
{
    /* The owner hears of the last connection's end before any event of the next one. */
    if (lk_list_is_linked(&link->report.hook)) {
        lk_list_remove(&link->report.hook);
        report_failure(&link->report);
        if (link->state != LINK_PAUSING || lk_timer_is_running(&link->timer))
            return;
    }
    link->state = LINK_DIALLING;
    link->due = timeout_from_now(link);
    /* Even connections that work and then end at once must not make the link spin. */
    link->next_attempt = lk_now() + FIRST_PAUSE / 2;
    lk_dialer_start(&link->dialer, &link->address, link->due);
}

static void check_deadline(lk_link_t *link)
{
    /* Read first: this process may have been stopped while the reply waited in the socket. */
    const lk_time_t now = lk_now();
    if (link->due <= now)
        on_ready(&link->watch, EPOLLIN);
    if (link->state < LINK_SECURING)
        return;
    if (link->due > now) {
        lk_timer_start(link->loop, &link->timer, link->due);
        return;
    }
    lk_error_t why;
    describe_timeout(link, &why);
    lk_link_drop(link, &why);
}

static void on_timer(lk_timer_t *timer)
{
    lk_link_t *link = LK_CONTAINER(timer, lk_link_t, timer);
    if (link->state == LINK_PAUSING)
        begin_attempt(link);
    else
        check_deadline(link);
}

lk_link_t *lk_link_new(lk_loop_t *loop, const lk_address_t *address,
                       const lk_link_options_t *options, const lk_link_events_t *events,
                       void *owner)
{
    static const lk_link_events_t no_events = {0};
    lk_link_t *link = g_new0(lk_link_t, 1);
    link->loop = loop;
    link->address = *address;
    link->options = *options;
    link->events = events ? events : &no_events;
    link->owner = owner;
    link->watch.ready = on_ready;
    link->timer.fire = on_timer;
    link->flush.run = flush;
    link->report.run = report_failure;
    lk_list_init(&link->queued);
    lk_list_init(&link->pending);
    lk_list_init(&link->failed);
    lk_dialer_init(&link->dialer, loop, on_dialled);
    lk_error_set(&link->why, LK_UNAVAILABLE, "not connected");
    return link;
}

void lk_link_free(lk_link_t *link)
{
    if (!link)
        return;
    disconnect(link);
    lk_list_remove(&link->report.hook);
    g_free(link);
}

void lk_link_open(lk_link_t *link)
{
    if (link->state != LINK_DOWN)
        return;
    link->state = LINK_PAUSING;
    const lk_time_t now = lk_now();
    lk_timer_start(link->loop, &link->timer, MAX(now, link->next_attempt));
}

bool lk_link_was_refused(const lk_link_t *link)
{
    return link->dialer.refused;
}

bool lk_link_is_up(const lk_link_t *link)
{
    return link->state == LINK_UP;
}

void lk_link_send(lk_link_t *link, lk_command_t *command, size_t argc, const char *const *argv,
                  const size_t *lengths)
{
    /* A link can go down some time before its owner is told. */
    const bool up = link->state == LINK_UP;
    if (up)
        lk_writer_append(&link->writer, argc, argv, lengths);
    if (command)
        lk_list_append(up ? &link->queued : &link->failed, &command->hook);
    lk_loop_defer(link->loop, up ? &link->flush : &link->report);
}
