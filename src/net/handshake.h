/* What a new connection says before it is used: AUTH and SELECT, each only if it is needed. */
#ifndef LK_NET_HANDSHAKE_H
#define LK_NET_HANDSHAKE_H

#include "net/link.h"
#include "net/writer.h"

/* The replies that are still awaited. */
typedef struct lk_handshake {
    bool auth;
    bool select;
} lk_handshake_t;

lk_handshake_t lk_handshake_write(const lk_link_options_t *options, lk_writer_t *writer);

static inline bool lk_handshake_is_over(const lk_handshake_t *handshake)
{
    return !handshake->auth && !handshake->select;
}

/* Judges the next reply. */
lk_status_t lk_handshake_take(lk_handshake_t *handshake, const lk_link_options_t *options,
                              const redisReply *reply, lk_error_t *error);

/* Describes a reply that no command asked for, as a server that turns a client away sends. */
void lk_handshake_describe_unasked(const redisReply *reply, lk_error_t *error);

#endif
