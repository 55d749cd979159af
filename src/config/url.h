/* Reading a URL. */
#ifndef LK_CONFIG_URL_H
#define LK_CONFIG_URL_H

#include "config/setting_table.h"

#define LK_URL_MAX 65536 /* bytes */
#define LK_URL_SERVERS_MAX 256

/* Puts the topology, TLS, the addresses and the service in `servers`, and every setting that the
 * URL carries in `texts`. Both start zeroed and need clearing whatever the result. No message
 * quotes a part that could belong to a password. Called between lk_fork_block() and its end. */
lk_status_t lk_url_parse(const char *url, lk_settings_t *servers, lk_setting_texts_t *texts,
                         lk_error_t *error);

/* The same, for the settings alone. */
lk_status_t lk_url_settings(const char *url, lk_setting_texts_t *texts, lk_error_t *error);

#endif
