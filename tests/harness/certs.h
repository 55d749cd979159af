/* A certificate authority of the test's own, with its files in a temporary directory. */
#ifndef TEST_HARNESS_CERTS_H
#define TEST_HARNESS_CERTS_H

#include "harness/support.h"

G_BEGIN_DECLS

typedef struct test_certs test_certs_t;

/* Makes "ca", and with it "server" (for localhost, 127.0.0.1 and ::1) and "client". */
test_certs_t *test_certs_new(void);
void test_certs_free(test_certs_t *certs);

/* Makes another, for `hosts` such as "DNS:a.test,IP:127.0.0.1". Negative `days` have run out. */
void test_certs_issue(test_certs_t *certs, const char *name, const char *hosts, int days);

/* The text below lasts as long as `certs`. */

/* The path of NAME.crt or NAME.key. */
const char *test_certs_path(test_certs_t *certs, const char *file);

/* Lines of redis.conf that serve TLS on `port` (see test_port_reserve) with the certificate `name`.
 * Adding "tls-auth-clients yes" makes the server ask for the client's. */
const char *test_certs_server_config(test_certs_t *certs, const char *name, int port);

/* "tls_ca_file=...&tls_cert_file=...&tls_key_file=..." for a URL; with NULL, the first alone. */
const char *test_certs_query(test_certs_t *certs, const char *client_name);

G_END_DECLS

#endif
