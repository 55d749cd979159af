/* Logs, traces and metrics. */
#ifndef LATCHKEY_OBSERVE_H
#define LATCHKEY_OBSERVE_H

#include <latchkey/status.h>

typedef enum lk_event_kind {
    LK_EVENT_ACQUIRE,      /* a wait ended, with any status; elapsed: the wait */
    LK_EVENT_RELEASE,      /* a hold was given up; elapsed: the hold */
    LK_EVENT_LOST,         /* a hold ended early; elapsed: it, or 0 if its release found out */
    LK_EVENT_RENEW_FAILED, /* a renewal failed and will be tried again */
    LK_EVENT_DISCONNECTED, /* name: the server's address */
    LK_EVENT_RECONNECTED,  /* name: the server's address */
    LK_EVENT_DROPPED,      /* the observer fell 65,536 events behind and some were left out */
    LK_EVENT_DOUBT,        /* a hold fell into doubt; elapsed: the hold so far */
    LK_EVENT_CONFIRMED,    /* a hold came out of doubt; elapsed: the hold so far */
    LK_EVENT_GRACE_DIFFERS /* another client has another `restart_grace_ms`; name: the server's */
} lk_event_kind_t;

/* Valid during the callback. Fields are only ever appended. */
typedef struct lk_event {
    lk_event_kind_t kind;
    lk_status_t status;
    const char *name; /* of the lock, as the application gave it; never NULL */
    const char *type; /* of the lock, or "" */
    int64_t elapsed_us;
    const char *message; /* the cause of a failure, or "" */
} lk_event_t;

typedef void (*lk_observer_cb)(const lk_event_t *event, void *user_data);

/* Sets the client's one observer, or removes it with NULL. It runs where callbacks run, one event
 * at a time and in order; a call that is under way may outlast its removal. Events with LK_OK are
 * gathered for up to 2 ms first. Re-entry makes no event. */
LK_API void lk_observe(lk_client_t *client, lk_observer_cb observer, void *user_data);

/* "acquire", "release" and so on. The string is static. */
LK_API const char *lk_event_name(lk_event_kind_t kind);

/* The client's counters and histograms in Prometheus's text format, by type and never by name.
 * Release it with free(). NULL on a bad argument. */
LK_API char *lk_metrics(lk_client_t *client);

#endif
