#include "core/client/call.h"

#include <string.h>

static void on_answer(lk_op_t *op, const lk_answer_t *answer)
{
    lk_call_t *call = op->owner;
    if (answer->outcome == LK_FAILED) {
        lk_future_resolve(&call->future, answer->error->status, answer->error->message);
        return;
    }
    call->outcome = answer->outcome;
    call->ticket = answer->ticket;
    call->number = answer->number;
    call->wait_ms = answer->wait_ms;
    call->uncertain = answer->uncertain;
    call->text_length = answer->text_length;
    if (answer->text_length > 0) {
        call->text = memcpy(g_malloc(answer->text_length + 1), answer->text, answer->text_length);
        call->text[answer->text_length] = '\0';
    }
    lk_future_resolve(&call->future, LK_OK, NULL);
}

void lk_call_start(lk_engine_t *engine, lk_call_t *call, lk_op_t *op)
{
    *call = (lk_call_t){.future.client = engine->client, .op = op};
    lk_list_append(&engine->calls, &call->future.hook);
    op->done = on_answer;
    op->owner = call;
    engine->store->methods->submit(engine->store, op);
}

lk_status_t lk_call(lk_engine_t *engine, lk_call_t *call, lk_op_t *op)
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
