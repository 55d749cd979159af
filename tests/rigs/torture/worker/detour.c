#include "detour.h"

#include <glib.h>
#include <netinet/in.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

int real_connect(int fd, const void *address, socklen_t length) __asm__("__real_connect");
int detour_connect(int fd, const void *address, socklen_t length) __asm__("__wrap_connect");
int real_clock(clockid_t clock, struct timespec *now) __asm__("__real_clock_gettime");
int detour_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

static in_port_t proxy_for[UINT16_MAX + 1];

void detour_set(const char *ports)
{
    g_auto(GStrv) words = g_strsplit_set(ports, ":,", -1);
    for (char **word = words; word[0] && word[1]; word += 2)
        proxy_for[(in_port_t)g_ascii_strtoull(word[0], NULL, 10)] =
            (in_port_t)g_ascii_strtoull(word[1], NULL, 10);
}

int detour_connect(int fd, const void *address, socklen_t length)
{
    if (((const struct sockaddr *)address)->sa_family != AF_INET)
        return real_connect(fd, address, length);
    struct sockaddr_in proxy = *(const struct sockaddr_in *)address;
    proxy.sin_port = htons(proxy_for[ntohs(proxy.sin_port)]);
    return real_connect(fd, &proxy, sizeof proxy);
}

/* The harness's preload shifts only gettimeofday(). */
int detour_clock(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_REALTIME)
        return real_clock(clock, now);
    struct timeval shifted;
    const int result = gettimeofday(&shifted, NULL);
    TIMEVAL_TO_TIMESPEC(&shifted, now);
    return result;
}
