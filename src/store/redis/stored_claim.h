/* Reads a claim as it is stored: the head of formats/native/claim.lua, then lk_wire_body(). */
#ifndef LK_STORE_REDIS_STORED_CLAIM_H
#define LK_STORE_REDIS_STORED_CLAIM_H

#include "store/redis/wire.h"

#include <latchkey/admin.h>

/* `info` points into the rest. */
typedef struct lk_stored_claim {
    lk_claim_info_t info;
    char type[LK_TYPE_NAME_MAX + 1];
    char mode[LK_TYPE_NAME_MAX + 1];
    char arg[LK_ARG_MAX + 1];
    char host[LK_HOST_NAME_SIZE];
    char label[LK_ARG_MAX + 1]; /* in another format, whatever text its owner left */
    int64_t queued_threads[LK_QUEUED_THREADS_MAX];
} lk_stored_claim_t;

/* Fills all of `info` but the name, cutting a text that is too long. `now_us` is the server's
 * clock. False if the bytes are not a claim. */
bool lk_stored_claim_read(lk_cursor_t bytes, uint64_t now_us, lk_stored_claim_t *out);

#endif
