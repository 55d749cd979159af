/* Per-thread ownership: a thin layer of counts over holds, private to each thread. */
#ifndef LK_CORE_HOLD_OWNER_H
#define LK_CORE_HOLD_OWNER_H

#include <latchkey/status.h>

/* Releases all that the calling thread holds on this client, without waiting for Redis. */
void lk_owner_release_all(const lk_client_t *client);

#endif
