/* The requests that wait for a claim. Mostly there is one; local_pass.h says when there are more.
 * Nothing here steps a claim or frees it. Everything needs the mutex. */
#ifndef LK_CORE_DRIVER_WAITERS_H
#define LK_CORE_DRIVER_WAITERS_H

#include "core/driver/request.h"

/* NULL if there is none. */
lk_request_t *lk_waiters_first(const lk_claim_t *claim);

/* Appends the request and starts its future's timer, whose `fire` the caller has set. A request
 * that only tries may be finished at once. */
void lk_waiters_add(lk_claim_t *claim, lk_request_t *request, lk_time_t now);

/* Resolves the request, and takes it off its claim's waiters if it is among them. */
void lk_waiter_finish(lk_request_t *request, lk_status_t status, const char *message,
                      lk_time_t now);

/* Finishes the request with a hold on the claim, which is held and has none. */
void lk_waiter_grant(lk_request_t *request, lk_claim_t *claim, lk_time_t now);

/* The request's timer has fired. It is finished now, or at the next answer, or when that is late.
 */
void lk_waiter_expire(lk_request_t *request, lk_time_t now);

/* After an answer: finishes the overdue requests for which it settles the result. */
void lk_waiters_judge(lk_claim_t *claim, lk_time_t now);

void lk_waiters_fail(lk_claim_t *claim, lk_status_t status, const char *message, lk_time_t now);

/* Adds to a signed operation what the waiters know: who they are, and whether to queue. The
 * operation then refers to `queued`. */
void lk_waiters_describe(const lk_claim_t *claim, lk_op_t *op,
                         uint32_t queued[LK_QUEUED_THREADS_MAX]);

#endif
