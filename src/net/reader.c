/* Each item is one allocation: a redisReply, followed by its text or its elements' pointers. */
#include "net/reader.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

/* One call of lk_reader_take(). */
typedef struct input {
    const char *at;
    const char *end;
    redisReply *whole;
    lk_error_t *error;
} input_t;

static lk_status_t malformed(const input_t *in, const char *cause)
{
    return lk_error_set(in->error, LK_UNAVAILABLE, "malformed reply: %s", cause);
}

static lk_status_t too_large(const input_t *in, int64_t limit, const char *unit)
{
    return lk_error_set(in->error, LK_UNAVAILABLE, "reply too large: more than %" PRId64 " %s",
                        limit, unit);
}

/* Makes `*item`, or grows it, with `room` bytes after it. A size is the server's word, so running
 * out of memory fails the connection and not the process. */
static bool allocate(const input_t *in, redisReply **item, int type, size_t room)
{
    redisReply *made = g_try_realloc(*item, sizeof *made + room);
    if (made == NULL) {
        lk_error_set(in->error, LK_UNAVAILABLE, "no memory for a reply");
        return false;
    }
    if (*item == NULL)
        *made = (redisReply){.type = type};
    *item = made;
    return true;
}

/* Puts a finished item into the innermost array, which that may finish in turn. */
static void finish(lk_reader_t *reader, input_t *in, redisReply *item)
{
    for (; reader->depth > 0; reader->depth--) {
        redisReply *array = reader->open[reader->depth - 1].array;
        array->element[array->elements++] = item;
        if (array->elements < reader->open[reader->depth - 1].length)
            return;
        item = array;
    }
    in->whole = item;
}

static lk_status_t read_type(lk_reader_t *reader, input_t *in)
{
    static const int types[UCHAR_MAX + 1] = {['$'] = REDIS_REPLY_STRING,
                                             ['*'] = REDIS_REPLY_ARRAY,
                                             [':'] = REDIS_REPLY_INTEGER,
                                             ['+'] = REDIS_REPLY_STATUS,
                                             ['-'] = REDIS_REPLY_ERROR};
    const unsigned char byte = (unsigned char)*in->at++;
    if (types[byte] == 0)
        return lk_error_set(
            in->error, LK_UNAVAILABLE,
            "malformed reply: byte 0x%02x begins nothing in the Redis protocol (RESP2)", byte);
    reader->type = types[byte];
    reader->step = byte == '+' || byte == '-' ? LK_READER_LINE : LK_READER_NUMBER;
    reader->negative = reader->has_digits = false;
    reader->number = 0;
    return LK_OK;
}

static lk_status_t read_number(lk_reader_t *reader, input_t *in)
{
    const char byte = *in->at++;
    if (byte == '\r' && reader->has_digits) {
        reader->step = LK_READER_NEWLINE;
        return LK_OK;
    }
    if (byte == '-' && !reader->negative && !reader->has_digits) {
        reader->negative = true;
        return LK_OK;
    }
    const int digit = reader->negative ? '0' - byte : byte - '0';
    if (byte < '0' || byte > '9' || __builtin_mul_overflow(reader->number, 10, &reader->number) ||
        __builtin_add_overflow(reader->number, digit, &reader->number))
        return malformed(in, "a number is not a 64-bit integer");
    reader->has_digits = true;
    if (reader->type == REDIS_REPLY_INTEGER)
        return LK_OK;
    if (reader->number < -1)
        return malformed(in, "a length is negative");
    if (reader->type == REDIS_REPLY_ARRAY &&
        reader->elements + reader->number > LK_REPLY_ELEMENTS_MAX)
        return too_large(in, LK_REPLY_ELEMENTS_MAX, "elements");
    return reader->number > LK_REPLY_BYTES_MAX ? too_large(in, LK_REPLY_BYTES_MAX, "bytes") : LK_OK;
}

static size_t text_length(const lk_reader_t *reader)
{
    return reader->text != NULL ? reader->text->len : 0;
}

/* Adds `count` bytes to the text, and then takes the CR that must follow unless the input ends.
 * The text grows with what arrives, and not by what was declared. */
