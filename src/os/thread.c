#include "os/thread.h"

#include <signal.h>
#include <string.h>

lk_status_t lk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                            lk_error_t *error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(thread, NULL, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0)
        return lk_error_set(error, LK_UNAVAILABLE, "cannot start a thread: %s", strerror(failure));
    pthread_setname_np(*thread, name);
    return LK_OK;
}
