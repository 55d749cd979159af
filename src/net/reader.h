/* From a server's bytes to replies. hiredis builds them, but it trusts the sizes it is told, so it
 * sees a reply only once all of it has arrived, as RESP2 and within the limits below. */
#ifndef LK_NET_READER_H
#define LK_NET_READER_H

#include "base/error.h"

#include <hiredis/hiredis.h>

#define LK_REPLY_BYTES_MAX (INT64_C(64) << 20)
#define LK_REPLY_ELEMENTS_MAX (INT64_C(1) << 20) /* in all its arrays together */
#define LK_REPLY_LINE_MAX (INT64_C(1) << 20)     /* of a status or an error */
#define LK_REPLY_DEPTH_MAX 8

typedef enum lk_reader_step {
    LK_READER_TYPE,
    LK_READER_TEXT,
    LK_READER_LENGTH,
    LK_READER_BULK,
    LK_READER_RETURN,
    LK_READER_NEWLINE
} lk_reader_step_t;

/* A zeroed reader is ready. */
typedef struct lk_reader {
    redisReader *parser;
    lk_reader_step_t step;
    char type;      /* of the item being read; '\0' once past a bulk string's header */
    bool nil;       /* its length began with a minus */
    int64_t length; /* of a line so far, or as declared; then what is left of a bulk string */
    int64_t bytes;  /* of the reply so far */
    int64_t elements;
    size_t depth;
    int64_t missing[LK_REPLY_DEPTH_MAX]; /* from each open array */
} lk_reader_t;

/* Takes bytes from `*data` up to the end of one reply, or up to `end`, and moves `*data` past them.
 * `*reply` is then for freeReplyObject(), or NULL if there is more to come. After a failure the
 * reader must be reset. No message quotes the bytes, which could be an echo of a password. */
lk_status_t lk_reader_take(lk_reader_t *reader, const char **data, const char *end,
                           redisReply **reply, lk_error_t *error);

/* Frees what it holds and makes it ready for a new stream. */
void lk_reader_reset(lk_reader_t *reader);

#endif
