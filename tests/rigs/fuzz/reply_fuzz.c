/* Any bytes from a server, cut anywhere, give replies or a failure. Each reply is the one that
 * hiredis makes of the same bytes. */
#include "net/reader.h"
#include "target.h"

#include <string.h>

static bool same(const redisReply *a, const redisReply *b)
{
    bool equal = a->type == b->type && a->integer == b->integer && a->len == b->len &&
                 a->elements == b->elements && (!a->str || memcmp(a->str, b->str, a->len + 1) == 0);
    for (size_t i = 0; equal && i < a->elements; i++)
        equal = same(a->element[i], b->element[i]);
    return equal;
}

/* hiredis refuses a few things that are harmless, such as a number's leading zeros. */
static void compare_with_hiredis(const redisReply *reply, const char *start, const char *end)
{
    redisReader *other = redisReaderCreate();
    void *theirs = NULL;
    redisReaderFeed(other, start, (size_t)(end - start));
    if (redisReaderGetReply(other, &theirs) == REDIS_OK)
        g_assert(theirs && same(reply, theirs) && other->pos == other->len);
    freeReplyObject(theirs);
    redisReaderFree(other);
}

static size_t count_replies(const char *data, const char *end, size_t piece)
{
    lk_reader_t reader = {0};
    lk_error_t error;
    size_t count = 0;
    const char *start = data;
    for (redisReply *reply = NULL; data < end;) {
        const char *stop = data + MIN(piece, (size_t)(end - data));
        if (lk_reader_take(&reader, &data, stop, &reply, &error) != LK_OK)
            break;
        if (reply) {
            compare_with_hiredis(reply, start, data);
            start = data;
            lk_reader_free_reply(reply);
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
