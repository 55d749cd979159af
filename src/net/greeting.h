/* What a new connection says before it is used: AUTH and SELECT, each only if it is needed. */
#ifndef LK_NET_GREETING_H
#define LK_NET_GREETING_H

#include "net/link.h"
#include "net/writer.h"

/* The replies that are still awaited. */
typedef struct lk_greeting {
    bool auth;
    bool select;
} lk_greeting_t;

lk_greeting_t lk_greeting_write(const lk_link_options_t *options, lk_writer_t *writer);

static inline bool lk_greeting_is_over(const lk_greeting_t *greeting)
{
    return !greeting->auth && !greeting->select;
}

/* Judges the next reply. */
lk_status_t lk_greeting_take(lk_greeting_t *greeting, const lk_link_options_t *options,
                             const redisReply *reply, lk_error_t *error);

/* Describes a reply that no command asked for, as a server that turns a client away sends. */
void lk_greeting_describe_unasked(const redisReply *reply, lk_error_t *error);

#endif
