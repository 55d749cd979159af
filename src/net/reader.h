/* From a server's bytes to replies, as RESP2 and within the limits below. A reply has hiredis's
 * type but not its allocation, so it is never for freeReplyObject(). */
#ifndef LK_NET_READER_H
#define LK_NET_READER_H

#include "base/error.h"

#include <hiredis/hiredis.h>

#define LK_REPLY_BYTES_MAX (INT64_C(64) << 20)
#define LK_REPLY_ELEMENTS_MAX (INT64_C(1) << 20) /* in all its arrays together */
#define LK_REPLY_LINE_MAX (INT64_C(1) << 20)     /* of a status or an error */
#define LK_REPLY_DEPTH_MAX 8

/* What the next byte is. */
typedef enum lk_reader_step {
    LK_READER_TYPE,
    LK_READER_NUMBER, /* an integer, or the length of a bulk string or an array */
    LK_READER_LINE,   /* a status or an error */
    LK_READER_BULK,
    LK_READER_NEWLINE
} lk_reader_step_t;

/* A zeroed reader is ready. */
typedef struct lk_reader {
    lk_reader_step_t step;
    int type; /* REDIS_REPLY_*, of the item being read */
    bool negative;
    bool has_digits;
    int64_t number;
    redisReply *text; /* the string being read */
    size_t text_room;

    int64_t bytes; /* of the reply so far */
    int64_t elements;
    size_t depth;
    struct {
        redisReply *array;
        size_t length; /* as declared */
    } open[LK_REPLY_DEPTH_MAX];
} lk_reader_t;

/* Takes bytes from `*data` up to the end of one reply, or up to `end`, and moves `*data` past them.
 * `*reply` is then for lk_reader_free_reply(), or NULL if there is more to come. After a failure
 * the reader must be reset. No message quotes the bytes, which could be an echo of a password. */
lk_status_t lk_reader_take(lk_reader_t *reader, const char **data, const char *end,
                           redisReply **reply, lk_error_t *error);

/* Accepts NULL. */
void lk_reader_free_reply(redisReply *reply);

/* Frees what it holds and makes it ready for a new stream. */
void lk_reader_reset(lk_reader_t *reader);

#endif