static lk_status_t add_text(lk_reader_t *reader, input_t *in, size_t count, const char *otherwise)
{
    const size_t had = text_length(reader);
    if (reader->text == NULL || had + count >= reader->text_room) {
        reader->text_room = 2 * had + count + 1;
        if (!allocate(in, &reader->text, reader->type, reader->text_room))
            return LK_UNAVAILABLE;
        reader->text->str = (char *)(reader->text + 1);
    }
    redisReply *text = reader->text;
    memcpy(text->str + text->len, in->at, count);
    text->len += count;
    text->str[text->len] = '\0';
    in->at += count;
    if (in->at == in->end)
        return LK_OK;
    reader->step = LK_READER_NEWLINE;
    return *in->at++ == '\r' ? LK_OK : malformed(in, otherwise);
}

static lk_status_t read_line(lk_reader_t *reader, input_t *in)
{
    size_t count = 0;
    while (in->at + count < in->end && in->at[count] != '\r' && in->at[count] != '\n')
        count++;
    if (text_length(reader) + count > LK_REPLY_LINE_MAX)
        return too_large(in, LK_REPLY_LINE_MAX, "bytes in a line");
    return add_text(reader, in, count, "a line does not end in CRLF");
}

static lk_status_t read_bulk(lk_reader_t *reader, input_t *in)
{
    const size_t missing = (size_t)reader->number - text_length(reader);
    return add_text(reader, in, MIN(missing, (size_t)(in->end - in->at)),
                    "a string is longer than it declares");
}

/* The line that ends here was a whole item, or the header of a bulk string or an array. */
static lk_status_t read_newline(lk_reader_t *reader, input_t *in)
{
    if (*in->at++ != '\n')
        return malformed(in, "a line does not end in CRLF");
    reader->step = LK_READER_TYPE;
    if (reader->text != NULL) {
        finish(reader, in, g_steal_pointer(&reader->text));
        return LK_OK;
    }
    if (reader->type == REDIS_REPLY_ARRAY && reader->depth == LK_REPLY_DEPTH_MAX)
        return too_large(in, LK_REPLY_DEPTH_MAX, "nested arrays");
    const bool nil = reader->type != REDIS_REPLY_INTEGER && reader->number < 0;
    const int type = nil ? REDIS_REPLY_NIL : reader->type;
    if (type == REDIS_REPLY_STRING) {
        reader->step = LK_READER_BULK;
        return LK_OK;
    }
    const size_t length = type == REDIS_REPLY_ARRAY ? (size_t)reader->number : 0;
    redisReply *item = NULL;
    if (!allocate(in, &item, type, length * sizeof(redisReply *)))
        return LK_UNAVAILABLE;
    if (length == 0) {
        item->integer = nil ? 0 : reader->number;
        finish(reader, in, item);
        return LK_OK;
    }
    item->element = (redisReply **)(item + 1);
    reader->elements += reader->number;
    reader->open[reader->depth].array = item;
    reader->open[reader->depth++].length = length;
    return LK_OK;
}

static lk_status_t read_some(lk_reader_t *reader, input_t *in)
{
    switch (reader->step) {
    case LK_READER_TYPE:
        return read_type(reader, in);
    case LK_READER_NUMBER:
        return read_number(reader, in);
    case LK_READER_LINE:
        return read_line(reader, in);
    case LK_READER_BULK:
        return read_bulk(reader, in);
    case LK_READER_NEWLINE:
        break;
    }
    return read_newline(reader, in);
}

lk_status_t lk_reader_take(lk_reader_t *reader, const char **data, const char *end,
                           redisReply **reply, lk_error_t *error)
{
    input_t in = {.at = *data, .end = end, .error = error};
    lk_status_t status = LK_OK;
    while (status == LK_OK && in.whole == NULL && in.at < end)
        status = read_some(reader, &in);
    reader->bytes += in.at - *data;
    *data = in.at;
    if (status == LK_OK && reader->bytes > LK_REPLY_BYTES_MAX) {
        lk_reader_free_reply(g_steal_pointer(&in.whole));
        status = too_large(&in, LK_REPLY_BYTES_MAX, "bytes");
    }
    if (in.whole != NULL)
        reader->bytes = reader->elements = 0;
    *reply = in.whole;
    return status;
}

void lk_reader_free_reply(redisReply *reply)
{
    for (size_t i = 0; reply != NULL && i < reply->elements; i++)
        lk_reader_free_reply(reply->element[i]);
    g_free(reply);
}

void lk_reader_reset(lk_reader_t *reader)
{
    g_free(reader->text);
    while (reader->depth > 0)
        lk_reader_free_reply(reader->open[--reader->depth].array);
    *reader = (lk_reader_t){0};
}
