#include "lanes.h"

#include "harness/support.h"

#include <string.h>

/* How long all threads together have been ready to run and had no processor, in nanoseconds. */
static int64_t time_starved(void)
{
    static GHashTable *by_thread; /* so that one which has ended still counts */
    static int64_t total;
    if (!by_thread)
        by_thread = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *id; (id = g_dir_read_name(threads));) {
        g_autofree char *path = g_strdup_printf("/proc/self/task/%s/schedstat", id);
        g_autofree char *text = NULL;
        if (!g_file_get_contents(path, &text, NULL, NULL) || !strchr(text, ' '))
            continue;
        const gsize starved = g_ascii_strtoull(strchr(text, ' '), NULL, 10);
        total += (int64_t)(starved - GPOINTER_TO_SIZE(g_hash_table_lookup(by_thread, id)));
        g_hash_table_insert(by_thread, g_strdup(id), GSIZE_TO_POINTER(starved));
    }
    return total;
}

void lane_pulse(G_GNUC_UNUSED const lane_t *lane)
{
    test_sleep_ms(PULSE_MS);
    journal_add((record_t){.entry = ENTRY_PULSE, .last = time_starved()});
}
