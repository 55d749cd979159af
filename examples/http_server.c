/* An application server on libevent whose one thread never blocks on a lock. Completions arrive
 * through a descriptor in its own loop, so they need no mutex.
 *
 *     http_server redis://127.0.0.1:6379 8080 &
 *     curl -X POST http://127.0.0.1:8080/orders/42
 *     curl http://127.0.0.1:8080/metrics
 */
#include "example.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <inttypes.h>

enum {
    WAIT_MS = 5000,
    HTTP_CONFLICT = 409
};

typedef struct order {
    struct evhttp_request *request;
    lk_hold_t *hold;
    uint64_t token;
} order_t;

static const struct timeval work_time = {.tv_usec = 20000}, flush_time = {.tv_usec = 100000};
static struct event_base *loop;
static lk_client_t *client;
static int open_orders;

static void exit_if_drained(void)
{
    if (stop.asked && open_orders == 0)
        require(event_base_loopexit(loop, &flush_time) == 0, "loop", "cannot be stopped");
}

static void finish(order_t *order, lk_status_t status)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(order->request);
    const int written = status == LK_OK
                            ? evbuffer_add_printf(body, "token %" PRIu64 "\n", order->token)
                            : evbuffer_add_printf(body, "%s\n", lk_status_name(status));
    require(written > 0, "memory", "refused");
    const int code = status == LK_OK        ? HTTP_OK
                     : status == LK_TIMEOUT ? HTTP_CONFLICT
                     : status == LK_INVALID ? HTTP_BADREQUEST
                                            : HTTP_SERVUNAVAIL;
    evhttp_send_reply(order->request, code, NULL, NULL);
    free(order);
    open_orders--;
    exit_if_drained();
}

static void on_released(lk_status_t status, lk_hold_t *none, void *order)
{
    (void)none;
    /* Only LK_LOST means that the work was not protected to its end. */
    finish(order, status == LK_LOST ? LK_LOST : LK_OK);
}

static void on_work_done(evutil_socket_t fd, short what, void *data)
{
    (void)fd, (void)what;
    order_t *order = data;
    lk_release_async(order->hold, on_released, order);
}

/* A timer stands in for a call to the database, which would carry the token. */
static void on_acquired(lk_status_t status, lk_hold_t *hold, void *data)
{
    order_t *order = data;
    if (status != LK_OK) {
        finish(order, status);
        return;
    }
    order->hold = hold;
    order->token = lk_hold_token(hold);
    require(event_base_once(loop, -1, EV_TIMEOUT, on_work_done, order, &work_time) == 0, "timer",
            "refused");
}

static void on_order(struct evhttp_request *request, void *unused)
{
    (void)unused;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (evhttp_request_get_command(request) != EVHTTP_REQ_POST || path == NULL ||
        strncmp(path, "/orders/", strlen("/orders/")) != 0) {
        evhttp_send_error(request, HTTP_NOTFOUND, NULL);
        return;
    }
    order_t *order = calloc(1, sizeof *order);
    require(order != NULL, "memory", "refused");
    order->request = request;
    open_orders++;

    lk_options_t options = LK_OPTIONS_INIT;
    options.wait_ms = WAIT_MS;
    options.cancel = stop.cancel;
    options.user_data = order;
    lk_lock_t *lock = lk_mutex_new(client, path + 1);
    const lk_status_t status = lock ? lk_acquire_async(lock, &options, on_acquired) : LK_INVALID;
    lk_lock_free(lock); /* the wait and the hold outlive the handle */
    if (status != LK_OK)
        finish(order, status);
}

static void on_metrics(struct evhttp_request *request, void *unused)
{
    (void)unused;
    char *text = lk_metrics(client);
    require(text != NULL, "metrics", lk_last_error());
    require(evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text)) == 0 &&
                evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                                  "text/plain; version=0.0.4") == 0,
            "memory", "refused");
    free(text);
    evhttp_send_reply(request, HTTP_OK, NULL, NULL);
}

static void on_callbacks_due(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    lk_run_callbacks(client);
}

/* Orders that wait are cancelled, and those at work are finished. */
static void on_signal(evutil_socket_t signal_number, short what, void *unused)
{
    (void)what, (void)unused;
    on_stop_signal(signal_number);
    exit_if_drained();
}

static struct event *watch(evutil_socket_t source, short what, event_callback_fn callback)
{
    struct event *event = event_new(loop, source, (short)(what | EV_PERSIST), callback, NULL);
    require(event != NULL && event_add(event, NULL) == 0, "event", "refused");
    return event;
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage", "http_server URL|CONFIG_FILE PORT");
    const uint16_t port = (uint16_t)number(argv[2], 1, UINT16_MAX);
    lk_config_t *config = config_from(argv[1]);
    check(lk_config_set(config, "callback_threads", "0"));
    client = connect_with(config);
    catch_stop_signals();
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR, "SIGPIPE", "cannot be ignored"); /* libevent's */

    loop = event_base_new();
    require(loop != NULL, "loop", "refused");
    struct event *events[] = {watch(lk_callback_fd(client), EV_READ, on_callbacks_due),
                              watch(SIGINT, EV_SIGNAL, on_signal),
                              watch(SIGTERM, EV_SIGNAL, on_signal)};
    struct evhttp *http = evhttp_new(loop);
    require(http != NULL && evhttp_set_cb(http, "/metrics", on_metrics, NULL) == 0 &&
                evhttp_bind_socket(http, "127.0.0.1", port) == 0,
            argv[2], "cannot listen on this port");
    evhttp_set_gencb(http, on_order, NULL);
    printf("Listening on 127.0.0.1:%d\n", port);
    fflush(stdout);
    require(event_base_dispatch(loop) == 0, "loop", "failed");

    for (size_t i = 0; i < sizeof events / sizeof events[0]; i++)
        event_free(events[i]);
    lk_close(client);
    evhttp_free(http);
    event_base_free(loop);
    return EXIT_SUCCESS;
}
