#include "store/redis/unreplicated.h"

void lk_unreplicated_keep(lk_list_t *releases, lk_redis_op_t *op, lk_time_t now)
{
    lk_unreplicated_forget(releases, now - op->dispatch->context->setup.settings->watchdog_ms *
                                               LK_MILLISECOND);
    op->answered_at = now;
    lk_list_append(releases, &op->hook);
}

void lk_unreplicated_forget(lk_list_t *releases, lk_time_t replicated_before)
{
    LK_LIST_EACH (hook, releases) {
        lk_redis_op_t *op = LK_CONTAINER(hook, lk_redis_op_t, hook);
        if (op->answered_at > replicated_before)
            return;
        lk_dispatch_discard(op);
    }
}

void lk_unreplicated_resend(lk_list_t *releases)
{
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(releases)) != NULL;) {
        lk_redis_op_t *op = LK_CONTAINER(hook, lk_redis_op_t, hook);
        op->finished = false;
        op->deadline = 0;
        op->asked_to = NULL;
        lk_dispatch_start(op);
    }
}
