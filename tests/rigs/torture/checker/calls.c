#include "checker.h"

/* A call is late once its process has been free to run for this long since it fell due. */
#define SLACK_MS 400

#define MILLISECOND INT64_C(1000000)

static const record_t *pulse_at(const GPtrArray *pulses, guint index)
{
    return pulses->pdata[MIN(index, pulses->len - 1)];
}

static guint pulses_before(const GPtrArray *pulses, int64_t time)
{
    guint low = 0;
    for (guint high = pulses->len; low < high;) {
        const guint middle = low + (high - low) / 2;
        if (pulse_at(pulses, middle)->began < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A frozen process has no pulses, and time that any thread waited for a processor is taken off. */
static int64_t free_ms(const GPtrArray *pulses, int64_t from, int64_t to)
{
    const guint first = pulses_before(pulses, from), end = pulses_before(pulses, to);
    if (first == end)
        return 0;
    const int64_t starved = pulse_at(pulses, end)->last - pulse_at(pulses, first)->last;
    return (int64_t)(end - first - 1) * PULSE_MS - starved / MILLISECOND;
}

static void check_deadline(const record_t *record, const GPtrArray *pulses, int64_t began,
                           int64_t returned, int64_t allowed_ms)
{
    const int64_t due = began + allowed_ms * MILLISECOND;
    const int64_t ended = returned != 0 ? returned : INT64_MAX;
    if (began != 0 && ended > due && free_ms(pulses, due, ended) >= SLACK_MS)
        report("deadline", record, NULL, began, MAX(due, returned));
}

static bool is_possible(const record_t *record)
{
    const bool may_be_lost = record->entry == ENTRY_INHERIT || record->entry == ENTRY_LATCH;
    if (record->result == RESULT_OTHER || record->result == RESULT_LOST)
        return record->result == RESULT_LOST && may_be_lost;
    return record->result == RESULT_OK || record->wait_ms != WAIT_FOREVER;
}

static void check_call(const record_t *record, const GPtrArray *pulses, int64_t timeout_ms)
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
    g_autoptr(GPtrArray) pulses = g_ptr_array_new();
    for (const record_t *record = records; record < records + count; record++)
        if (record->entry == ENTRY_PULSE)
            g_ptr_array_add(pulses, (void *)record);
    for (const record_t *record = records; record < records + count; record++) {
        if (record->entry == ENTRY_REVIVAL)
            report("finality", record, NULL, record->began, record->began);
        else if (record->entry != ENTRY_UNWRITTEN && record->entry != ENTRY_PULSE &&
                 record->entry != ENTRY_SIGHTING)
            check_call(record, pulses, timeout_ms);
    }
}
