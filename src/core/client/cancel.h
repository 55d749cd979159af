/* Cancellation. lk_cancel() may run in a signal handler, so all it does is set a flag and ring one
 * descriptor of the process, which every engine with a cancellable wait is watching. */
#ifndef LK_CORE_CLIENT_CANCEL_H
#define LK_CORE_CLIENT_CANCEL_H

#include <latchkey/options.h>

/* Each accepts NULL. */
lk_cancel_t *lk_cancel_ref(lk_cancel_t *cancel);
bool lk_cancel_is_set(const lk_cancel_t *cancel);

/* How many objects the process has cancelled. */
uint64_t lk_cancel_count(void);

/* The address that cancellation number `index` (from 0) had, which is not to be followed. NULL if
 * it is too old, or too new, to be known. */
const lk_cancel_t *lk_cancel_at(uint64_t index);

/* Never read, so watch it edge-triggered. Open once any lk_cancel_t exists. */
int lk_cancel_fd(void);

#endif
