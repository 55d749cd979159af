/* Checks the journals of one site.
 *
 *   torture-checker TIMEOUT_MS JOURNAL...
 *
 * It prints "violation PROMISE FAMILY NAME FROM TO BEGAN BEGAN" for each, where the last two pick
 * out the records, and then "count WHAT N" lines. It fails only if it could not do its job. */
#include "checker.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct counts {
    size_t holds;  /* that went to Redis */
    size_t passes; /* of a mutex, within a process */
    size_t inherited, busy, unavailable, latches;
} counts_t;

void report(const char *promise, const record_t *record, const record_t *other, int64_t from,
            int64_t to)
{
    printf("violation %s %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", promise,
           record->family, record->name, from, to, record->began, (other ? other : record)->began);
}

static void tally(counts_t *counts, const record_t *record)
{
    if (record->entry == ENTRY_LATCH) {
        counts->latches++;
    } else if (!is_hold(record)) {
        counts->busy += record->result == RESULT_BUSY;
        counts->unavailable += record->result == RESULT_UNAVAILABLE;
    } else if (record->entry == ENTRY_INHERIT) {
        counts->inherited++;
    } else if (record->token % (1U << PASS_BITS) != 0) {
        counts->passes++;
    } else {
        counts->holds++;
    }
}

/* It stays mapped until the program ends. */
static const journal_t *map_journal(const char *path)
{
    GMappedFile *file = g_mapped_file_new(path, FALSE, NULL);
    const size_t slots = file ? g_mapped_file_get_length(file) / sizeof(record_t) : 0;
    const journal_t *journal = slots > 0 ? (const void *)g_mapped_file_get_contents(file) : NULL;
    return journal && journal->count < slots ? journal : NULL;
}

int main(int argc, char **argv)
{
    counts_t counts = {0};
    g_autoptr(GPtrArray) holds = g_ptr_array_new();
    for (int i = 2; i < argc; i++) {
        const journal_t *journal = map_journal(argv[i]);
        if (!journal) {
            g_printerr("checker: %s is not a whole journal\n", argv[i]);
            return 1;
        }
        const size_t count = journal->count;
        check_calls(journal->records, count, g_ascii_strtoll(argv[1], NULL, 10));
        for (const record_t *record = journal->records; record < journal->records + count;
             record++) {
            tally(&counts, record);
            if (is_hold(record) || record->entry == ENTRY_SIGHTING)
                g_ptr_array_add(holds, (void *)record);
        }
    }
    const size_t queued = check_holds(holds);
    printf("count holds %zu\ncount passes %zu\ncount inherited %zu\ncount queued %zu\n"
           "count busy %zu\ncount unavailable %zu\ncount latches %zu\n",
           counts.holds, counts.passes, counts.inherited, queued, counts.busy, counts.unavailable,
           counts.latches);
    return 0;
}
