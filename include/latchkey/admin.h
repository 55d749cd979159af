/* Seeing and mending locks, for operators. Each call blocks, for up to `timeout_ms` a round trip.
 */
#ifndef LATCHKEY_ADMIN_H
#define LATCHKEY_ADMIN_H

#include <latchkey/status.h>

/* One claim. Valid during the callback. What a format does not record is 0 or "". */
typedef struct lk_claim_info {
    const char *name;
    const char *type;
    const char *mode;
    const char *arg;
    bool granted;
    uint64_t ticket;
    unsigned permits;
    unsigned capacity;
    const char *host;
    int64_t pid;
    int64_t thread; /* the kernel's id of the owning thread; 0 for a hold object */
    const char *label;
    int64_t age_ms;
    int64_t remaining_ms;          /* -1 if it never runs out */
    const int64_t *queued_threads; /* threads of that process that wait in memory behind it */
    size_t queued_count;
} lk_claim_info_t;

/* Runs on the calling thread. Return false to stop. */
typedef bool (*lk_claim_cb)(const lk_claim_info_t *claim, void *user_data);

/* Reports the live claims of one lock in ticket order; none if it is free. */
LK_API lk_status_t lk_inspect(lk_client_t *client, const char *name, lk_claim_cb each,
                              void *user_data);

/* As lk_inspect() for every lock whose name matches a Redis glob (NULL: all), streamed by SCAN. */
LK_API lk_status_t lk_list(lk_client_t *client, const char *pattern, lk_claim_cb each,
                           void *user_data);

/* Removes the claim with this ticket, or with 0 every holder, and tells them that they have lost
 * it. They may still be at work. `removed` may be NULL. */
LK_API lk_status_t lk_force_unlock(lk_client_t *client, const char *name, uint64_t ticket,
                                   size_t *removed);

#endif
