/* The checker judges journals by the documented promises alone. It shares no code with the library,
 * and only the layout of a record with the workers. */
#ifndef TORTURE_CHECKER_H
#define TORTURE_CHECKER_H

#include "torture/record.h"

#include <glib.h>
#include <stdbool.h>

/* Prints a violation. Whatever caused it happened between `from` and `to`. `other` may be NULL. */
void report(const char *promise, const record_t *record, const record_t *other, int64_t from,
            int64_t to);

/* Each call of one process by itself: its deadline, its result, and progress once healed. */
void check_calls(const record_t *records, size_t count, int64_t timeout_ms);

/* All holds and sightings together: exclusion, token order and queue order. Call it once.
 * Returns how many holds had been seen waiting, which are those that queue order speaks of. */
size_t check_holds(const GPtrArray *records);

static inline bool is_hold(const record_t *record)
{
    return record->entry >= ENTRY_ACQUIRE && record->entry <= ENTRY_INHERIT && record->first != 0;
}

#endif
