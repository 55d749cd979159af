/* From an address to a connected socket: resolves it, and tries each result in turn. */
#ifndef LK_NET_DIALER_H
#define LK_NET_DIALER_H

#include "net/resolver.h"

typedef struct lk_dialer lk_dialer_t;

/* Hands over a non-blocking, close-on-exec socket, or -1 with the cause. */
typedef void (*lk_dialed_cb)(lk_dialer_t *dialer, int fd, const lk_error_t *error);

struct lk_dialer {
    lk_loop_t *loop;
    lk_dialed_cb done;
    lk_resolver_t resolver;
    lk_fd_watch_t watch;
    lk_timer_t timer;
    lk_time_t deadline;
    size_t tried;
    bool refused; /* the last attempt ended because nobody listens there */
};

void lk_dialer_init(lk_dialer_t *dialer, lk_loop_t *loop, lk_dialed_cb done);

/* `done` runs once, by `deadline`, and possibly before this returns. */
void lk_dialer_start(lk_dialer_t *dialer, const lk_address_t *address, lk_time_t deadline);

/* What the attempt under way has yet to achieve, as the cause of a timeout. */
void lk_dialer_describe_timeout(const lk_dialer_t *dialer, lk_error_t *error);

/* Ends the attempt, if there is one, with no callback. */
void lk_dialer_cancel(lk_dialer_t *dialer);

#endif
