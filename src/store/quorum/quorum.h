/* Redlock: the store that keeps each mutex on a majority of independent servers.
 * doc/redlock.md has the protocol. */
#ifndef LK_STORE_QUORUM_QUORUM_H
#define LK_STORE_QUORUM_QUORUM_H

#include "store/formats/format.h"

/* NULL if the settings do not suit a quorum. */
lk_store_t *lk_quorum_store_new(const lk_store_setup_t *setup, const lk_format_t *format,
                                lk_error_t *error);

#endif
