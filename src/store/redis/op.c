#include "store/redis/op.h"

void lk_redis_op_free(lk_redis_op_t *op)
{
    if (op->held_answer != NULL) {
        lk_contact_unref(op->held_answer->contact);
        lk_answer_clear(op->held_answer);
    }
    g_free(op->held_answer);
    g_free(op->trouble);
    g_free(op);
}
