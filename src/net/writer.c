#include "net/writer.h"

#include <glib.h>
#include <string.h>

#define FIRST_CAPACITY 4096
#define KEPT_CAPACITY 262144
#define DIGITS_MAX 20
#define FRAMING_MAX (1 + DIGITS_MAX + 2 + 2)

static char *make_room(lk_writer_t *writer, size_t size)
{
    if (writer->capacity - writer->end < size) {
        writer->capacity = MAX(FIRST_CAPACITY, 2 * writer->end + size);
        writer->data = g_realloc(writer->data, writer->capacity);
    }
    return writer->data + writer->end;
}

static char *put_line_end(char *out)
{
    out[0] = '\r';
    out[1] = '\n';
    return out + 2;
}

static char *put_header(char *out, char type, size_t number)
{
    *out++ = type;
    for (size_t rest = number; rest >= 10; rest /= 10)
        out++;
    char *digit = out;
    do {
        *digit-- = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return put_line_end(out + 1);
}

void lk_writer_append(lk_writer_t *writer, size_t argc, const char *const *argv,
                      const size_t *lengths)
{
    char *out = put_header(make_room(writer, FRAMING_MAX), '*', argc);
    writer->end = (size_t)(out - writer->data);
    for (size_t i = 0; i < argc; i++) {
        const size_t length = lengths ? lengths[i] : strlen(argv[i]);
        out = put_header(make_room(writer, FRAMING_MAX + length), '$', length);
        if (length > 0)
            memcpy(out, argv[i], length);
        writer->end = (size_t)(put_line_end(out + length) - writer->data);
    }
}

void lk_writer_advance(lk_writer_t *writer, size_t count)
{
    writer->start += count;
    const size_t left = writer->end - writer->start;
    if (left == 0 && writer->capacity > KEPT_CAPACITY) {
        lk_writer_reset(writer);
    } else if (left < writer->start) {
        /* Moving no more than was written keeps the cost linear. */
        memcpy(writer->data, writer->data + writer->start, left);
        writer->start = 0;
        writer->end = left;
    }
}

void lk_writer_reset(lk_writer_t *writer)
{
    g_free(writer->data);
    *writer = (lk_writer_t){0};
}
