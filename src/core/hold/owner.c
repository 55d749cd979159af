#include "core/hold/owner.h"

#include "core/hold/release.h"
#include "core/multi/group.h"

#include <unistd.h>

typedef struct entry {
    lk_lock_t *lock;
    lk_hold_t *hold; /* shared with another entry while a writer also reads */
    unsigned count;
    struct entry *older; /* the thread's next entry on the same name */
} entry_t;

typedef struct owner {
    GHashTable *entries; /* the set of each name's newest */
    uint32_t thread;
} owner_t;

static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static _Thread_local owner_t self;

static guint hash_entry(const void *entry)
{
    return ((const entry_t *)entry)->lock->name_hash;
}

static gboolean same_name(const void *a, const void *b)
{
    return lk_lock_same_name(((const entry_t *)a)->lock, ((const entry_t *)b)->lock);
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    lk_owner_release_all(NULL);
    lk_fork_block();
    g_clear_pointer(&self.entries, g_hash_table_destroy);
    lk_fork_unblock();
}

static void in_child(lk_fork_hook_t *hook)
{
    (void)hook;
    self.thread = (uint32_t)gettid();
}

static void prepare(void)
{
    static lk_fork_hook_t hook = {.in_child = in_child};
    pthread_key_create(&exit_key, on_thread_exit);
    lk_fork_register(&hook);
}

static void become_owner(void)
{
    pthread_once(&prepared, prepare);
    pthread_setspecific(exit_key, &self);
    self.thread = (uint32_t)gettid();
    lk_fork_block();
    self.entries = g_hash_table_new(hash_entry, same_name);
    lk_fork_unblock();
}

static entry_t *newest_on(lk_lock_t *lock)
{
    const entry_t probe = {.lock = lock};
    return self.entries != NULL && lock != NULL ? g_hash_table_lookup(self.entries, &probe) : NULL;
}

/* With a NULL hold, the newest. */
static entry_t *entry_for(lk_lock_t *lock, const lk_hold_t *hold)
{
    entry_t *entry = newest_on(lock);
    while (entry != NULL &&
           (!lk_lock_same_claim(entry->lock, lock) || (hold != NULL && entry->hold != hold)))
        entry = entry->older;
    return entry;
}

/* Takes over a reference to the hold. */
static void add_entry(lk_lock_t *lock, lk_hold_t *hold)
{
    entry_t *entry = g_new(entry_t, 1);
    *entry = (entry_t){lk_lock_ref(lock), hold, 1, newest_on(lock)};
    g_hash_table_add(self.entries, entry);
}

/* Returns the entry's reference to its hold. */
static lk_hold_t *remove_entry(entry_t *entry)
{
    entry_t *newer = newest_on(entry->lock);
    if (newer == entry && entry->older != NULL)
        g_hash_table_add(self.entries, entry->older);
    else if (newer == entry)
        g_hash_table_remove(self.entries, entry);
    for (; newer != entry && newer != NULL; newer = newer->older)
        if (newer->older == entry)
            newer->older = entry->older;
    lk_hold_t *hold = entry->hold;
    lk_lock_free(entry->lock);
    g_free(entry);
    return hold;
}

static bool conflicts_by_table(const lk_lock_t *held, const lk_lock_t *wanted)
{
    const lk_type_spec_t *kind = &held->type->kind;
    return held->type == wanted->type && kind->rule == NULL &&
           (kind->conflicts[held->subject.mode] >> wanted->subject.mode & 1) != 0;
}

/* Serves the lock from what the thread holds, if it can: `*hold` is then that hold. */
static lk_status_t reenter(lk_lock_t *lock, lk_hold_t **hold)
{
    entry_t *serving = NULL;
    const entry_t *in_the_way = NULL;
    for (entry_t *entry = newest_on(lock); entry != NULL; entry = entry->older) {
        if (lock->subject.capacity == 0 && lk_lock_same_claim(entry->lock, lock)) {
            serving = entry;
            break;
        }
        if (lk_lock_covers(entry->lock, lock))
            serving = entry;
        else if (conflicts_by_table(entry->lock, lock))
            in_the_way = entry;
    }
    *hold = NULL;
    if (serving == NULL && in_the_way != NULL)
        return lk_fail(LK_DEADLOCK,
                       "\"%.200s\": this thread holds it as %s and would wait on itself for %s",
                       lock->subject.name, lock->type->kind.modes[in_the_way->lock->subject.mode],
                       lock->type->kind.modes[lock->subject.mode]);
    if (serving == NULL)
        return LK_OK;
    if (lk_hold_check(serving->hold) == LK_LOST)
        return LK_LOST;
    if (serving->count == UINT_MAX)
        return lk_fail(LK_INVALID, "\"%.200s\": the hold count is at its limit",
                       lock->subject.name);
    *hold = serving->hold;
    if (lk_lock_same_claim(serving->lock, lock))
        serving->count++;
    else
        add_entry(lock, lk_hold_ref(serving->hold));
    return LK_OK;
}

