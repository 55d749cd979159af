/* A caller's side of a request for one lock: starting it, waiting for it and taking its result. */
#ifndef LK_CORE_SINGLE_ACQUIRE_H
#define LK_CORE_SINGLE_ACQUIRE_H

#include "core/driver/request.h"

/* Appends the ticket of a hold on one claim, unless that has ended. Not under a mutex. The items
 * are freed with g_free(). */
void lk_tickets_add(lk_tickets_t *tickets, const lk_hold_t *hold);

/* `lock` and `terms` must outlive it. */
void lk_request_init(lk_request_t *request, lk_lock_t *lock, const lk_terms_t *terms);

/* Under the mutex. Its future is resolved, now or later. */
void lk_request_start(lk_request_t *request);

/* Under the mutex: blocks until the future is resolved, and returns without it. */
void lk_request_await(lk_request_t *request);

/* Without the mutex, once the future is resolved. Makes sure that a grant has not lapsed on its way
 * to the caller. True if the result stands; false if the request has to be started again. */
bool lk_request_recheck(lk_request_t *request);

/* Starts it and blocks until there is a result, which is also the thread's error. */
lk_status_t lk_request_run(lk_request_t *request);

/* Without blocking: `done` runs if and only if this returns LK_OK. */
lk_status_t lk_request_run_async(lk_lock_t *lock, const lk_terms_t *terms, lk_request_kind_t kind,
                                 lk_done_cb done);

#endif
