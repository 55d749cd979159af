/* Preloaded into a server to shift its wall clock by as many seconds as the link "clock-shift" in
 * its directory names. libfaketime cannot: it hangs inside the start-up of Redis's allocator. */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int gettimeofday(struct timeval *restrict now, __attribute__((unused)) void *restrict zone)
{
    char shift[32] = "";
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    if (readlink("clock-shift", shift, sizeof shift - 1) > 0)
        real.tv_sec += strtol(shift, NULL, 10);
    *now = (struct timeval){.tv_sec = real.tv_sec, .tv_usec = real.tv_nsec / 1000};
    return 0;
}