static lk_tickets_t own_tickets(lk_lock_t *lock)
{
    lk_tickets_t tickets = {0};
    for (const entry_t *entry = newest_on(lock); entry != NULL; entry = entry->older)
        lk_tickets_add(&tickets, entry->hold);
    return tickets;
}

/* Takes one off the count. If that leaves a hold with no entry, `*ended` is the reference to it. */
static lk_status_t count_down(entry_t *entry, lk_hold_t **ended)
{
    *ended = NULL;
    if (--entry->count > 0)
        return lk_hold_check(entry->hold) == LK_LOST ? LK_LOST : LK_OK;
    const entry_t *sharer = newest_on(entry->lock);
    while (sharer != NULL && (sharer == entry || sharer->hold != entry->hold))
        sharer = sharer->older;
    const bool downgrades = sharer != NULL && lk_lock_covers(entry->lock, sharer->lock);
    lk_hold_t *hold = remove_entry(entry);
    if (sharer == NULL) {
        *ended = hold;
        return LK_OK;
    }
    lk_status_t status = lk_hold_check(hold) == LK_LOST ? LK_LOST : LK_OK;
    if (status == LK_OK && downgrades)
        status = lk_downgrade(hold);
    lk_hold_unref(hold);
    return status;
}

/* Unlocks, in one batch, the members that a multi-lock's hold has, and frees it. */
static lk_status_t unlock_members(lk_hold_t *whole, lk_time_t give_up_at)
{
    const lk_group_t *group = whole->lock->group;
    g_autofree lk_hold_t **ended = g_new(lk_hold_t *, group->count);
    size_t count = 0;
    lk_status_t status = LK_OK;
    for (size_t i = 0; i < group->count; i++) {
        lk_hold_t *member = whole->members[group->members[i].listed_at];
        if (member == NULL)
            continue;
        entry_t *entry = entry_for(group->members[i].lock, member);
        lk_client_lock(lk_hold_client(member));
        lk_listener_detach(whole, group->members[i].listed_at);
        lk_client_unlock(lk_hold_client(member));
        /* With no entry it has been unlocked singly, or its client has been closed. */
        const lk_status_t own =
            entry != NULL ? count_down(entry, &ended[count]) : lk_hold_check(member);
        count += entry != NULL && ended[count] != NULL;
        status = status == LK_OK ? own : status;
    }
    const lk_status_t released = lk_release_all(ended, count, give_up_at);
    lk_listener_await(whole);
    for (size_t i = 0; i < count; i++) {
        lk_listener_await(ended[i]);
        lk_hold_unref(ended[i]);
    }
    lk_hold_unref(whole);
    return released != LK_OK ? released : status;
}

/* The members are the thread's own too, so that it can re-enter them singly. */
static lk_status_t lock_group(lk_lock_t *lock, const lk_terms_t *terms)
{
    const lk_group_t *group = lock->group;
    lk_hold_t *whole = lk_hold_new_whole(lock, &terms->options);
    lk_tickets_t *tickets = g_new0(lk_tickets_t, group->count);
    bool *fresh = g_new0(bool, group->count);
    lk_status_t status = LK_OK;
    for (size_t i = 0; i < group->count && status == LK_OK; i++) {
        const struct lk_member *member = &group->members[i];
        lk_hold_t *hold = NULL;
        status = reenter(member->lock, &hold);
        fresh[i] = hold == NULL;
        if (hold != NULL)
            whole->members[member->listed_at] = lk_hold_ref(hold);
        else
            tickets[member->listed_at] = own_tickets(member->lock);
    }
    if (status == LK_OK)
        status = lk_group_acquire(whole, terms, tickets);
    for (size_t i = 0; i < group->count; i++) {
        const struct lk_member *member = &group->members[i];
        lk_hold_t *hold = whole->members[member->listed_at];
        g_free(tickets[i].items);
        if (status == LK_OK && fresh[i]) {
            add_entry(member->lock, lk_hold_ref(hold));
        } else if (status == LK_OK) {
            lk_client_lock(lk_hold_client(hold));
            lk_listener_attach(whole, member->listed_at);
            lk_client_unlock(lk_hold_client(hold));
        }
    }
    g_free(tickets);
    g_free(fresh);
    /* A member that the thread already had may have been lost during the wait. */
    if (status == LK_OK && lk_hold_check(whole) == LK_LOST)
        status = LK_LOST;
    if (status == LK_OK) {
        add_entry(lock, whole);
        return LK_OK;
    }
    const lk_error_t cause = *lk_thread_error();
    unlock_members(whole, 0);
    *lk_thread_error() = cause;
    return status;
}

