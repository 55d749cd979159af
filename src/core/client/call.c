#include "core/client/call.h"

static void on_answer(void *owner, const lk_answer_t *answer)
{
    lk_call_t *call = owner;
    if (answer->outcome == LK_FAILED) {
        lk_future_resolve(&call->future, answer->error->status, answer->error->message);
        return;
    }
    call->answer = lk_answer_keep(answer);
    call->answer.contact = NULL;
    lk_future_resolve(&call->future, LK_OK, NULL);
}

void lk_call_start(lk_engine_t *engine, lk_call_t *call, const lk_op_t *op)
{
    *call = (lk_call_t){.future.client = engine->client};
    lk_list_append(&engine->calls, &call->future.hook);
    call->op = engine->store->methods->submit(engine->store, op, on_answer, call);
}

lk_status_t lk_call(lk_engine_t *engine, lk_call_t *call, const lk_op_t *op)
{
    lk_call_start(engine, call, op);
    lk_future_await(&call->future);
    return lk_future_take(&call->future);
}

void lk_calls_close(lk_engine_t *engine)
{
    LK_LIST_EACH (hook, &engine->calls) {
        lk_call_t *call = LK_CONTAINER(hook, lk_call_t, future.hook);
        call->op->done = NULL;
        lk_future_resolve(&call->future, LK_CLOSED, "the client was closed");
    }
}
