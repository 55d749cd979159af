/* The line of requests behind a claim. Mostly it is one request long. For a mutex, all of a
 * client's requests stand in one line and pass its claim on, with no I/O, for a short burst.
 * Everything here needs the mutex. */
#ifndef LK_CORE_CLAIM_WAITERS_H
#define LK_CORE_CLAIM_WAITERS_H

#include "core/claim/request.h"

void lk_line_join(lk_engine_t *engine, lk_request_t *request);

/* When a request fails for want of an answer. */
lk_time_t lk_line_give_up_at(const lk_request_t *request);

/* A request that was nudged is awake. */
void lk_line_on_nudged(lk_request_t *request);

/* The claim's hold is over: it is passed on, or ended with `ending`. `releaser`, which may be NULL,
 * is resolved once nobody else is kept waiting on its account. */
void lk_line_on_release(lk_claim_t *claim, lk_life_event_kind_t ending, lk_future_t *releaser);

void lk_line_cancel(lk_request_t *request);

/* Fails every request in the line, and so gives up a claim that nobody holds. */
void lk_line_fail_all(lk_claim_t *claim, lk_status_t status, const char *message);

/* For the claim. */
void lk_line_on_grant(lk_claim_t *claim, lk_time_t now);
void lk_line_on_answer(lk_claim_t *claim, lk_time_t now);
void lk_line_on_failure(lk_claim_t *claim, const lk_answer_t *answer);
void lk_line_on_loss(lk_claim_t *claim);
/* Adds to an acquire or a transfer what the line wants of it. */
void lk_line_complete(const lk_claim_t *claim, lk_op_t *op);
void lk_line_describe(const lk_claim_t *claim, lk_claimant_t *claimant,
                      uint32_t queued[LK_QUEUED_THREADS_MAX]);

/* For the engine's set of shared claims. */
guint lk_line_hash(const void *claim);
gboolean lk_line_equal(const void *a, const void *b);

#endif
