/* Any bytes from a server, cut anywhere, give replies or a failure. The reader and hiredis agree on
 * where each reply ends, or a later command would get a part of it. */
#include "net/reader.h"
#include "target.h"

static size_t count_replies(const char *data, const char *end, size_t piece)
{
    lk_reader_t reader = {0};
    lk_error_t error;
    size_t count = 0;
    for (redisReply *reply = NULL; data < end;) {
        const char *stop = data + MIN(piece, (size_t)(end - data));
        if (lk_reader_take(&reader, &data, stop, &reply, &error) != LK_OK)
            break;
        if (reply) {
            g_assert(!reader.parser || reader.parser->pos == reader.parser->len);
            freeReplyObject(reply);
            count++;
        }
    }
    lk_reader_reset(&reader);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *start = (const char *)data;
    g_assert(count_replies(start, start + size, size) ==
             count_replies(start, start + size, 1 + size % 5));
    return 0;
}
