/* A real server of the test's own: the program named by LATCHKEY_TEST_SERVER, else redis-server.
 * It listens on a loopback port and a Unix socket, keeps both across restarts, and saves nothing
 * unless told to. Start and restart it on a thread that outlives it (see child.h). */
#ifndef TEST_HARNESS_SERVER_H
#define TEST_HARNESS_SERVER_H

#include "harness/support.h"

#include <hiredis/hiredis.h>

G_BEGIN_DECLS

typedef struct test_server test_server_t;

typedef struct test_server_options {
    const char *config;   /* lines of redis.conf, which override the harness's; or NULL */
    const char *password; /* of the default user, or NULL */
    bool sentinel;
} test_server_options_t;

typedef enum test_restart {
    TEST_RESTART_EMPTY,
    TEST_RESTART_WITH_DATA /* whatever is on disk: the last SAVE, or the append-only file */
} test_restart_t;

/* Returns once it answers. */
test_server_t *test_server_start(test_server_options_t options);
void test_server_free(test_server_t *server);

int test_server_port(const test_server_t *server);
const char *test_server_socket(const test_server_t *server);
const char *test_server_dir(const test_server_t *server);
int test_server_pid(const test_server_t *server);

/* Stop is an orderly shutdown; kill is a crash. */
void test_server_stop(test_server_t *server);
void test_server_kill(test_server_t *server);
void test_server_freeze(test_server_t *server);
void test_server_thaw(test_server_t *server);

/* Kills it if it runs, and returns once it answers again. */
void test_server_restart(test_server_t *server, test_restart_t how);

/* Restarts it empty with a wall clock that the second call sets apart from the real one.
 */
void test_server_restart_with_own_clock(test_server_t *server);
void test_server_shift_clock(const test_server_t *server, int64_t shift_ms);

/* A new connection as the default user, over the Unix socket, for redisFree(). NULL if it is down.
 * Any thread may call this. */
redisContext *test_server_connect(const test_server_t *server);

G_END_DECLS

#endif
