/* A multi-lock's handle: its members, without duplicates, in an order that every process agrees on.
 * core/multi/group.c takes them. */
#include "core/multi/group.h"

#include <stdlib.h>
#include <string.h>

typedef struct lk_member member_t;

/* Orders by all that makes two handles one claim, but for the mode. */
static int compare_subjects(const lk_lock_t *a, const lk_lock_t *b)
{
    LK_ORDER_BY(lk_group_compare_names(a, b));
    LK_ORDER_BY(LK_COMPARE(a->type->kind.fingerprint, b->type->kind.fingerprint));
    LK_ORDER_BY(LK_COMPARE(a->subject.capacity, b->subject.capacity));
    return strcmp(a->subject.arg, b->subject.arg);
}

static int compare_claims(const lk_lock_t *a, const lk_lock_t *b)
{
    LK_ORDER_BY(compare_subjects(a, b));
    return LK_COMPARE(a->subject.mode, b->subject.mode);
}

static int in_taking_order(const void *a, const void *b)
{
    const member_t *one = a;
    const member_t *other = b;
    LK_ORDER_BY(compare_claims(one->lock, other->lock));
    return LK_COMPARE(one->listed_at, other->listed_at);
}

static bool add_member(lk_group_t *group, lk_lock_t *lock)
{
    if (group->count == LK_MULTI_MAX)
        return false;
    group->members[group->count] = (member_t){lock, group->count};
    group->count++;
    return true;
}

static lk_status_t flatten(lk_group_t *group, lk_lock_t *const *locks, size_t count)
{
    bool fits = locks != NULL && count >= 1 && count <= LK_MULTI_MAX;
    for (size_t i = 0; fits && i < count; i++) {
        if (locks[i] == NULL)
            return lk_fail(LK_INVALID, "member %zu of the multi-lock is NULL", i);
        const lk_group_t *inner = locks[i]->group;
        const size_t base = group->count;
        for (size_t j = 0; fits && j < (inner != NULL ? inner->count : 1); j++) {
            fits = add_member(group, inner != NULL ? inner->members[j].lock : locks[i]);
            if (fits && inner != NULL)
                group->members[base + j].listed_at = base + inner->members[j].listed_at;
        }
    }
    return fits ? LK_OK : lk_fail(LK_INVALID, "a multi-lock has 1 to %d members", LK_MULTI_MAX);
}

/* Whether a sorted member repeats the one before, or a neighbour on its name covers it. */
static bool is_redundant(const lk_group_t *group, size_t index)
{
    const lk_lock_t *lock = group->members[index].lock;
    if (index > 0 && compare_claims(group->members[index - 1].lock, lock) == 0)
        return true;
    if (!lock->type->downgrades || lock->subject.mode != lock->type->downgrade_to)
        return false;
    while (index > 0 && compare_subjects(group->members[index - 1].lock, lock) == 0)
        index--;
    for (; index < group->count && compare_subjects(group->members[index].lock, lock) == 0; index++)
        if (group->members[index].lock->subject.mode == lock->type->downgrade_from)
            return true;
    return false;
}

/* A copy without the redundant members, numbered afresh in the order listed. */
static lk_group_t *collapse(const lk_group_t *sorted)
{
    lk_group_t *group = g_malloc(sizeof *group + sorted->count * sizeof(member_t));
    group->count = 0;
    size_t *kept_before = g_new0(size_t, sorted->count + 1);
    for (size_t i = 0; i < sorted->count; i++) {
        if (is_redundant(sorted, i))
            continue;
        group->members[group->count++] = sorted->members[i];
        kept_before[sorted->members[i].listed_at + 1] = 1;
        lk_lock_ref(sorted->members[i].lock);
    }
    for (size_t i = 1; i < sorted->count; i++)
        kept_before[i] += kept_before[i - 1];
    for (size_t i = 0; i < group->count; i++)
        group->members[i].listed_at = kept_before[group->members[i].listed_at];
    g_free(kept_before);
    return group;
}

/* Two multi-locks with the same members get the same name, and so are one lock to a thread. */
static char *digest(const lk_group_t *group)
{
    lk_fork_block();
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < group->count; i++) {
        const lk_lock_t *lock = group->members[i].lock;
        const uintptr_t terms[] = {(uintptr_t)lock->type, lock->subject.mode,
                                   lock->subject.capacity};
        g_checksum_update(checksum, (const guchar *)terms, sizeof terms);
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
    lk_group_t *listed = g_malloc(sizeof *listed + LK_MULTI_MAX * sizeof(member_t));
    listed->count = 0;
    lk_lock_t *multi = NULL;
    if (flatten(listed, locks, count) == LK_OK) {
        qsort(listed->members, listed->count, sizeof(member_t), in_taking_order);
        lk_group_t *group = collapse(listed);
        g_autofree char *name = digest(group);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): collapsing leaves at least one */
        multi = lk_lock_new(group->members[0].lock->type, name, 0, "", 0);
        multi->group = group;
    }
    g_free(listed);
    return multi;
}
