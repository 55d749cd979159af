/* What every part of the harness needs. A harness call that cannot do its job ends the test process
 * with a message, so callers check no errors. Text that a call returns is freed with g_free(). */
#ifndef TEST_HARNESS_SUPPORT_H
#define TEST_HARNESS_SUPPORT_H

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

G_BEGIN_DECLS

/* How long to wait for something that must happen, on a machine under heavy load. */
#define TEST_PATIENCE_MS 20000

G_NORETURN void test_die(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* On the monotonic clock, which all processes share. */
int64_t test_now_ms(void);
void test_sleep_ms(int64_t duration_ms);

/* A new temporary directory, and its removal with everything in it, which also frees `path`. */
char *test_dir_new(void);
void test_dir_free(char *path);

/* Maps a file, which is made if need be, as shared memory for the rest of the process's life. */
void *test_map_file(const char *path, size_t size);

/* The path of something that was built with this program, such as "examples/flash_sale". */
char *test_built_path(const char *name);

G_END_DECLS

#endif
