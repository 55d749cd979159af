#include "harness/proxy.h"

#include "harness/resp.h"
#include "harness/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* A connection's two sockets. Each side's flow is what was read from it for the other side. */
typedef enum side {
    CLIENT,
    SERVER,
    SIDES
} side_t;

typedef struct chunk {
    int64_t due_us;
    GString *bytes; /* NULL: the sender hung up */
} chunk_t;

typedef struct flow {
    int fd;
    GPtrArray *chunks;
    bool ended;
    bool held;
} flow_t;

typedef struct connection {
    flow_t from[SIDES];
    test_fault_t fault;
    bool subscribed;
    GString *partial_reply; /* once subscribed, replies pass as whole values */
    bool closed;
} connection_t;

struct test_proxy {
    test_port_t port;
    int listener;
    int wake;
    pthread_t thread;

    pthread_mutex_t mutex;
    GPtrArray *connections;
    test_proxy_counts_t counts;
    int target_port;
    bool stopping;
    bool refusing;
    bool dropping_messages;
    test_direction_t blackhole;
    int64_t delay_us[SIDES];
    test_fault_t armed;
    char *armed_text;
    char *rewrite_from;
    char *rewrite_to;
};

static const test_direction_t direction_from[SIDES] = {TEST_REQUESTS, TEST_REPLIES};

static void free_chunk(gpointer data)
{
    chunk_t *chunk = data;
    if (chunk->bytes)
        g_string_free(chunk->bytes, TRUE);
    g_free(chunk);
}

static void free_connection(gpointer data)
{
    connection_t *connection = data;
    for (side_t side = CLIENT; side < SIDES; side++) {
        close(connection->from[side].fd);
        g_ptr_array_unref(connection->from[side].chunks);
    }
    g_string_free(connection->partial_reply, TRUE);
    g_free(connection);
}

/* The proxy's thread frees it later, since it may be polling the descriptors. */
static void close_connection(test_proxy_t *proxy, connection_t *connection)
{
    if (connection->closed)
        return;
    connection->closed = true;
    proxy->counts.open--;
    for (side_t side = CLIENT; side < SIDES; side++)
        shutdown(connection->from[side].fd, SHUT_RDWR);
}

static void accept_connection(test_proxy_t *proxy)
{
    int fds[SIDES] = {test_socket_accept(proxy->listener), -1};
    if (fds[CLIENT] < 0)
        return;
    proxy->counts.accepted++;
    fds[SERVER] = test_socket_connect(proxy->target_port);
    if (fds[SERVER] < 0) {
        close(fds[CLIENT]);
        return;
    }
    connection_t *connection = g_new0(connection_t, 1);
    for (side_t side = CLIENT; side < SIDES; side++)
        connection->from[side] =
            (flow_t){.fd = fds[side], .chunks = g_ptr_array_new_with_free_func(free_chunk)};
    connection->partial_reply = g_string_new(NULL);
    g_ptr_array_add(proxy->connections, connection);
    proxy->counts.open++;
}

static char *find(const GString *bytes, const char *text)
{
    return memmem(bytes->str, bytes->len, text, strlen(text));
}

/* These two leave in `bytes` what is to go on. */
static void filter_request(test_proxy_t *proxy, connection_t *connection, GString *bytes)
{
    proxy->counts.request_bytes += (int64_t)bytes->len;
    connection->subscribed |= find(bytes, "SUBSCRIBE\r\n") != NULL;
    for (char *found; proxy->rewrite_from && (found = find(bytes, proxy->rewrite_from));)
        memcpy(found, proxy->rewrite_to, strlen(proxy->rewrite_to));
    if (proxy->armed != TEST_NO_FAULT && connection->fault == TEST_NO_FAULT &&
        find(bytes, proxy->armed_text)) {
        connection->fault = proxy->armed;
        connection->from[CLIENT].held = proxy->armed == TEST_HOLD_REQUEST;
        proxy->armed = TEST_NO_FAULT;
        proxy->counts.faults++;
    }
    if (connection->fault == TEST_CUT_REQUEST)
        close_connection(proxy, connection);
    if (connection->fault == TEST_DROP_REQUEST)
        g_string_truncate(bytes, 0);
}

