/* Looking into a test server and changing it. Each call makes a connection of its own, so any
 * thread may make one; the server must be running. */
#ifndef TEST_HARNESS_ADMIN_H
#define TEST_HARNESS_ADMIN_H

#include "harness/server.h"

G_BEGIN_DECLS

/* Runs a command in redisCommand()'s notation. The reply comes as text: nil as "(nil)", an error
 * after a "-", and the leaves of an array one to a line. */
char *test_admin_command(const test_server_t *server, const char *format, ...);
char *test_admin_vcommand(const test_server_t *server, const char *format, va_list arguments);

/* A numeric field of INFO, such as "connected_clients"; 0 if there is none. */
int64_t test_admin_info(const test_server_t *server, const char *field);

/* How often a command has run, as INFO commandstats names it: "fcall", "function|load". */
int64_t test_admin_calls(const test_server_t *server, const char *command);

G_END_DECLS

#endif