lk_status_t lk_lock_with(lk_lock_t *lock, const lk_options_t *options)
{
    lk_hold_t *hold = NULL;
    lk_status_t status = reenter(lock, &hold);
    if (status != LK_OK || hold != NULL)
        return status;
    lk_terms_t terms;
    if (lk_terms_init(&terms, lock, options) != LK_OK)
        return LK_INVALID;
    if (self.entries == NULL)
        become_owner();
    terms.thread = self.thread;
    if (lock->group != NULL)
        return lock_group(lock, &terms);

    lk_request_t request;
    lk_request_init(&request, lock, &terms);
    request.own_tickets = own_tickets(lock);
    status = lk_request_run(&request);
    g_free(request.own_tickets.items);
    if (status == LK_OK)
        add_entry(request.hold->lock, request.hold);
    return status;
}

lk_status_t lk_lock(lk_lock_t *lock)
{
    return lk_lock_with(lock, NULL);
}

lk_status_t lk_trylock(lk_lock_t *lock, int64_t wait_ms)
{
    lk_options_t options = LK_OPTIONS_INIT;
    options.wait_ms = wait_ms;
    return lk_lock_with(lock, &options);
}

lk_status_t lk_unlock_hold(lk_lock_t *lock, const lk_hold_t *hold)
{
    if (lk_check_handle(lock) != LK_OK)
        return LK_INVALID;
    entry_t *entry = entry_for(lock, hold);
    if (entry == NULL)
        return lk_fail(LK_NOT_OWNER, "this thread does not hold \"%.200s\"",
                       lock->group != NULL ? "the multi-lock" : lock->subject.name);
    lk_hold_t *ended = NULL;
    const lk_status_t status = count_down(entry, &ended);
    if (ended == NULL)
        return status;
    return ended->lock->group != NULL ? unlock_members(ended, LK_NEVER) : lk_release(ended);
}

lk_status_t lk_unlock(lk_lock_t *lock)
{
    return lk_unlock_hold(lock, NULL);
}

unsigned lk_hold_count(lk_lock_t *lock)
{
    unsigned count = 0;
    for (const entry_t *entry = newest_on(lock); entry != NULL; entry = entry->older)
        count += lk_lock_same_claim(entry->lock, lock) ? entry->count : 0;
    return count;
}

const lk_hold_t *lk_current_hold(lk_lock_t *lock)
{
    const entry_t *entry = entry_for(lock, NULL);
    return entry != NULL ? entry->hold : NULL;
}

static bool is_all_on(const lk_lock_t *lock, const lk_client_t *client)
{
    for (size_t i = 0; lock->group != NULL && i < lock->group->count; i++)
        if (lk_lock_client(lock->group->members[i].lock) != client)
            return false;
    return lk_lock_client(lock) == client;
}

/* At thread exit `client` is NULL, for all of them, and Redis is waited for: whoever joins the
 * thread expects its locks to be free. */
void lk_owner_release_all(const lk_client_t *client)
{
    guint names = 0;
    g_autofree void **newest =
        self.entries != NULL ? g_hash_table_get_keys_as_array(self.entries, &names) : NULL;
    size_t total = 0;
    for (guint i = 0; i < names; i++)
        for (const entry_t *entry = newest[i]; entry != NULL; entry = entry->older)
            total++;

    g_autofree lk_hold_t **holds = g_new(lk_hold_t *, total);
    size_t singles = 0;
    size_t wholes_from = total;
    for (guint i = 0; i < names; i++) {
        for (entry_t *entry = newest[i], *older = NULL; entry != NULL; entry = older) {
            older = entry->older;
            if (client == NULL || is_all_on(entry->lock, client)) {
                const size_t slot = entry->lock->group != NULL ? --wholes_from : singles++;
                holds[slot] = remove_entry(entry);
            }
        }
    }
    lk_release_all(holds, singles, client == NULL ? LK_NEVER : 0);
    for (size_t i = 0; i < total; i++)
        if (i < singles || i >= wholes_from)
            lk_hold_unref(holds[i]);
}
