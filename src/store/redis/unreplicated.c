/* A release is not acknowledged, so a failover can bring its claim back to block everyone for a
 * lease. It is kept until a later write has counted, to be sent again if need be. */
#include "store/redis/redis_parts.h"

void lk_releases_keep(lk_shard_t *shard, lk_op_t *op, lk_time_t now)
{
    lk_releases_forget(shard, now - shard->redis->setup.settings->watchdog_ms * LK_MILLISECOND);
    op->answered_at = now;
    lk_list_append(&shard->unreplicated, &op->hook);
}

void lk_releases_forget(lk_shard_t *shard, lk_time_t replicated_before)
{
    LK_LIST_EACH (hook, &shard->unreplicated) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (op->answered_at > replicated_before)
            return;
        lk_redis_discard(op);
    }
}

void lk_releases_resend(lk_shard_t *shard)
{
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&shard->unreplicated)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        op->finished = false;
        op->deadline = 0;
        op->asked_to = NULL;
        lk_redis_start(op);
    }
}
