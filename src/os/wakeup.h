/* A descriptor that one thread makes readable to wake another: an eventfd. Each call here is
 * async-signal-safe, and none is a cancellation point. */
#ifndef LK_OS_WAKEUP_H
#define LK_OS_WAKEUP_H

#include <stdbool.h>

/* Non-blocking and close-on-exec. -1, with errno, on failure. */
int lk_wakeup_open(void);

/* Makes it readable, and leaves errno alone. */
void lk_wakeup_raise(int fd);

/* Makes it unreadable again. False if it was not raised. */
bool lk_wakeup_clear(int fd);

/* For a forked child: puts a descriptor of its own under the same number. */
void lk_wakeup_reopen(int fd);

#endif
