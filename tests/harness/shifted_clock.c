/* Preloaded into a server to shift its wall clock by as many milliseconds as the link "clock-shift"
 * in its directory names. libfaketime cannot: it hangs inside the start-up of Redis's allocator. */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int gettimeofday(struct timeval *restrict now, __attribute__((unused)) void *restrict zone)
{
    char shift[32] = "";
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    long long now_us = real.tv_sec * 1000000LL + real.tv_nsec / 1000;
    if (readlink("clock-shift", shift, sizeof shift - 1) > 0)
        now_us += strtoll(shift, NULL, 10) * 1000;
    *now = (struct timeval){.tv_sec = now_us / 1000000, .tv_usec = now_us % 1000000};
    return 0;
}
