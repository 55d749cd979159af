#include "os/fork.h"

static pthread_once_t installed = PTHREAD_ONCE_INIT;
static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static lk_list_t guards = {&guards, &guards};

static void before_fork(void)
{
    pthread_mutex_lock(&registry);
    LK_LIST_EACH (hook, &guards) {
        const lk_fork_guard_t *guard = LK_CONTAINER(hook, lk_fork_guard_t, hook);
        if (guard->mutex != NULL)
            pthread_mutex_lock(guard->mutex);
    }
}

static void after_fork(void)
{
    LK_LIST_EACH (hook, &guards) {
        const lk_fork_guard_t *guard = LK_CONTAINER(hook, lk_fork_guard_t, hook);
        if (guard->mutex != NULL)
            pthread_mutex_unlock(guard->mutex);
    }
    pthread_mutex_unlock(&registry);
}

static void in_child(void)
{
    LK_LIST_EACH (hook, &guards) {
        lk_fork_guard_t *guard = LK_CONTAINER(hook, lk_fork_guard_t, hook);
        guard->in_child(guard);
    }
    after_fork();
}

static void install(void)
{
    pthread_atfork(before_fork, after_fork, in_child);
}

void lk_fork_block(void)
{
    pthread_once(&installed, install);
    pthread_mutex_lock(&registry);
}

void lk_fork_unblock(void)
{
    pthread_mutex_unlock(&registry);
}

void lk_fork_register(lk_fork_guard_t *guard)
{
    lk_fork_block();
    lk_list_append(&guards, &guard->hook);
    lk_fork_unblock();
}

void lk_fork_unregister(lk_fork_guard_t *guard)
{
    lk_fork_block();
    lk_list_remove(&guard->hook);
    lk_fork_unblock();
}
