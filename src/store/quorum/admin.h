/* The operations on a quorum that leave no claim. Each has a vote of its own. */
#ifndef LK_STORE_QUORUM_ADMIN_H
#define LK_STORE_QUORUM_ADMIN_H

#include "store/quorum/vote.h"

/* Takes the operation over, and keeps it on `open` until it is answered. */
void lk_quorum_admin_take(lk_list_t *open, lk_voters_t *voters, lk_quorum_op_t *asked);

/* Frees those that are left, without answering them. */
void lk_quorum_admin_clear(lk_list_t *open);

#endif
