#include "store/redis/wire.h"

#include <latchkey/options.h>

#include <endian.h>
#include <hiredis/hiredis.h>
#include <string.h>

#define DONE_BASE INT64_C(-1000000)
#define RUN_COUNT_SIZE 2

static char *put_integer(char *out, size_t value, size_t width)
{
    const uint32_t little = htole32((uint32_t)value);
    return mempcpy(out, &little, width);
}

char *lk_wire_write_number(char out[LK_NUMBER_SIZE], uint64_t value)
{
    const double number = (double)value;
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    bits = htole64(bits);
    return mempcpy(out, &bits, sizeof bits);
}

static char *put_text(char *out, const char *text, size_t width)
{
    const size_t length = strlen(text);
    return mempcpy(put_integer(out, length, width), text, length);
}

void lk_wire_id(char id[LK_ID_SIZE], const lk_claimant_t *claimant)
{
    memcpy(id, claimant->identity->id, LK_CLIENT_ID_SIZE);
    uint64_t serial = claimant->serial;
    for (size_t i = LK_ID_SIZE; i-- > LK_CLIENT_ID_SIZE; serial >>= 4)
        id[i] = "0123456789abcdef"[serial & 15];
}

G_STATIC_ASSERT(128 + LK_ARG_MAX + 2 * LK_TYPE_NAME_MAX + LK_HOST_NAME_SIZE + LK_LABEL_MAX +
                    4 * LK_QUEUED_THREADS_MAX <=
                LK_BODY_MAX);

size_t lk_wire_body(char out[LK_BODY_MAX], const lk_subject_t *subject,
                    const lk_claimant_t *claimant)
{
    const lk_kind_t *kind = subject->kind;
    char *at = put_integer(out, subject->mode, 1);
    at = put_integer(at, kind->conflicts[subject->mode], 2);
    at = put_integer(at, claimant->weight, 4);
    at = put_integer(at, subject->capacity, 4);
    at = put_integer(at, kind->rule != NULL, 1);
    at = lk_wire_write_number(at, kind->fingerprint);
    lk_wire_id(at, claimant);
    at = put_text(at + LK_ID_SIZE, subject->arg, 2);
    at = put_text(at, kind->name, 1);
    at = put_text(at, kind->modes[subject->mode], 1);
    at = put_integer(at, claimant->identity->pid, 4);
    at = put_integer(at, claimant->thread, 4);
    at = put_text(at, claimant->identity->host, 1);
    at = put_text(at, claimant->label != NULL ? claimant->label : "", 2);
    at = put_integer(at, claimant->queued_count, 1);
    for (size_t i = 0; i < claimant->queued_count; i++)
        at = put_integer(at, claimant->queued_threads[i], 4);
    return (size_t)(at - out);
}

void lk_wire_put_text(GString *out, const char *text, size_t length)
{
    char bytes[4];
    put_integer(bytes, length, sizeof bytes);
    g_string_append_len(out, bytes, sizeof bytes);
    g_string_append_len(out, text, (gssize)length);
}

void lk_wire_put_header(GString *out, const lk_call_header_t *header)
{
    char bytes[72];
    char *at = mempcpy(bytes, header->client_id, LK_CLIENT_ID_SIZE);
    at = lk_wire_write_number(at, header->generation);
    at = lk_wire_write_number(at, header->highest_ticket);
    at = lk_wire_write_number(at, (uint64_t)header->grace_ms);
    at = lk_wire_write_number(at, (uint64_t)header->watchdog_ms);
    at = lk_wire_write_number(at, header->stamp);
    at = put_integer(at, header->keeps_ttl, 1);
    at = put_integer(at, header->brief, 1);
    at = put_integer(at, header->op_count, 2);
    at = put_integer(at, header->wake_prefix->len, 2);
    g_string_append_len(out, bytes, at - bytes);
    g_string_append_len(out, header->wake_prefix->str, (gssize)header->wake_prefix->len);
}

static void put_in_run(GString *out, size_t *run, const char *terms, size_t size)
{
    if (*run == 0 || memcmp(out->str + *run + RUN_COUNT_SIZE, terms, size) != 0) {
        *run = out->len;
        g_string_append_len(out, (const char[RUN_COUNT_SIZE]){0}, RUN_COUNT_SIZE);
        g_string_append_len(out, terms, (gssize)size);
    }
    lk_cursor_t count = {out->str + *run, RUN_COUNT_SIZE, false};
    put_integer(out->str + *run, lk_wire_integer(&count, RUN_COUNT_SIZE) + 1, RUN_COUNT_SIZE);
}

void lk_wire_put_op(GString *out, size_t *run, const lk_op_t *op, size_t key_count, lk_time_t now)
{
    const bool in_doubt = op->doubt_at != 0 && now >= op->doubt_at;
    const unsigned flags = op->flags & (LK_OP_TRY | LK_OP_RESENT | LK_OP_HOLDING);
    char bytes[32];
    char *at = put_integer(bytes, op->kind, 1);
    at = put_integer(at, flags | (in_doubt ? LK_OP_IN_DOUBT : 0), 1);
    at = put_integer(at, key_count, 1);
    at = lk_wire_write_number(at, (uint64_t)op->lease_ms);
    at = lk_wire_write_number(at, (uint64_t)op->place_ms);
    at = lk_wire_write_number(at, op->stamp);
    put_in_run(out, run, bytes, (size_t)(at - bytes));

    at = put_integer(lk_wire_write_number(bytes, op->ticket), op->body_length, 2);
    g_string_append_len(out, bytes, at - bytes);
    g_string_append_len(out, lk_op_body(op), op->body_length);
    lk_wire_put_text(out, lk_op_extra(op), op->extra_length);
}