static void filter_reply(test_proxy_t *proxy, connection_t *connection, GString *bytes)
{
    proxy->counts.reply_bytes += (int64_t)bytes->len;
    if (connection->fault == TEST_CUT_REPLY)
        close_connection(proxy, connection);
    if (connection->fault == TEST_DROP_REPLY)
        g_string_truncate(bytes, 0);
    if (!connection->subscribed)
        return;

    GString *pending =
        g_string_append_len(connection->partial_reply, bytes->str, (gssize)bytes->len);
    g_string_truncate(bytes, 0);
    for (size_t length; (length = test_resp_length(pending->str, pending->len)) > 0;) {
        if (proxy->dropping_messages && (g_str_has_prefix(pending->str, "*3\r\n$7\r\nmessage") ||
                                         g_str_has_prefix(pending->str, "*3\r\n$8\r\nsmessage")))
            proxy->counts.dropped_messages++;
        else
            g_string_append_len(bytes, pending->str, (gssize)length);
        g_string_erase(pending, 0, (gssize)length);
    }
}

static void receive(test_proxy_t *proxy, connection_t *connection, side_t side)
{
    flow_t *flow = &connection->from[side];
    chunk_t *chunk = g_new(chunk_t, 1);
    chunk->due_us = g_get_monotonic_time() + proxy->delay_us[side];
    chunk->bytes = g_string_new(NULL);
    g_ptr_array_add(flow->chunks, chunk);
    if (!test_socket_receive(flow->fd, chunk->bytes)) {
        flow->ended = true;
        g_string_free(g_steal_pointer(&chunk->bytes), TRUE);
    } else if (side == CLIENT) {
        filter_request(proxy, connection, chunk->bytes);
    } else {
        filter_reply(proxy, connection, chunk->bytes);
    }
}

/* Passes on what is due from one side, and returns when to try again. */
static int64_t forward(test_proxy_t *proxy, connection_t *connection, side_t side)
{
    flow_t *flow = &connection->from[side];
    int to = connection->from[side == CLIENT ? SERVER : CLIENT].fd;
    if (flow->held || (proxy->blackhole & direction_from[side]))
        return INT64_MAX;
    while (flow->chunks->len > 0 && !connection->closed) {
        chunk_t *chunk = flow->chunks->pdata[0];
        int64_t now_us = g_get_monotonic_time();
        if (chunk->due_us > now_us)
            return chunk->due_us;
        if (!chunk->bytes && side == SERVER) {
            close_connection(proxy, connection);
        } else if (!chunk->bytes) {
            /* The server first carries out what it has been sent, and then hangs up too. */
            shutdown(to, SHUT_WR);
        } else {
            ssize_t sent =
                send(to, chunk->bytes->str, chunk->bytes->len, MSG_NOSIGNAL | MSG_DONTWAIT);
            if (sent >= 0 ? g_string_erase(chunk->bytes, 0, sent)->len > 0 : errno == EAGAIN)
                return now_us + 1000;
        }
        g_ptr_array_remove_index(flow->chunks, 0);
    }
    return INT64_MAX;
}

static int64_t forward_all(test_proxy_t *proxy)
{
    int64_t next_us = INT64_MAX;
    for (guint i = proxy->connections->len; i-- > 0;) {
        connection_t *connection = proxy->connections->pdata[i];
        for (side_t side = CLIENT; side < SIDES; side++) {
            int64_t again_us = forward(proxy, connection, side);
            next_us = MIN(next_us, again_us);
        }
        if (connection->closed)
            g_ptr_array_remove_index(proxy->connections, i);
    }
    return next_us;
}

/* Lets go of the mutex while it waits. */
static void receive_all(test_proxy_t *proxy, int64_t until_us)
{
    size_t flows = (size_t)proxy->connections->len * SIDES;
    g_autofree struct pollfd *polled = g_new(struct pollfd, flows + 2);
    for (size_t i = 0; i < flows; i++) {
        const connection_t *connection = proxy->connections->pdata[i / SIDES];
        const flow_t *flow = &connection->from[i % SIDES];
        polled[i] = (struct pollfd){.fd = flow->ended ? -1 : flow->fd, .events = POLLIN};
    }
    polled[flows] = (struct pollfd){.fd = proxy->wake, .events = POLLIN};
    polled[flows + 1] =
        (struct pollfd){.fd = proxy->refusing ? -1 : proxy->listener, .events = POLLIN};
    int64_t wait_us = until_us - g_get_monotonic_time();
    wait_us = CLAMP(wait_us, 0, INT32_MAX);
    struct timespec wait = {wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000};

    pthread_mutex_unlock(&proxy->mutex);
    ppoll(polled, flows + 2, &wait, NULL);
    pthread_mutex_lock(&proxy->mutex);

    for (size_t i = 0; i < flows; i++) {
        connection_t *connection = proxy->connections->pdata[i / SIDES];
        if (polled[i].revents && !connection->closed)
            receive(proxy, connection, (side_t)(i % SIDES));
    }
    eventfd_t wakes;
    if (polled[flows].revents)
        eventfd_read(proxy->wake, &wakes);
    if (polled[flows + 1].revents)
        accept_connection(proxy);
}

