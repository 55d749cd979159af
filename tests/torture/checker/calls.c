#include "checker.h"

/* A call is late once its process has slept and woken this often since it fell due. Freezes and a
 * busy machine hold up those pulses as they hold up the call. */
#define LATE_PULSES 30

#define MILLISECOND INT64_C(1000000)

static guint pulses_before(const GArray *pulses, int64_t time)
{
    guint low = 0;
    for (guint high = pulses->len; low < high;) {
        const guint middle = low + (high - low) / 2;
        if (g_array_index(pulses, int64_t, middle) < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void check_deadline(const record_t *record, const GArray *pulses, int64_t began,
                           int64_t returned, int64_t allowed_ms)
{
    const int64_t due = began + allowed_ms * MILLISECOND;
    const int64_t ended = returned != 0 ? returned : INT64_MAX;
    if (began != 0 && ended > due &&
        pulses_before(pulses, ended) - pulses_before(pulses, due) >= LATE_PULSES)
        report("deadline", record, NULL, began, MAX(due, returned));
}

static bool is_possible(const record_t *record)
{
    const bool may_be_lost = record->entry == ENTRY_INHERIT || record->entry == ENTRY_LATCH;
    if (record->result == RESULT_OTHER || record->result == RESULT_LOST)
        return record->result == RESULT_LOST && may_be_lost;
    return record->result == RESULT_OK || record->wait_ms != WAIT_FOREVER;
}

static void check_call(const record_t *record, const GArray *pulses, int64_t timeout_ms)
{
    if (record->wait_ms != WAIT_FOREVER)
        check_deadline(record, pulses, record->began, record->returned,
                       MAX(record->wait_ms, timeout_ms));
    check_deadline(record, pulses, record->releasing, record->released, timeout_ms);

    const bool succeeded = record->returned != 0 && record->result == RESULT_OK;
    if (!is_possible(record))
        report("result", record, NULL, record->began, record->returned);
    if (record->entry == ENTRY_FINAL && !succeeded)
        report("progress", record, NULL, record->began, MAX(record->began, record->returned));
    if (record->entry == ENTRY_LATCH && succeeded)
        report("latch", record, NULL, record->first, record->returned);
}

void check_calls(const record_t *records, size_t count, int64_t timeout_ms)
{
    g_autoptr(GArray) pulses = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (const record_t *record = records; record < records + count; record++)
        if (record->entry == ENTRY_PULSE)
            g_array_append_vals(pulses, &record->began, 1);
    for (const record_t *record = records; record < records + count; record++) {
        if (record->entry == ENTRY_REVIVAL)
            report("finality", record, NULL, record->began, record->began);
        else if (record->entry != ENTRY_UNWRITTEN && record->entry != ENTRY_PULSE &&
                 record->entry != ENTRY_SIGHTING)
            check_call(record, pulses, timeout_ms);
    }
}
