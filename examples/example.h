/* What the examples share: giving up with a reason, connecting, and stopping on a signal. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <latchkey/latchkey.h>

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline void require(bool done, const char *what, const char *why)
{
    if (!done) {
        warnx("%s: %s", what, why);
        _Exit(EXIT_FAILURE);
    }
}

static inline void check(lk_status_t status)
{
    if (status != LK_OK)
        require(false, lk_status_name(status), lk_last_error());
}

/* A constructor gives NULL for a bad argument. */
static inline lk_lock_t *checked(lk_lock_t *lock)
{
    check(lock != NULL ? LK_OK : LK_INVALID);
    return lock;
}

static inline long number(const char *text, long least, long most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    require(end != text && *end == '\0' && value >= least && value <= most, text,
            "not a number in range");
    return value;
}

static inline lk_config_t *config_from(const char *url_or_file)
{
    lk_config_t *config = lk_config_new();
    check(strstr(url_or_file, "://") ? lk_config_set(config, "url", url_or_file)
                                     : lk_config_load(config, url_or_file));
    return config;
}

/* Frees the configuration. */
static inline lk_client_t *connect_with(lk_config_t *config)
{
    lk_client_t *client;
    check(lk_connect_config(config, &client));
    lk_config_free(config);
    return client;
}

static inline lk_client_t *connect_to(const char *url_or_file)
{
    return connect_with(config_from(url_or_file));
}

static inline int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct {
    lk_cancel_t *cancel; /* for the options of the waits that a signal should end */
    atomic_bool asked;
} stop;

static inline void on_stop_signal(int signal_number)
{
    (void)signal_number;
    stop.asked = true;
    lk_cancel(stop.cancel);
}

/* From now on, SIGINT and SIGTERM set `stop`. */
static inline void catch_stop_signals(void)
{
    stop.cancel = lk_cancel_new();
    check(stop.cancel != NULL ? LK_OK : LK_UNAVAILABLE);
    const struct sigaction action = {.sa_handler = on_stop_signal};
    require(sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0,
            "signals", "cannot be caught");
}

#endif