static void *run(void *data)
{
    test_proxy_t *proxy = data;
    pthread_mutex_lock(&proxy->mutex);
    while (!proxy->stopping)
        receive_all(proxy, forward_all(proxy));
    pthread_mutex_unlock(&proxy->mutex);
    return NULL;
}

static void begin_change(test_proxy_t *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
}

static void end_change(test_proxy_t *proxy)
{
    eventfd_write(proxy->wake, 1);
    pthread_mutex_unlock(&proxy->mutex);
}

test_proxy_t *test_proxy_start(int target_port)
{
    test_proxy_t *proxy = g_new0(test_proxy_t, 1);
    proxy->port = test_port_reserve();
    proxy->listener = test_socket_listen(proxy->port);
    fcntl(proxy->listener, F_SETFL, O_NONBLOCK);
    proxy->wake = eventfd(0, EFD_CLOEXEC);
    proxy->connections = g_ptr_array_new_with_free_func(free_connection);
    proxy->target_port = target_port;
    pthread_mutex_init(&proxy->mutex, NULL);
    if (proxy->wake < 0 || pthread_create(&proxy->thread, NULL, run, proxy) != 0)
        test_die("cannot start a proxy");
    return proxy;
}

void test_proxy_free(test_proxy_t *proxy)
{
    begin_change(proxy);
    proxy->stopping = true;
    end_change(proxy);
    pthread_join(proxy->thread, NULL);
    pthread_mutex_destroy(&proxy->mutex);
    g_ptr_array_unref(proxy->connections);
    close(proxy->wake);
    close(proxy->listener);
    test_port_release(proxy->port);
    g_free(proxy->armed_text);
    g_free(proxy->rewrite_from);
    g_free(proxy->rewrite_to);
    g_free(proxy);
}

int test_proxy_port(const test_proxy_t *proxy)
{
    return proxy->port.number;
}

test_proxy_counts_t test_proxy_counts(test_proxy_t *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    test_proxy_counts_t counts = proxy->counts;
    pthread_mutex_unlock(&proxy->mutex);
    return counts;
}

void test_proxy_retarget(test_proxy_t *proxy, int target_port)
{
    begin_change(proxy);
    proxy->target_port = target_port;
    end_change(proxy);
}

void test_proxy_cut(test_proxy_t *proxy)
{
    begin_change(proxy);
    for (guint i = 0; i < proxy->connections->len; i++)
        close_connection(proxy, proxy->connections->pdata[i]);
    end_change(proxy);
}

void test_proxy_refuse(test_proxy_t *proxy, bool refuse)
{
    begin_change(proxy);
    /* A second shutdown would stick to the listener, and to every socket that it accepts later. */
    if (refuse && !proxy->refusing)
        shutdown(proxy->listener, SHUT_RD);
    else if (!refuse && listen(proxy->listener, SOMAXCONN) != 0)
        test_die("listen: %s", g_strerror(errno));
    proxy->refusing = refuse;
    end_change(proxy);
}

void test_proxy_blackhole(test_proxy_t *proxy, test_direction_t directions)
{
    begin_change(proxy);
    proxy->blackhole = directions;
    end_change(proxy);
}

void test_proxy_delay(test_proxy_t *proxy, test_direction_t directions, int64_t delay_ms)
{
    begin_change(proxy);
    for (side_t side = CLIENT; side < SIDES; side++)
        if (directions & direction_from[side])
            proxy->delay_us[side] = delay_ms * 1000;
    end_change(proxy);
}

void test_proxy_drop_messages(test_proxy_t *proxy, bool drop)
{
    begin_change(proxy);
    proxy->dropping_messages = drop;
    end_change(proxy);
}

void test_proxy_rewrite(test_proxy_t *proxy, const char *from, const char *to)
{
    begin_change(proxy);
    g_free(proxy->rewrite_from);
    g_free(proxy->rewrite_to);
    proxy->rewrite_from = g_strdup(from);
    proxy->rewrite_to = g_strdup(to);
    end_change(proxy);
}

void test_proxy_arm(test_proxy_t *proxy, test_fault_t fault, const char *text)
{
    begin_change(proxy);
    proxy->armed = fault;
    g_free(proxy->armed_text);
    proxy->armed_text = g_strdup(text);
    end_change(proxy);
}

void test_proxy_deliver_held(test_proxy_t *proxy)
{
    begin_change(proxy);
    for (guint i = 0; i < proxy->connections->len; i++) {
        connection_t *connection = proxy->connections->pdata[i];
        connection->from[CLIENT].held = false;
    }
    end_change(proxy);
}
