#include "core/multi/multi.h"

#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For a comparison function: returns unless this criterion is a tie. */
#define ORDER_BY(comparison)                                                                       \
    do {                                                                                           \
        const int order = (comparison);                                                            \
        if (order != 0)                                                                            \
            return order;                                                                          \
    } while (0)

typedef struct lk_multi_member member_t;

int lk_multi_compare_names(const lk_lock_t *a, const lk_lock_t *b)
{
    const lk_settings_t *one = &lk_lock_client(a)->settings;
    const lk_settings_t *other = &lk_lock_client(b)->settings;
    ORDER_BY(strcmp(a->subject.name, b->subject.name));
    ORDER_BY(g_strcmp0(one->prefix, other->prefix));
    ORDER_BY(COMPARE(one->format, other->format));
    ORDER_BY(COMPARE(one->database, other->database));
    ORDER_BY(g_strcmp0(one->service, other->service));
    ORDER_BY(COMPARE(one->addresses->port, other->addresses->port));
    return strcmp(one->addresses->host, other->addresses->host);
}

/* Orders by all that makes two handles one claim, but for the mode. */
static int compare_subjects(const lk_lock_t *a, const lk_lock_t *b)
{
    ORDER_BY(lk_multi_compare_names(a, b));
    ORDER_BY(COMPARE(a->type->spec.fingerprint, b->type->spec.fingerprint));
    ORDER_BY(COMPARE(a->subject.capacity, b->subject.capacity));
    return strcmp(a->subject.arg, b->subject.arg);
}

static int compare_claims(const lk_lock_t *a, const lk_lock_t *b)
{
    ORDER_BY(compare_subjects(a, b));
    return COMPARE(a->subject.mode, b->subject.mode);
}

static int in_taking_order(const void *a, const void *b)
{
    const member_t *one = a;
    const member_t *other = b;
    ORDER_BY(compare_claims(one->lock, other->lock));
    return COMPARE(one->listed_at, other->listed_at);
}

static bool add_member(lk_multi_t *multi, lk_lock_t *lock)
{
    if (multi->count == LK_MULTI_MAX)
        return false;
    multi->members[multi->count] = (member_t){lock, multi->count};
    multi->count++;
    return true;
}

static lk_status_t flatten(lk_multi_t *multi, lk_lock_t *const *locks, size_t count)
{
    bool fits = locks != NULL && count >= 1 && count <= LK_MULTI_MAX;
    for (size_t i = 0; fits && i < count; i++) {
        if (locks[i] == NULL)
            return lk_fail(LK_INVALID, "member %zu of the multi-lock is NULL", i);
        const lk_multi_t *inner = locks[i]->multi;
        const size_t base = multi->count;
        for (size_t j = 0; fits && j < (inner != NULL ? inner->count : 1); j++) {
            fits = add_member(multi, inner != NULL ? inner->members[j].lock : locks[i]);
            if (fits && inner != NULL)
                multi->members[base + j].listed_at = base + inner->members[j].listed_at;
        }
    }
    return fits ? LK_OK : lk_fail(LK_INVALID, "a multi-lock has 1 to %d members", LK_MULTI_MAX);
}

/* Whether a sorted member repeats the one before, or a neighbour on its name covers it. */
static bool is_redundant(const lk_multi_t *multi, size_t index)
{
    const lk_lock_t *lock = multi->members[index].lock;
    if (index > 0 && compare_claims(multi->members[index - 1].lock, lock) == 0)
        return true;
    if (!lock->type->downgrades || lock->subject.mode != lock->type->downgrade_to)
        return false;
    while (index > 0 && compare_subjects(multi->members[index - 1].lock, lock) == 0)
        index--;
    for (; index < multi->count && compare_subjects(multi->members[index].lock, lock) == 0; index++)
        if (multi->members[index].lock->subject.mode == lock->type->downgrade_from)
            return true;
    return false;
}

/* A copy without the redundant members, numbered afresh in the order listed. */
static lk_multi_t *collapse(const lk_multi_t *sorted)
{
    lk_multi_t *multi = g_malloc(sizeof *multi + sorted->count * sizeof(member_t));
    multi->count = 0;
    size_t *kept_before = g_new0(size_t, sorted->count + 1);
    for (size_t i = 0; i < sorted->count; i++) {
        if (is_redundant(sorted, i))
            continue;
        multi->members[multi->count++] = sorted->members[i];
        kept_before[sorted->members[i].listed_at + 1] = 1;
        lk_lock_ref(sorted->members[i].lock);
    }
    for (size_t i = 1; i < sorted->count; i++)
        kept_before[i] += kept_before[i - 1];
    for (size_t i = 0; i < multi->count; i++)
        multi->members[i].listed_at = kept_before[multi->members[i].listed_at];
    g_free(kept_before);
    return multi;
}

/* Two multi-locks with the same members get the same name, and so are one lock to a thread. */
static char *digest(const lk_multi_t *multi)
{
    lk_fork_block();
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < multi->count; i++) {
        const lk_lock_t *lock = multi->members[i].lock;
        const uintptr_t identity[] = {(uintptr_t)lock->type, lock->subject.mode,
                                      lock->subject.capacity};
        g_checksum_update(checksum, (const guchar *)identity, sizeof identity);
        g_checksum_update(checksum, (const guchar *)lock->text,
                          lock->subject.name_length + lock->subject.arg_length + 2);
    }
    char *name = g_strdup(g_checksum_get_string(checksum));
    g_checksum_free(checksum);
    lk_fork_unblock();
    return name;
}

lk_lock_t *lk_multi_new(lk_lock_t *const *locks, size_t count)
{
    lk_multi_t *listed = g_malloc(sizeof *listed + LK_MULTI_MAX * sizeof(member_t));
    listed->count = 0;
    lk_lock_t *lock = NULL;
    if (flatten(listed, locks, count) == LK_OK) {
        qsort(listed->members, listed->count, sizeof(member_t), in_taking_order);
        lk_multi_t *multi = collapse(listed);
        g_autofree char *name = digest(multi);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): collapsing leaves at least one */
        lock = lk_lock_new(multi->members[0].lock->type, name, 0, "", 0);
        lock->multi = multi;
    }
    g_free(listed);
    return lock;
}
