/* Builds an engine from its parts, and takes it apart. Under the mutex. */
#ifndef LK_CORE_API_ENGINE_H
#define LK_CORE_API_ENGINE_H

#include "core/client/client.h"

/* NULL, with the thread's error set, on failure. */
lk_engine_t *lk_engine_new(lk_client_t *client);

/* Once no claim or operation is left. Runs the callbacks that are due, stops the threads and clears
 * the client's engine. Drops the mutex meanwhile. */
void lk_engine_free(lk_engine_t *engine);

#endif
