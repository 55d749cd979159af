/* An engine's requests that have an lk_cancel_t, which it ends when that is cancelled. Under the
 * mutex. */
#ifndef LK_CORE_CLIENT_CANCELLABLE_H
#define LK_CORE_CLIENT_CANCELLABLE_H

#include "core/claim/request.h"

/* The caller then checks whether it is cancelled already. False if the kernel refuses the watch. */
bool lk_cancellable_add(lk_engine_t *engine, lk_request_t *request);

/* Does nothing if it was not added. */
void lk_cancellable_remove(lk_engine_t *engine, lk_request_t *request);

#endif
