/* A TCP proxy in front of a loopback port that injects the faults of a real network. Like TCP it
 * never loses bytes from the middle of a stream; only published messages can be taken out. Any
 * thread may make these calls, and each has taken effect when it returns. */
#ifndef TEST_HARNESS_PROXY_H
#define TEST_HARNESS_PROXY_H

#include "harness/support.h"

G_BEGIN_DECLS

typedef struct test_proxy test_proxy_t;

typedef enum test_direction {
    TEST_NEITHER = 0,
    TEST_REQUESTS = 1,
    TEST_REPLIES = 2,
    TEST_BOTH = 3
} test_direction_t;

/* What happens to one request. Other connections, and later ones, are unharmed. */
typedef enum test_fault {
    TEST_NO_FAULT,
    TEST_DROP_REQUEST, /* it never arrives, and its connection falls silent */
    TEST_DROP_REPLY,   /* it is carried out, and its connection falls silent */
    TEST_CUT_REQUEST,  /* it never arrives, and its connection is closed */
    TEST_CUT_REPLY,    /* it is carried out, and its connection is closed in place of the reply */
    TEST_HOLD_REQUEST  /* it waits for test_proxy_deliver_held(), even if the client hangs up */
} test_fault_t;

typedef struct test_proxy_counts {
    int64_t accepted; /* connections ever */
    int64_t open;     /* connections now */
    int64_t request_bytes;
    int64_t reply_bytes;
    int64_t faults; /* armed ones that have struck */
    int64_t dropped_messages;
} test_proxy_counts_t;

test_proxy_t *test_proxy_start(int target_port);
void test_proxy_free(test_proxy_t *proxy);

int test_proxy_port(const test_proxy_t *proxy);
test_proxy_counts_t test_proxy_counts(test_proxy_t *proxy);

/* Sends new connections to another port. */
void test_proxy_retarget(test_proxy_t *proxy, int target_port);

/* Closes every connection, losing whatever was on its way. */
void test_proxy_cut(test_proxy_t *proxy);

/* Refuses new connections, or accepts them again. */
void test_proxy_refuse(test_proxy_t *proxy, bool refuse);

/* Lets nothing through in these directions, not even a hang-up. What has piled up arrives after a
 * call with TEST_NEITHER, unless it is cut first. */
void test_proxy_blackhole(test_proxy_t *proxy, test_direction_t directions);

/* Adds this much latency in these directions. */
void test_proxy_delay(test_proxy_t *proxy, test_direction_t directions, int64_t delay_ms);

/* Takes pub/sub messages out of the replies, or stops doing so. Not for TLS. */
void test_proxy_drop_messages(test_proxy_t *proxy, bool drop);

/* Replaces a text in each write by a client with another of the same length. */
void test_proxy_rewrite(test_proxy_t *proxy, const char *from, const char *to);

/* The fault strikes once, at the next write by a client that contains `text`, such as "FCALL". */
void test_proxy_arm(test_proxy_t *proxy, test_fault_t fault, const char *text);
void test_proxy_deliver_held(test_proxy_t *proxy);

G_END_DECLS

#endif
