/* Commands on their way out, framed straight into one reused buffer. hiredis's formatter would
 * cost an allocation for each command and a sprintf() for each argument. */
#ifndef LK_NET_WRITER_H
#define LK_NET_WRITER_H

#include <stddef.h>

/* A zeroed writer is empty. The bytes from `start` to `end` are still to be written. */
typedef struct lk_writer {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
} lk_writer_t;

/* `lengths` may be NULL for C strings. */
void lk_writer_append(lk_writer_t *writer, size_t argc, const char *const *argv,
                      const size_t *lengths);

/* `count` bytes have been written. */
void lk_writer_advance(lk_writer_t *writer, size_t count);

/* Empties it and frees its buffer. */
void lk_writer_reset(lk_writer_t *writer);

#endif
