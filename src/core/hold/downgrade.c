#include "core/client/call.h"
#include "core/hold/hold.h"

static lk_status_t check_downgrade(const lk_hold_t *hold)
{
    const lk_type_t *type = hold->lock->type;
    if (lk_hold_state(hold, lk_now()) == LK_LOST)
        return LK_LOST;
    if (!type->downgrades || hold->claim->mode != type->downgrade_from)
        return lk_fail(LK_INVALID, "\"%.200s\": a %s hold of type \"%s\" cannot be downgraded",
                       hold->lock->subject.name, type->kind.modes[hold->claim->mode],
                       type->kind.name);
    return LK_OK;
}

lk_status_t lk_downgrade(lk_hold_t *hold)
{
    if (hold == NULL || hold->lock->group != NULL)
        return lk_fail(LK_INVALID, "the hold is NULL or a multi-lock's");
    lk_client_t *client = lk_hold_client(hold);
    lk_client_lock(client);
    lk_status_t status = check_downgrade(hold);
    if (status != LK_OK) {
        lk_client_unlock(client);
        return status;
    }
    /* Every renewal from now on carries the new mode, and this is one that a caller waits for. */
    lk_claim_t *claim = hold->claim;
    claim->mode = hold->lock->type->downgrade_to;
    uint32_t queued[LK_QUEUED_THREADS_MAX];
    lk_op_t op = {LK_OP_RENEW, .lease_ms = lk_life_request(&claim->life, lk_now()).lease_ms,
                  .renew = {claim->life.ticket, .holding = true}};
    lk_claim_sign(claim, &op, queued);
    lk_call_t call;
    status = lk_call(client->engine, &call, &op);
    if (status == LK_OK && call.answer.outcome == LK_DONE)
        return LK_OK;

    lk_client_lock(client);
    if ((claim = lk_hold_claim(hold)) != NULL && status == LK_OK)
        lk_claim_lose(claim, "Redis no longer has it");
    else if (claim != NULL)
        lk_claim_prompt(claim, 0);
    if (status == LK_OK)
        status = lk_hold_state(hold, lk_now());
    lk_client_unlock(client);
    return status;
}