const char *lk_wire_take(lk_cursor_t *cursor, size_t length)
{
    if (cursor->broken || length > cursor->left) {
        cursor->broken = true;
        return NULL;
    }
    const char *bytes = cursor->at;
    cursor->at += length;
    cursor->left -= length;
    return bytes;
}

uint32_t lk_wire_integer(lk_cursor_t *cursor, size_t width)
{
    const char *bytes = lk_wire_take(cursor, width);
    uint32_t little = 0;
    if (bytes != NULL)
        memcpy(&little, bytes, width);
    return le32toh(little);
}

uint64_t lk_wire_number(lk_cursor_t *cursor)
{
    uint64_t bits = 0;
    const char *bytes = lk_wire_take(cursor, sizeof bits);
    if (bytes == NULL)
        return 0;
    memcpy(&bits, bytes, sizeof bits);
    bits = le64toh(bits);
    double number = 0;
    memcpy(&number, &bits, sizeof number);
    if (number >= 0 && number <= (double)LK_TICKET_MAX)
        return (uint64_t)number;
    cursor->broken = true;
    return 0;
}

uint64_t lk_wire_serial(lk_cursor_t *cursor)
{
    const char *digits = lk_wire_take(cursor, LK_SERIAL_SIZE);
    uint64_t serial = 0;
    for (size_t i = 0; digits != NULL && i < LK_SERIAL_SIZE; i++) {
        const int digit = g_ascii_xdigit_value(digits[i]);
        cursor->broken |= digit < 0;
        serial = serial << 4 | ((uint64_t)digit & 15);
    }
    return cursor->broken ? 0 : serial;
}

lk_cursor_t lk_wire_text(lk_cursor_t *cursor, size_t width)
{
    const size_t length = lk_wire_integer(cursor, width);
    const char *bytes = lk_wire_take(cursor, length);
    return bytes != NULL ? (lk_cursor_t){bytes, length, false} : (lk_cursor_t){"", 0, true};
}

static lk_cursor_t cursor_on(const redisReply *reply)
{
    const bool is_text = reply->type == REDIS_REPLY_STRING;
    return (lk_cursor_t){is_text ? reply->str : "", is_text ? (size_t)reply->len : 0, !is_text};
}

static bool read_answer(const redisReply *reply, uint32_t *code, lk_answer_t *answer)
{
    if (reply->type == REDIS_REPLY_INTEGER) {
        *code = LK_DONE;
        *answer =
            (lk_answer_t){.ticket = (uint64_t)DONE_BASE - (uint64_t)reply->integer, .text = ""};
        return answer->ticket <= LK_TICKET_MAX;
    }
    lk_cursor_t cursor = cursor_on(reply);
    *code = lk_wire_integer(&cursor, 1);
    *answer = (lk_answer_t){.ticket = lk_wire_number(&cursor)};
    answer->wait_ms = (int64_t)lk_wire_number(&cursor);
    answer->number = lk_wire_number(&cursor);
    const lk_cursor_t text = lk_wire_text(&cursor, 4);
    answer->text = text.at;
    answer->text_length = text.left;
    return !cursor.broken && *code <= LK_CODE_FAULT;
}

static bool is_count_up_to(const redisReply *reply, size_t most)
{
    return reply->type == REDIS_REPLY_INTEGER && (uint64_t)reply->integer <= most;
}

bool lk_wire_reply(const redisReply *reply, size_t count, uint32_t *codes, lk_answer_t *answers,
                   uint64_t *stamp, lk_cursor_t *notices)
{
    const bool is_array = reply->type == REDIS_REPLY_ARRAY;
    const size_t length = is_array ? reply->elements : 1;
    size_t used = 0;
    for (size_t i = 0; i < count;) {
        if (used == length ||
            !read_answer(is_array ? reply->element[used] : reply, &codes[i], &answers[i]))
            return false;
        i++;
        if (++used == length || !is_count_up_to(reply->element[used], count - i))
            continue;
        for (long long repeats = reply->element[used++]->integer; repeats > 0; repeats--, i++) {
            codes[i] = codes[i - 1];
            answers[i] = answers[i - 1];
        }
    }
    *notices = (lk_cursor_t){"", 0, false};
    if (used < length) {
        *notices = cursor_on(reply->element[used++]);
        *stamp = lk_wire_number(notices);
    }
    return used == length && *stamp != 0;
}

void lk_wire_notices(lk_cursor_t *cursor, const lk_store_events_t *events, void *owner)
{
    while (cursor->left > 0) {
        lk_notice_t notice = {.kind = (lk_notice_kind_t)lk_wire_integer(cursor, 1)};
        notice.serial = lk_wire_serial(cursor);
        notice.ticket = lk_wire_number(cursor);
        notice.reaps = lk_wire_number(cursor);
        if (cursor->broken)
            return;
        events->notice(owner, &notice);
    }
}
