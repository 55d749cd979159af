/* One connection to a primary, with a count of its commands in flight and of how long they take. */
#ifndef LK_STORE_REDIS_PIPE_H
#define LK_STORE_REDIS_PIPE_H

#include "store/redis/primary.h"

/* Over a round trip this long, it pays to have several batches in flight. */
#define LK_FAR_AWAY (300 * LK_MICROSECOND)

#define LK_BATCHES_IN_FLIGHT 16

typedef struct lk_pipe {
    lk_primary_t *primary;
    lk_link_t *link;
    bool surveyed; /* a survey on this connection would show that the server has changed its role */
    size_t in_flight;
    uint64_t commands_sent;

    lk_time_t answered_at; /* when the last FCALL that has been answered was sent */
    lk_time_t quickest;    /* round trip of this connection, or LK_NEVER */
    bool congested; /* the last took much longer, so more and smaller batches would not help */

    /* A command has been dealt with, so the next batch may be due. */
    void (*on_room)(struct lk_pipe *pipe);
} lk_pipe_t;

/* As lk_link_send(). The command's callback has to call lk_pipe_done(). */
void lk_pipe_send(lk_pipe_t *pipe, lk_command_t *command, size_t argc, const char *const *argv,
                  const size_t *lengths);
void lk_pipe_done(lk_pipe_t *pipe);

void lk_pipe_note_answer(lk_pipe_t *pipe, lk_time_t sent_at);

/* As lk_dispatch_redirect(), for an error reply on this connection. */
bool lk_pipe_redirect(lk_pipe_t *pipe, lk_redis_op_t *op, const char *text);

#endif
