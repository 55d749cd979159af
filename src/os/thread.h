/* The library's own threads. */
#ifndef LK_OS_THREAD_H
#define LK_OS_THREAD_H

#include "base/error.h"

#include <pthread.h>

/* Starts a joinable thread with every signal blocked. `name` has at most 15 bytes. */
lk_status_t lk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                            lk_error_t *error);

#endif
