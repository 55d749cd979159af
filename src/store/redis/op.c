#include "store/redis/op.h"

#include "store/redis/wire.h"

#include <string.h>

static bool writes(const lk_op_t *op)
{
    return lk_opcode_grows(op->opcode) || op->opcode == LK_OP_RENEW ||
           op->opcode == LK_OP_TRANSFER || (op->opcode == LK_OP_COUNT && op->count.round != 0) ||
           (op->opcode == LK_OP_PING && *op->ping.scratch_key != '\0');
}

lk_redis_op_t *lk_redis_op_new(const lk_op_t *op, const lk_format_t *format,
                               const lk_locus_t *locus, GString *scratch)
{
    const bool guards = op->opcode == LK_OP_GUARD;
    g_string_truncate(scratch, 0);
    if (guards)
        g_string_append_len(scratch, op->guard.argv[1],
                            op->guard.lengths != NULL ? (gssize)op->guard.lengths[1] : -1);
    else if (format->second_key != NULL)
        format->second_key(locus, op, scratch);
    const size_t second_key_length = scratch->len;
    const unsigned flags = lk_wire_put_operands(scratch, op, locus->store->prefix);

    lk_redis_op_t *packed = g_malloc(sizeof *packed + locus->key_length + scratch->len);
    *packed = (lk_redis_op_t){
        .deadline = op->deadline,
        .type = op->subject.type,
        .shard = op->shard,
        .lease_ms = op->lease_ms,
        .place_ms = op->place_ms,
        .stamp = op->stamp,
        .doubt_at = op->doubt_at,
        .opcode = op->opcode,
        .flags = (uint8_t)flags,
        .patient = op->patient,
        .routine = op->routine,
        .key_count = (uint8_t)((locus->key_length > 0) + (guards || second_key_length > 0)),
        .writes = writes(op),
        .key_length = (uint32_t)locus->key_length,
        .second_key_length = (uint32_t)second_key_length,
        .operands_length = (uint32_t)(scratch->len - second_key_length),
    };
    memcpy(mempcpy(packed->data, locus->key, locus->key_length), scratch->str, scratch->len);
    return packed;
}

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
