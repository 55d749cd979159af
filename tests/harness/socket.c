#include "harness/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static const int on = 1;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* An accepted socket inherits TCP_NODELAY from its listener. */
static int new_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0)
        test_die("socket: %s", g_strerror(errno));
    return fd;
}

/* SO_REUSEADDR lets one listener share the port with its reservation. */
static int bound_socket(int port)
{
    int fd = new_socket();
    struct sockaddr_in address = loopback(port);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        test_die("bind to port %d: %s", port, g_strerror(errno));
    return fd;
}

test_port_t test_port_reserve(void)
{
    int fd = bound_socket(0);
    struct sockaddr_in address = {0};
    socklen_t length = sizeof address;
    if (getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        test_die("getsockname: %s", g_strerror(errno));
    return (test_port_t){.number = ntohs(address.sin_port), .fd = fd};
}

void test_port_release(test_port_t port)
{
    close(port.fd);
}

int test_socket_listen(test_port_t port)
{
    int fd = bound_socket(port.number);
    if (listen(fd, SOMAXCONN) != 0)
        test_die("listen on port %d: %s", port.number, g_strerror(errno));
    return fd;
}

int test_socket_accept(int listener)
{
    return (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

int test_socket_connect(int port)
{
    int fd = new_socket();
    struct sockaddr_in address = loopback(port);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

bool test_socket_send(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(fd, (const char *)bytes + done, length - done, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

bool test_socket_receive(int fd, GString *into)
{
    char buffer[65536];
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer));
    if (length > 0)
        g_string_append_len(into, buffer, length);
    return length > 0;
}
