/* The bytes that pass between the C and the Lua (formats/common/serve.lua), with no I/O. Numbers
 * are little-endian, and those that can be large are doubles, which Lua reads fastest. */
#ifndef LK_STORE_REDIS_WIRE_H
#define LK_STORE_REDIS_WIRE_H

#include "store/store.h"

#include <glib.h>

struct redisReply;

/* Room for any body, given the public limits on names, arguments and labels. */
#define LK_BODY_MAX 2048

/* Where the claim's id lies in a body that describes it in full. */
#define LK_BODY_ID_OFFSET 20

/* The greatest ticket from which a token that fits 63 bits can be made. */
#define LK_TICKET_MAX ((UINT64_C(1) << 53) - 1)

void lk_wire_id(char id[LK_ID_SIZE], const lk_claimant_t *claimant);

/* Writes a claim's description, as it is stored, and returns its length. */
size_t lk_wire_body(char out[LK_BODY_MAX], const lk_subject_t *subject,
                    const lk_claimant_t *claimant);

#define LK_NUMBER_SIZE 8

/* Returns the end of what it wrote. */
char *lk_wire_write_number(char out[LK_NUMBER_SIZE], uint64_t value);

/* Appends bytes after their length. */
void lk_wire_put_text(GString *out, const char *text, size_t length);

typedef struct lk_call_header {
    const char *client_id;
    uint64_t generation;
    uint64_t highest_ticket;
    int64_t grace_ms;
    int64_t watchdog_ms;
    uint64_t stamp; /* that the server is known to have, or 0 */
    bool keeps_ttl;
    bool brief; /* every operation has LK_OP_BRIEF */
    const GString *wake_prefix;
    size_t op_count;
} lk_call_header_t;

void lk_wire_put_header(GString *out, const lk_call_header_t *header);

/* Neighbours that differ only in ticket, body and extra go as one run. `*run` is the packer's note
 * of where the last one begins, and is 0 for a call's first operation. */
void lk_wire_put_op(GString *out, size_t *run, const lk_op_t *op, size_t key_count, lk_time_t now);

/* Reads what a server sent. Running past the end, or a number out of range, sets `broken`, and
 * everything read from then on is 0 or empty. */
typedef struct lk_cursor {
    const char *at;
    size_t left;
    bool broken;
} lk_cursor_t;

const char *lk_wire_take(lk_cursor_t *cursor, size_t length);
uint32_t lk_wire_integer(lk_cursor_t *cursor, size_t width);
uint64_t lk_wire_number(lk_cursor_t *cursor);
uint64_t lk_wire_serial(lk_cursor_t *cursor);

/* Bytes that follow their length, which is `width` bytes wide. */
lk_cursor_t lk_wire_text(lk_cursor_t *cursor, size_t width);

/* What the Lua answers: an lk_outcome_t below LK_FAILED, or one of these. */
typedef enum lk_code {
    LK_CODE_LATER = 4, /* it did not run; ask again after `wait_ms` */
    LK_CODE_MISMATCH = 5,
    LK_CODE_DEADLOCK = 6, /* the ticket is an lk_deadlock_t */
    LK_CODE_INVALID = 7,
    LK_CODE_LOST = 8,
    LK_CODE_DENIED = 9,
    LK_CODE_FAULT = 10 /* the text is an error of Redis's */
} lk_code_t;

/* Reads the reply to a call of `count` operations: each one's code, and its answer's ticket, wait,
 * number and text. `*stamp` changes if the server has another, and `notices` gets any that came
 * along. False if the reply is malformed. */
bool lk_wire_reply(const struct redisReply *reply, size_t count, uint32_t *codes,
                   lk_answer_t *answers, uint64_t *stamp, lk_cursor_t *notices);

/* Passes on each whole notice that is left. */
void lk_wire_notices(lk_cursor_t *cursor, const lk_store_events_t *events, void *owner);

#endif
