#include "base/clock.h"

#include <time.h>

lk_time_t lk_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * LK_SECOND + now.tv_nsec;
}
