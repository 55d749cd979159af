#include "os/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's read(), write() and close() are cancellation points, and syscall() is not. */

int lk_wakeup_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void lk_wakeup_raise(int fd)
{
    const int saved = errno;
    syscall(SYS_write, fd, &(eventfd_t){1}, sizeof(eventfd_t));
    errno = saved;
}

bool lk_wakeup_clear(int fd)
{
    return syscall(SYS_read, fd, &(eventfd_t){0}, sizeof(eventfd_t)) > 0;
}

void lk_wakeup_reopen(int fd)
{
    const int fresh = lk_wakeup_open();
    if (fresh < 0)
        return;
    dup3(fresh, fd, O_CLOEXEC);
    syscall(SYS_close, fresh);
}
