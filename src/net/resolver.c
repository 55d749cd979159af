#include "net/resolver.h"

#include "os/thread.h"
#include "os/wakeup.h"

#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* One call of getaddrinfo(), owned by its thread. */
typedef struct lookup {
    lk_list_t hook;
    lk_list_t resolvers;
    char host[LK_HOST_SIZE];
} lookup_t;

/* Guards `lookups` and the resolvers that wait on them. Taken after a loop's mutex. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static lk_list_t lookups = {&lookups, &lookups};

/* A child has none of the threads, so it must not wait for their answers. */
static void forget_lookups(void)
{
    pthread_mutex_init(&mutex, NULL);
    lk_list_init(&lookups);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_lookups);
}

static int look_up(const char *host, int flags, struct addrinfo **found)
{
    const struct addrinfo hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    *found = NULL;
    return getaddrinfo(host, NULL, &hints, found);
}

static void take_sockaddrs(lk_resolver_t *resolver, const struct addrinfo *found)
{
    for (; found && resolver->count < LK_SOCKADDRS_MAX; found = found->ai_next) {
        lk_sockaddr_t *target = &resolver->sockaddrs[resolver->count++];
        memcpy(&target->local, found->ai_addr, found->ai_addrlen);
        target->length = found->ai_addrlen;
        if (found->ai_family == AF_INET6)
            target->v6.sin6_port = htons(resolver->port);
        else
            target->v4.sin_port = htons(resolver->port);
    }
}

static void take_path(lk_resolver_t *resolver, const char *path)
{
    lk_sockaddr_t *target = &resolver->sockaddrs[0];
    *target = (lk_sockaddr_t){.local.sun_family = AF_UNIX, .length = sizeof target->local};
    const size_t room = sizeof target->local.sun_path;
    if (g_strlcpy(target->local.sun_path, path, room) < room)
        resolver->count = 1;
    else
        lk_error_set(&resolver->error, LK_INVALID, "the socket's path is too long");
}

static void set_failure(lk_resolver_t *resolver, const char *cause)
{
    lk_error_set(&resolver->error, LK_UNAVAILABLE, "cannot resolve the name: %s", cause);
}

static void *run_lookup(void *data)
{
    lookup_t *lookup = data;
    struct addrinfo *found = NULL;
    const int result = look_up(lookup->host, 0, &found);
    const char *cause = result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result);

    pthread_mutex_lock(&mutex);
    lk_list_remove(&lookup->hook);
    LK_LIST_EACH (hook, &lookup->resolvers) {
        lk_resolver_t *resolver = LK_CONTAINER(hook, lk_resolver_t, hook);
        lk_list_remove(hook);
        if (result == 0)
            take_sockaddrs(resolver, found);
        else
            set_failure(resolver, cause);
        lk_wakeup_raise(resolver->watch.fd);
    }
    pthread_mutex_unlock(&mutex);

    if (result == 0)
        freeaddrinfo(found);
    g_free(lookup);
    return NULL;
}

static lookup_t *find_or_start_lookup(const char *host, lk_error_t *error)
{
    LK_LIST_EACH (hook, &lookups) {
        lookup_t *lookup = LK_CONTAINER(hook, lookup_t, hook);
        if (strcmp(lookup->host, host) == 0)
            return lookup;
    }
    lookup_t *lookup = g_new0(lookup_t, 1);
    lk_list_init(&lookup->resolvers);
    g_strlcpy(lookup->host, host, sizeof lookup->host);
    pthread_t thread;
    if (lk_thread_start(&thread, "lk-resolver", run_lookup, lookup, error) != LK_OK) {
        g_free(lookup);
        return NULL;
    }
    pthread_detach(thread);
    lk_list_append(&lookups, &lookup->hook);
    return lookup;
}

static void on_answer(lk_fd_watch_t *watch, uint32_t events)
{
    (void)events;
    lk_resolver_t *resolver = LK_CONTAINER(watch, lk_resolver_t, watch);
    if (!lk_wakeup_clear(watch->fd))
        return;
    lk_resolver_cancel(resolver);
    resolver->done(resolver);
}

static bool await_lookup(lk_resolver_t *resolver, lk_loop_t *loop, const char *host)
{
    resolver->watch.ready = on_answer;
    resolver->watch.fd = lk_wakeup_open();
    if (resolver->watch.fd < 0) {
        set_failure(resolver, strerror(errno));
        return false;
    }
    resolver->loop = loop;
    if (!lk_loop_watch(loop, &resolver->watch, EPOLLIN)) {
        set_failure(resolver, strerror(errno));
        return false;
    }
    pthread_mutex_lock(&mutex);
    lookup_t *lookup = find_or_start_lookup(host, &resolver->error);
    if (lookup)
        lk_list_append(&lookup->resolvers, &resolver->hook);
    pthread_mutex_unlock(&mutex);
    return lookup != NULL;
}

bool lk_resolver_start(lk_resolver_t *resolver, lk_loop_t *loop, const lk_address_t *address)
{
    resolver->count = 0;
    resolver->port = address->port;
    struct addrinfo *found = NULL;
    if (address->port == 0) {
        take_path(resolver, address->host);
    } else if (look_up(address->host, AI_NUMERICHOST, &found) == 0) {
        take_sockaddrs(resolver, found);
        freeaddrinfo(found);
    } else if (await_lookup(resolver, loop, address->host)) {
        return false;
    }
    lk_resolver_cancel(resolver);
    return true;
}

void lk_resolver_cancel(lk_resolver_t *resolver)
{
    if (!resolver->loop)
        return;
    pthread_mutex_lock(&mutex);
    lk_list_remove(&resolver->hook);
    pthread_mutex_unlock(&mutex);
    lk_loop_watch(resolver->loop, &resolver->watch, 0);
    close(resolver->watch.fd);
    resolver->loop = NULL;
}
