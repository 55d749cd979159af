/* A release is not acknowledged, so a failover can bring its claim back to block everyone for a
 * lease. It is kept until a later write has counted, to be sent again if need be. */
#ifndef LK_STORE_REDIS_UNREPLICATED_H
#define LK_STORE_REDIS_UNREPLICATED_H

#include "store/redis/dispatch.h"

/* Takes over a release that has been reported, and drops those older than a lease. */
void lk_unreplicated_keep(lk_list_t *releases, lk_redis_op_t *op, lk_time_t now);

void lk_unreplicated_forget(lk_list_t *releases, lk_time_t replicated_before);
void lk_unreplicated_resend(lk_list_t *releases);

#endif
