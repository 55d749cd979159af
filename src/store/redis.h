/* The store that joins a route to a format. */
#ifndef LK_STORE_REDIS_H
#define LK_STORE_REDIS_H

#include "store/format.h"

lk_store_t *lk_redis_store_new(const lk_store_setup_t *setup, const lk_format_t *format);

#endif
