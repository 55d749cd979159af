/* Keeps fork() from copying the process while the library is halfway through something. glib's
 * slice allocator has a lock of its own, so every glib container is made, changed and freed either
 * under a registered mutex or between lk_fork_block() and lk_fork_unblock(). g_strerror() has
 * another, and may print, so it is not for the library. */
#ifndef LK_OS_FORK_H
#define LK_OS_FORK_H

#include "base/list.h"

#include <pthread.h>

/* Not recursive. Never called with a registered mutex held. */
void lk_fork_block(void);
void lk_fork_unblock(void);

typedef struct lk_fork_hook {
    lk_list_t entry;
    pthread_mutex_t *mutex;                      /* held across fork(); may be NULL */
    void (*in_child)(struct lk_fork_hook *hook); /* async-signal-safe calls only */
} lk_fork_hook_t;

/* Neither is called with a registered mutex held. */
void lk_fork_register(lk_fork_hook_t *hook);
void lk_fork_unregister(lk_fork_hook_t *hook);

#endif
