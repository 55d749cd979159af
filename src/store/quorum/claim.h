/* Acquiring, renewing and releasing on a quorum. A quorum claim is one claim on all the servers. It
 * lasts from the core's first operation until no server can have the claim, and each operation
 * supersedes the one before. */
#ifndef LK_STORE_QUORUM_CLAIM_H
#define LK_STORE_QUORUM_CLAIM_H

#include "store/quorum/majority.h"

typedef struct lk_quorum_claims {
    lk_majorities_t *majorities;
    GHashTable *by_serial;
} lk_quorum_claims_t;

void lk_quorum_claims_init(lk_quorum_claims_t *claims, lk_majorities_t *majorities);
void lk_quorum_claims_clear(lk_quorum_claims_t *claims);

/* Takes an acquire, a renewal or a release over. */
void lk_quorum_claims_take(lk_quorum_claims_t *claims, lk_quorum_op_t *asked);

#endif
