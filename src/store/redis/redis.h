/* The store that joins a route to a format. */
#ifndef LK_STORE_REDIS_REDIS_H
#define LK_STORE_REDIS_REDIS_H

#include "net/link.h"
#include "store/formats/format.h"

struct lk_transport {
    lk_tls_t *tls; /* or NULL */
};

lk_store_t *lk_redis_store_new(const lk_store_setup_t *setup, const lk_format_t *format);

/* Abandons an operation that has not completed, and frees it at once unless it is in flight.
 * Returns whether it may have run. */
bool lk_redis_withdraw(lk_pending_t *pending);

/* Whether the store's server has turned out to be, or was known as, part of a cluster. */
bool lk_redis_is_sharded(const lk_store_t *store);

#endif
