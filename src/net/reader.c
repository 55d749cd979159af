#include "net/reader.h"

#include <glib.h>
#include <inttypes.h>

/* After a reply of more bytes than this, the parser's buffer is given back. */
#define KEPT_BYTES 65536

typedef enum scan {
    SCAN_MORE,
    SCAN_WHOLE,
    SCAN_FAILED
} scan_t;

static scan_t malformed(lk_error_t *error, const char *cause)
{
    lk_error_set(error, LK_UNAVAILABLE, "malformed reply: %s", cause);
    return SCAN_FAILED;
}

static scan_t too_large(lk_error_t *error, int64_t limit, const char *unit)
{
    lk_error_set(error, LK_UNAVAILABLE, "reply too large: more than %" PRId64 " %s", limit, unit);
    return SCAN_FAILED;
}

static scan_t begin_item(lk_reader_t *reader, char type, lk_error_t *error)
{
    reader->type = type;
    reader->nil = false;
    reader->length = 0;
    if (type == '$' || type == '*') {
        reader->step = LK_READER_LENGTH;
    } else if (type == ':' || type == '+' || type == '-') {
        reader->step = LK_READER_TEXT;
    } else {
        lk_error_set(error, LK_UNAVAILABLE,
                     "malformed reply: byte 0x%02x begins nothing in the Redis protocol (RESP2)",
                     (unsigned char)type);
        return SCAN_FAILED;
    }
    return SCAN_MORE;
}

static scan_t end_item(lk_reader_t *reader)
{
    while (reader->depth > 0 && --reader->missing[reader->depth - 1] == 0)
        reader->depth--;
    return reader->depth == 0 ? SCAN_WHOLE : SCAN_MORE;
}

/* The finer points of a number's syntax are left to hiredis. */
static scan_t scan_length(lk_reader_t *reader, char byte, lk_error_t *error)
{
    if (byte == '\r')
        reader->step = LK_READER_NEWLINE;
    else if (byte == '-')
        reader->nil = true;
    else if (g_ascii_isdigit(byte))
        reader->length = reader->length * 10 + (byte - '0');
    else
        return malformed(error, "a length is not a number");

    if (reader->nil && reader->length > 1)
        return malformed(error, "a length is negative");
    if (reader->type == '*' && reader->elements + reader->length > LK_REPLY_ELEMENTS_MAX)
        return too_large(error, LK_REPLY_ELEMENTS_MAX, "elements");
    if (reader->length > LK_REPLY_BYTES_MAX)
        return too_large(error, LK_REPLY_BYTES_MAX, "bytes");
    return SCAN_MORE;
}

static scan_t end_line(lk_reader_t *reader, lk_error_t *error)
{
    reader->step = LK_READER_TYPE;
    if (reader->type == '$' && !reader->nil) {
        reader->type = '\0';
        reader->step = reader->length > 0 ? LK_READER_BULK : LK_READER_RETURN;
        return SCAN_MORE;
    }
    if (reader->type != '*')
        return end_item(reader);
    if (reader->depth == LK_REPLY_DEPTH_MAX)
        return too_large(error, LK_REPLY_DEPTH_MAX, "nested arrays");
    if (reader->nil || reader->length == 0)
        return end_item(reader);
    reader->elements += reader->length;
    reader->missing[reader->depth++] = reader->length;
    return SCAN_MORE;
}

/* Takes one byte, or as much of a bulk string as there is. */
static scan_t scan_step(lk_reader_t *reader, const char **cursor, const char *end,
                        lk_error_t *error)
{
    const char byte = *(*cursor)++;
    switch (reader->step) {
    case LK_READER_TYPE:
        return begin_item(reader, byte, error);
    case LK_READER_TEXT:
        if (byte == '\r')
            reader->step = LK_READER_NEWLINE;
        else if (++reader->length > LK_REPLY_LINE_MAX)
            return too_large(error, LK_REPLY_LINE_MAX, "bytes in a line");
        return byte == '\n' ? malformed(error, "a line does not end in CRLF") : SCAN_MORE;
    case LK_READER_LENGTH:
        return scan_length(reader, byte, error);
    case LK_READER_BULK: {
        const int64_t rest = MIN(reader->length - 1, end - *cursor);
        *cursor += rest;
        reader->length -= rest + 1;
        if (reader->length == 0)
            reader->step = LK_READER_RETURN;
        return SCAN_MORE;
    }
    case LK_READER_RETURN:
        reader->step = LK_READER_NEWLINE;
        return byte == '\r' ? SCAN_MORE : malformed(error, "a string is longer than it declares");
    case LK_READER_NEWLINE:
        break;
    }
    return byte == '\n' ? end_line(reader, error) : malformed(error, "a line does not end in CRLF");
}

static scan_t feed(lk_reader_t *reader, const char *data, size_t size, lk_error_t *error)
{
    reader->bytes += (int64_t)size;
    if (reader->bytes > LK_REPLY_BYTES_MAX)
        return too_large(error, LK_REPLY_BYTES_MAX, "bytes");
    if (!reader->parser)
        reader->parser = redisReaderCreate();
    if (reader->parser && redisReaderFeed(reader->parser, data, size) == REDIS_OK)
        return SCAN_MORE;
    lk_error_set(error, LK_UNAVAILABLE, "no memory for a reply");
    return SCAN_FAILED;
}

lk_status_t lk_reader_take(lk_reader_t *reader, const char **data, const char *end,
                           redisReply **reply, lk_error_t *error)
{
    *reply = NULL;
    const char *start = *data;
    const char *cursor = start;
    scan_t scan = SCAN_MORE;
    while (scan == SCAN_MORE && cursor < end)
        scan = scan_step(reader, &cursor, end, error);
    *data = cursor;
    if (scan == SCAN_FAILED || feed(reader, start, (size_t)(cursor - start), error) == SCAN_FAILED)
        return error->status;
    if (scan == SCAN_MORE)
        return LK_OK;

    void *parsed = NULL;
    if (redisReaderGetReply(reader->parser, &parsed) != REDIS_OK || !parsed) {
        malformed(error, reader->parser->errstr);
        return error->status;
    }
    *reply = parsed;
    if (reader->bytes > KEPT_BYTES)
        lk_reader_reset(reader);
    reader->bytes = 0;
    reader->elements = 0;
    return LK_OK;
}

void lk_reader_reset(lk_reader_t *reader)
{
    if (reader->parser)
        redisReaderFree(reader->parser);
    *reader = (lk_reader_t){0};
}
