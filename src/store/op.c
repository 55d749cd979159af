#include "store/op.h"

#include "store/redis/wire.h"
#include "store/store.h"

#include <glib.h>
#include <string.h>

lk_contact_t *lk_contact_ref(lk_contact_t *contact)
{
    contact->references++;
    return contact;
}

void lk_contact_unref(lk_contact_t *contact)
{
    if (contact != NULL && --contact->references == 0)
        g_free(contact);
}

static size_t write_body(char *out, lk_op_kind_t kind, const lk_subject_t *subject,
                         const lk_claimant_t *claimant)
{
    if (claimant == NULL)
        return 0;
    if (kind == LK_OP_ACQUIRE || kind == LK_OP_RENEW || kind == LK_OP_TRANSFER)
        return lk_wire_body(out, subject, claimant);
    lk_wire_id(out, claimant);
    return LK_ID_SIZE;
}

lk_op_t *lk_op_new(const lk_store_t *store, lk_op_kind_t kind, const lk_subject_t *subject,
                   const lk_claimant_t *claimant, const void *extra, size_t extra_length)
{
    char body[LK_BODY_MAX];
    const size_t body_length = write_body(body, kind, subject, claimant);
    const bool has_key = subject != NULL && subject->name_length > 0;
    const size_t key_length = has_key ? store->prefix_length + subject->name_length : 0;

    lk_op_t *op = g_malloc(sizeof *op + key_length + body_length + extra_length);
    *op = (lk_op_t){
        .kind = kind,
        .type = subject != NULL ? subject->kind : NULL,
        .key_length = (uint32_t)key_length,
        .body_length = (uint32_t)body_length,
        .extra_length = (uint32_t)extra_length,
    };
    if (has_key)
        memcpy(mempcpy(op->data, store->prefix, store->prefix_length), subject->name,
               subject->name_length);
    memcpy(op->data + key_length, body, body_length);
    if (extra_length > 0)
        memcpy(op->data + key_length + body_length, extra, extra_length);
    return op;
}

char *lk_sample_key(const char *prefix)
{
    return g_strconcat(prefix, *prefix != '\0' ? "sample" : "", NULL);
}

void lk_op_free(lk_op_t *op)
{
    if (op->held_answer != NULL)
        lk_contact_unref(op->held_answer->contact);
    g_free(op->held_answer);
    g_free(op->trouble);
    g_free(op);
}
