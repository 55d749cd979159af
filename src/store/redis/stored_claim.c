#include "store/redis/stored_claim.h"

#include <string.h>

#define MAGIC "LK1"
#define STATE_WAITING 'W'

static const char *copy_text(lk_cursor_t *cursor, size_t width, char *out, size_t size)
{
    const lk_cursor_t text = lk_wire_text(cursor, width);
    *(char *)mempcpy(out, text.at, MIN(text.left, size - 1)) = '\0';
    return out;
}

static void read_body(lk_cursor_t *body, lk_stored_claim_t *out)
{
    lk_claim_info_t *info = &out->info;
    info->mode_bit = 1U << lk_wire_integer(body, 1) % LK_MODES_MAX;
    info->conflicts = lk_wire_integer(body, 2);
    info->permits = lk_wire_integer(body, 4);
    info->capacity = lk_wire_integer(body, 4);
    info->ruled = lk_wire_integer(body, 1) != 0;
    lk_wire_take(body, LK_NUMBER_SIZE + LK_ID_SIZE); /* the type's fingerprint and the id */
    info->arg = copy_text(body, 2, out->arg, sizeof out->arg);
    info->type = copy_text(body, 1, out->type, sizeof out->type);
    info->mode = copy_text(body, 1, out->mode, sizeof out->mode);
    info->pid = lk_wire_integer(body, 4);
    info->thread = lk_wire_integer(body, 4);
    info->host = copy_text(body, 1, out->host, sizeof out->host);
    info->label = copy_text(body, 2, out->label, sizeof out->label);
    const size_t queued = lk_wire_integer(body, 1);
    info->queued_threads = out->queued_threads;
    info->queued_count = MIN(queued, LK_QUEUED_THREADS_MAX);
    for (size_t i = 0; i < info->queued_count; i++)
        out->queued_threads[i] = lk_wire_integer(body, 4);
}

bool lk_stored_claim_read(lk_cursor_t bytes, uint64_t now_us, lk_stored_claim_t *out)
{
    const char *magic = lk_wire_take(&bytes, strlen(MAGIC));
    if (magic == NULL || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
        return false;
    const uint32_t state = lk_wire_integer(&bytes, 1);
    const uint64_t ticket = lk_wire_number(&bytes);
    const int64_t deadline_ms = (int64_t)lk_wire_number(&bytes);
    out->info = (lk_claim_info_t){
        .granted = state != STATE_WAITING,
        .ticket = ticket,
        /* A ticket is the clock when the claim was made, or a little more. */
        .age_ms = ticket > 0 && ticket < now_us ? (int64_t)(now_us - ticket) / 1000 : 0,
        .remaining_ms = deadline_ms > 0 ? MAX(deadline_ms - (int64_t)now_us / 1000, 0) : -1,
    };
    lk_cursor_t body = lk_wire_text(&bytes, 2);
    read_body(&body, out);
    return !body.broken;
}
