/* A server that says what a test scripts, for replies that no real one would give. */
#ifndef TEST_HARNESS_FAKE_H
#define TEST_HARNESS_FAKE_H

#include "harness/support.h"

G_BEGIN_DECLS

typedef struct test_fake test_fake_t;

typedef struct test_answer {
    const char *bytes; /* sent as they are; "" stays silent */
    size_t filler;     /* then this many bytes of 'x' */
    bool hang_up;      /* then the connection is closed */
} test_answer_t;

/* Commands without a script go to the real server on `real_port`, or with 0 are answered "+OK". */
test_fake_t *test_fake_start(int real_port);
void test_fake_free(test_fake_t *fake);

int test_fake_port(const test_fake_t *fake);

/* Answers a command, named in capitals or "*" for all, this way from now on. An answer whose
 * `bytes` is NULL ends that. */
void test_fake_script(test_fake_t *fake, const char *command, test_answer_t answer);

G_END_DECLS

#endif
