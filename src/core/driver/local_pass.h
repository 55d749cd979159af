/* The local pass. All of a client's requests for one mutex wait for one claim and pass it on, with
 * no I/O, for a short burst. Nothing here steps a claim or frees it. Everything needs the mutex. */
#ifndef LK_CORE_DRIVER_LOCAL_PASS_H
#define LK_CORE_DRIVER_LOCAL_PASS_H

#include "core/driver/request.h"

/* Whether the request takes part. One with a lease of its own needs a claim of its own. */
bool lk_pass_applies(const lk_request_t *request);

/* Whether the claim is held, has no hold, and may serve for another turn. */
bool lk_pass_is_open(const lk_claim_t *claim, lk_time_t now);

/* For an open claim with waiters: grants it to the first, or only wakes that one to come for it. */
void lk_pass_offer(lk_claim_t *claim, lk_time_t now);

/* Makes `claim` a new claim for its waiters, as lk_claim_split() does, and returns the old one. */
lk_claim_t *lk_pass_requeue(lk_claim_t *claim, lk_time_t now);

#endif
