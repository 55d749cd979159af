#include "harness/certs.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY_SECONDS 86400L

struct test_certs {
    char *dir;
    GPtrArray *texts;
    X509 *authority;
    EVP_PKEY *authority_key;
    long serial;
};

static void require(bool done)
{
    if (!done)
        test_die("cannot make a certificate");
}

static const char *keep(test_certs_t *certs, char *text)
{
    g_ptr_array_add(certs->texts, text);
    return text;
}

static void add_extension(X509 *certificate, int id, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, id, value);
    require(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

static BIO *create_file(const test_certs_t *certs, const char *name, const char *suffix)
{
    g_autofree char *path = g_strdup_printf("%s/%s.%s", certs->dir, name, suffix);
    BIO *file = BIO_new_file(path, "we");
    require(file != NULL);
    return file;
}

static void save(const test_certs_t *certs, const char *name, X509 *certificate, EVP_PKEY *key)
{
    BIO *file = create_file(certs, name, "crt");
    require(PEM_write_bio_X509(file, certificate));
    BIO_free(file);
    file = create_file(certs, name, "key");
    require(PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    BIO_free(file);
}

/* The first one made is the authority, which signs itself. */
void test_certs_issue(test_certs_t *certs, const char *name, const char *hosts, int days)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    require(key && certificate);
    X509_set_version(certificate, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate), ++certs->serial);
    X509_gmtime_adj(X509_getm_notBefore(certificate), (MIN(days, 0) - 1) * DAY_SECONDS);
    X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_SECONDS);
    X509_set_pubkey(certificate, key);
    /* With the directory in it, no two authorities share a name. */
    g_autofree char *unique = g_path_get_basename(certs->dir);
    g_autofree char *subject = g_strdup_printf("%s of %s", name, unique);
    require(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                       (const unsigned char *)subject, -1, -1, 0));
    if (hosts)
        add_extension(certificate, NID_subject_alt_name, hosts);
    if (!certs->authority) {
        add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE");
        certs->authority = certificate;
        certs->authority_key = key;
    }
    X509_set_issuer_name(certificate, X509_get_subject_name(certs->authority));
    require(X509_sign(certificate, certs->authority_key, EVP_sha256()) > 0);
    save(certs, name, certificate, key);
    if (certificate != certs->authority) {
        X509_free(certificate);
        EVP_PKEY_free(key);
    }
}

test_certs_t *test_certs_new(void)
{
    test_certs_t *certs = g_new0(test_certs_t, 1);
    certs->dir = test_dir_new();
    certs->texts = g_ptr_array_new_with_free_func(g_free);
    test_certs_issue(certs, "ca", NULL, 1);
    test_certs_issue(certs, "server", "DNS:localhost,IP:127.0.0.1,IP:::1", 1);
    test_certs_issue(certs, "client", NULL, 1);
    return certs;
}

void test_certs_free(test_certs_t *certs)
{
    X509_free(certs->authority);
    EVP_PKEY_free(certs->authority_key);
    g_ptr_array_unref(certs->texts);
    test_dir_free(certs->dir);
    g_free(certs);
}

const char *test_certs_path(test_certs_t *certs, const char *file)
{
    return keep(certs, g_build_filename(certs->dir, file, NULL));
}

const char *test_certs_server_config(test_certs_t *certs, const char *name, int port)
{
    const char *dir = certs->dir;
    return keep(certs, g_strdup_printf("tls-port %d\ntls-ca-cert-file \"%s/ca.crt\"\n"
                                       "tls-cert-file \"%s/%s.crt\"\ntls-key-file \"%s/%s.key\"\n"
                                       "tls-auth-clients no\n",
                                       port, dir, dir, name, dir, name));
}

const char *test_certs_query(test_certs_t *certs, const char *client_name)
{
    g_autofree char *dir = g_uri_escape_string(certs->dir, "/", FALSE);
    if (!client_name)
        return keep(certs, g_strdup_printf("tls_ca_file=%s/ca.crt", dir));
    return keep(certs, g_strdup_printf(
                           "tls_ca_file=%s/ca.crt&tls_cert_file=%s/%s.crt&tls_key_file=%s/%s.key",
                           dir, dir, client_name, dir, client_name));
}
