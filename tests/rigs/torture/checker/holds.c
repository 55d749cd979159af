/* Of two conflicting holds, the one with the smaller token must have had its last good check before
 * the other's first. So one walk in token order, remembering each mode's latest, checks them all.
 */
#include "checker.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef const record_t *const *cursor_t;

static bool conflict(family_t family, int one, int other)
{
    enum {
        INTEND_SHARED,
        INTEND_EXCLUSIVE,
        SHARED,
        EXCLUSIVE
    };
    switch (family) {
    case FAMILY_READ_WRITE:
        return one == 1 || other == 1;
    case FAMILY_SEMAPHORE:
        return (one + 1) + (other + 1) > SEMAPHORE_PERMITS;
    case FAMILY_INTENTION:
        return MAX(one, other) == EXCLUSIVE ||
               (MIN(one, other) == INTEND_EXCLUSIVE && MAX(one, other) == SHARED);
    case FAMILY_RANGE:
        return one <= other + 1 && other <= one + 1;
    default:
        return true;
    }
}

static void report_pair(const char *promise, const record_t *one, const record_t *other)
{
    report(promise, one, other, MIN(one->began, other->began), MAX(one->first, other->first));
}

/* Whether `later` came and went between two of the other's good checks. */
static bool went_unseen(const record_t *earlier, const record_t *later)
{
    return earlier->token < later->token && earlier->gap_from < later->first &&
           later->last < earlier->gap_to;
}

static void report_unseen(const record_t *earlier, const record_t *later)
{
    report("unseen", earlier, later, MIN(earlier->began, later->began), earlier->gap_to);
}

/* `earlier` has the smaller token, or the same. */
static void check_pair(const record_t *earlier, const record_t *later)
{
    if (earlier->last > later->first && went_unseen(earlier, later))
        report_unseen(earlier, later);
    else if (earlier->last > later->first)
        report_pair(later->last > earlier->first ? "exclusion" : "token", earlier, later);
    else if (earlier->token == later->token && later->entry != ENTRY_INHERIT)
        report_pair("token", earlier, later);
}

static size_t check_order(cursor_t from, cursor_t to)
{
    const record_t *last_good[MODES_MAX] = {0}, *last_asked[MODES_MAX] = {0}, *sighting = NULL;
    size_t queued = 0;
    for (cursor_t at = from; at < to; at++) {
        const record_t *hold = *at;
        if (hold->entry == ENTRY_SIGHTING) {
            if (!sighting || sighting->token != hold->token || hold->returned < sighting->returned)
                sighting = hold;
            continue;
        }
        const bool asked = hold->entry != ENTRY_INHERIT;
        const bool seen = asked && sighting && sighting->token == hold->token;
        queued += seen;
        for (int mode = 0; mode < MODES_MAX; mode++) {
            if (!last_good[mode] || !conflict(hold->family, mode, hold->mode))
                continue;
            check_pair(last_good[mode], hold);
            if (seen && last_asked[mode] && last_asked[mode]->began > sighting->returned)
                report_pair("queue", last_asked[mode], hold);
        }
        if (!last_good[hold->mode] || hold->last > last_good[hold->mode]->last)
            last_good[hold->mode] = hold;
        if (asked && (!last_asked[hold->mode] || hold->began > last_asked[hold->mode]->began))
            last_asked[hold->mode] = hold;
    }
    return queued;
}

static int by_first(const void *a, const void *b)
{
    return COMPARE((*(cursor_t)a)->first, (*(cursor_t)b)->first);
}

/* Permits can add up to too many though no two holds conflict. */
static void check_capacity(cursor_t from, cursor_t to)
{
    g_autoptr(GPtrArray) present = g_ptr_array_new();
    for (cursor_t at = from; at < to; at++) {
        const record_t *hold = *at, *oldest = hold, *absent = NULL;
        if (hold->entry == ENTRY_SIGHTING || hold->last < hold->first)
            continue;
        int permits = hold->mode + 1, absent_permits = 0;
        for (guint i = present->len; i-- > 0;) {
            const record_t *other = present->pdata[i];
            if (other->last <= hold->first) {
                g_ptr_array_remove_index_fast(present, i);
                continue;
            }
            permits += other->mode + 1;
            if (went_unseen(other, hold)) {
                absent = other;
                absent_permits += other->mode + 1;
            }
            oldest = other->began < oldest->began || oldest == hold ? other : oldest;
        }
        if (permits - absent_permits > SEMAPHORE_PERMITS)
            report_pair("capacity", oldest, hold);
        else if (absent && permits > SEMAPHORE_PERMITS)
            report_unseen(absent, hold);
        g_ptr_array_add(present, (void *)hold);
    }
}

/* A sighting has no `first`, so it comes before the hold that it became. */
static int by_token(const void *a, const void *b)
{
    const record_t *one = *(cursor_t)a, *other = *(cursor_t)b;
    return one->token != other->token ? COMPARE(one->token, other->token) : by_first(a, b);
}

static size_t check_lock(GPtrArray *records)
{
    const cursor_t from = (cursor_t)records->pdata, to = from + records->len;
    g_ptr_array_sort(records, by_token);
    const size_t queued = check_order(from, to);
    if ((*from)->family == FAMILY_SEMAPHORE) {
        g_ptr_array_sort(records, by_first);
        check_capacity(from, to);
    }
    return queued;
}

size_t check_holds(const GPtrArray *records)
{
    static GPtrArray *locks[FAMILY_COUNT][UINT16_MAX + 1];
    g_autoptr(GPtrArray) used = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < records->len; i++) {
        const record_t *record = records->pdata[i];
        GPtrArray **lock = &locks[record->family][record->name];
        if (!*lock)
            g_ptr_array_add(used, *lock = g_ptr_array_new());
        g_ptr_array_add(*lock, records->pdata[i]);
    }
    size_t queued = 0;
    for (guint i = 0; i < used->len; i++)
        queued += check_lock(used->pdata[i]);
    return queued;
}
