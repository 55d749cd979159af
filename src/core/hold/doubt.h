/* Notices when holds fall into doubt and come out of it. Doubt is a property of a contact, whose
 * `sure_until` passes or moves without a word, so held claims are grouped by contact with one timer
 * for each group. Everything here needs the mutex. */
#ifndef LK_CORE_HOLD_DOUBT_H
#define LK_CORE_HOLD_DOUBT_H

#include "core/claim/claim.h"

/* After a step: puts a held claim in its contact's group, and takes any other out of its group. */
void lk_doubt_track(lk_claim_t *claim, lk_time_t now);

/* Once no claim is left. */
void lk_doubt_clear(lk_engine_t *engine);

#endif
