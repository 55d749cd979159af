#include "os/fork.h"

static pthread_once_t installed = PTHREAD_ONCE_INIT;
static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static lk_list_t hooks = {&hooks, &hooks};

static void before_fork(void)
{
    pthread_mutex_lock(&registry);
    LK_LIST_EACH (entry, &hooks) {
        const lk_fork_hook_t *hook = LK_CONTAINER(entry, lk_fork_hook_t, entry);
        if (hook->mutex != NULL)
            pthread_mutex_lock(hook->mutex);
    }
}

static void after_fork(void)
{
    LK_LIST_EACH (entry, &hooks) {
        const lk_fork_hook_t *hook = LK_CONTAINER(entry, lk_fork_hook_t, entry);
        if (hook->mutex != NULL)
            pthread_mutex_unlock(hook->mutex);
    }
    pthread_mutex_unlock(&registry);
}

static void in_child(void)
{
    LK_LIST_EACH (entry, &hooks) {
        lk_fork_hook_t *hook = LK_CONTAINER(entry, lk_fork_hook_t, entry);
        hook->in_child(hook);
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

void lk_fork_register(lk_fork_hook_t *hook)
{
    lk_fork_block();
    lk_list_append(&hooks, &hook->entry);
    lk_fork_unblock();
}

void lk_fork_unregister(lk_fork_hook_t *hook)
{
    lk_fork_block();
    lk_list_remove(&hook->entry);
    lk_fork_unblock();
}
