/* Addresses, numbers and flags as servers write them. No I/O. */
#ifndef LK_TOPOLOGY_ENDPOINT_H
#define LK_TOPOLOGY_ENDPOINT_H

#include "config/settings.h"

/* False unless `host` is a plausible name or IP address and `port` a TCP port. */
bool lk_endpoint_make(const char *host, const char *port, lk_address_t *out);

/* Reads "host:port", where an IPv6 host has no brackets. An empty host is that of `speaker`, the
 * server that wrote it. */
bool lk_endpoint_parse(const char *text, const lk_address_t *speaker, lk_address_t *out);

typedef struct lk_redirect {
    bool moved; /* for good, as against ASK */
    uint16_t slot;
    lk_address_t address;
} lk_redirect_t;

/* False unless the error is a well-formed MOVED or ASK. One to "?", a node that lacks the preferred
 * kind of name and could be anywhere, leads back to `speaker`. */
bool lk_redirect_parse(const char *error_text, const lk_address_t *speaker, lk_redirect_t *out);

/* Reads a decimal number up to `most` and steps past it. False, with no step, if there is none. */
bool lk_take_number(const char **text, uint64_t most, uint64_t *out);

/* Whether a comma-separated list has this member. */
bool lk_has_flag(const char *flags, const char *flag);

#endif
