/* Any reply to a call is refused, or gives known codes, tickets that make tokens and texts that can
 * be read. Any bytes as a message give whole notices only. */
#include "net/reader.h"
#include "store/redis/wire.h"
#include "target.h"

enum {
    OPS_MAX = 4,
    NOTICE_SIZE = 1 + LK_SERIAL_SIZE + 2 * LK_NUMBER_SIZE
};

static void count_notice(void *count, const lk_notice_t *notice)
{
    g_assert(notice->ticket <= LK_TICKET_MAX);
    ++*(size_t *)count;
}

static void read_notices(lk_cursor_t cursor)
{
    static const lk_store_events_t events = {.notice = count_notice};
    const size_t size = cursor.left;
    size_t count = 0;
    lk_wire_notices(&cursor, &events, &count);
    g_assert(cursor.broken ? count * NOTICE_SIZE <= size : count * NOTICE_SIZE == size);
}

static void read_reply(const redisReply *reply, size_t count, uint64_t stamp)
{
    g_autofree uint32_t *codes = g_new(uint32_t, count);
    g_autofree lk_answer_t *answers = g_new(lk_answer_t, count);
    lk_cursor_t notices;
    if (!lk_wire_reply(reply, count, codes, answers, &stamp, &notices))
        return;
    g_assert(stamp != 0);
    for (size_t i = 0; i < count; i++) {
        g_assert(codes[i] <= LK_CODE_FAULT && answers[i].ticket <= LK_TICKET_MAX);
        g_assert(answers[i].wait_ms >= 0);
        g_free(g_memdup2(answers[i].text, answers[i].text_length));
    }
    read_notices(notices);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data;
    read_notices((lk_cursor_t){at, size, false});

    lk_reader_t reader = {0};
    lk_error_t error;
    redisReply *reply = NULL;
    if (lk_reader_take(&reader, &at, at + size, &reply, &error) == LK_OK && reply != NULL) {
        for (size_t count = 1; count <= OPS_MAX; count++) {
            read_reply(reply, count, 0);
            read_reply(reply, count, 1);
        }
        freeReplyObject(reply);
    }
    lk_reader_reset(&reader);
    return 0;
}
