/* Loopback TCP for the harness. Descriptors are blocking and close-on-exec. */
#ifndef TEST_HARNESS_SOCKET_H
#define TEST_HARNESS_SOCKET_H

#include "harness/support.h"

G_BEGIN_DECLS

/* A port of 127.0.0.1 that the kernel gives to nobody else while `fd` is open. A server can still
 * listen on it, and until one does, connections are refused. */
typedef struct test_port {
    int number;
    int fd;
} test_port_t;

test_port_t test_port_reserve(void);
void test_port_release(test_port_t port);

int test_socket_listen(test_port_t port);

/* Both give -1 on failure. */
int test_socket_accept(int listener);
int test_socket_connect(int port);

/* False if the peer has gone. Neither raises SIGPIPE. */
bool test_socket_send(int fd, const void *bytes, size_t length);
bool test_socket_receive(int fd, GString *into);

G_END_DECLS

#endif
