/* An engine's waits that have an lk_cancel_t. Everything here needs the mutex. */
#ifndef LK_CORE_CLIENT_CANCELLABLE_H
#define LK_CORE_CLIENT_CANCELLABLE_H

#include "os/loop.h"

#include <latchkey/options.h>

typedef struct lk_cancellable lk_cancellable_t;

/* `end` is called from the loop for each wait that has been cancelled, and must remove it. */
lk_cancellable_t *lk_cancellable_new(lk_loop_t *loop, void (*end)(lk_list_t *wait));
void lk_cancellable_free(lk_cancellable_t *cancellable);

/* The caller then checks whether it is cancelled already. False if the kernel refuses the watch. */
bool lk_cancellable_add(lk_cancellable_t *cancellable, lk_cancel_t *cancel, lk_list_t *wait);

/* Does nothing if it was not added. */
void lk_cancellable_remove(lk_cancellable_t *cancellable, const lk_cancel_t *cancel,
                           lk_list_t *wait);

#endif
