/* A child process, spoken to in lines over its standard input and output. It is killed when the
 * thread that started it ends, so none outlives a crashed test. */
#ifndef TEST_HARNESS_CHILD_H
#define TEST_HARNESS_CHILD_H

#include "harness/support.h"

G_BEGIN_DECLS

typedef struct test_child test_child_t;

/* `argv` ends with NULL, and its program is looked for on PATH. */
test_child_t *test_child_start(const char *const *argv);

/* Kills it if it still runs. */
void test_child_free(test_child_t *child);

int test_child_pid(const test_child_t *child);

/* Adds the newline. False if the child has gone. */
bool test_child_send(test_child_t *child, const char *line);

/* Its next line without the newline; NULL at the end of its output or after `timeout_ms`. */
char *test_child_receive(test_child_t *child, int64_t timeout_ms);

bool test_child_running(test_child_t *child);

/* Ends its input and waits. Gives its exit code, or 128 plus the signal that ended it. */
int test_child_wait(test_child_t *child);

/* Each has taken effect when it returns. */
void test_child_kill(test_child_t *child);
void test_child_freeze(test_child_t *child);
void test_child_thaw(test_child_t *child);

G_END_DECLS

#endif
