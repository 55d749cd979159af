#include "core/client/cancel.h"

#include "base/error.h"
#include "os/fork.h"
#include "os/wakeup.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

struct lk_cancellation {
    atomic_uint references;
    atomic_bool set;
};

enum {
    LOG_LENGTH = 4096
};

static atomic_int bell = -1;

/* The latest cancellations, so that an engine need not look at all its waits for each. */
static _Atomic uint64_t log_count;
static struct {
    _Atomic uint64_t number; /* index + 1, once `cancel` is in place */
    const lk_cancel_t *_Atomic cancel;
} log_entries[LOG_LENGTH];

static void in_child(lk_fork_hook_t *hook)
{
    (void)hook;
    lk_wakeup_reopen(bell);
}

static bool open_bell(void)
{
    static lk_fork_hook_t hook = {.in_child = in_child};
    const int fresh = lk_wakeup_open();
    int none = -1;
    if (fresh < 0)
        return false;
    if (atomic_compare_exchange_strong(&bell, &none, fresh))
        lk_fork_register(&hook);
    else
        close(fresh);
    return true;
}

lk_cancel_t *lk_cancel_new(void)
{
    if (bell < 0 && !open_bell()) {
        lk_fail(LK_UNAVAILABLE, "cannot open a descriptor: %s", strerror(errno));
        return NULL;
    }
    lk_cancel_t *cancel = g_new(lk_cancel_t, 1);
    *cancel = (lk_cancel_t){.references = 1};
    return cancel;
}

void lk_cancel(lk_cancel_t *cancel)
{
    if (cancel == NULL || atomic_exchange(&cancel->set, true))
        return;
    const uint64_t index = log_count++;
    log_entries[index % LOG_LENGTH].cancel = cancel;
    log_entries[index % LOG_LENGTH].number = index + 1;
    lk_wakeup_raise(bell);
}

lk_cancel_t *lk_cancel_ref(lk_cancel_t *cancel)
{
    if (cancel != NULL)
        atomic_fetch_add(&cancel->references, 1);
    return cancel;
}

void lk_cancel_free(lk_cancel_t *cancel)
{
    if (cancel != NULL && atomic_fetch_sub(&cancel->references, 1) == 1)
        g_free(cancel);
}

bool lk_cancel_is_set(const lk_cancel_t *cancel)
{
    return cancel != NULL && atomic_load(&cancel->set);
}

uint64_t lk_cancel_count(void)
{
    return log_count;
}

const lk_cancel_t *lk_cancel_at(uint64_t index)
{
    if (log_entries[index % LOG_LENGTH].number != index + 1)
        return NULL;
    const lk_cancel_t *cancel = log_entries[index % LOG_LENGTH].cancel;
    return log_count - index <= LOG_LENGTH ? cancel : NULL;
}

int lk_cancel_fd(void)
{
    return bell;
}
