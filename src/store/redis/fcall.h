/* One FCALL: packing several operations into it, and acting on its reply. */
#ifndef LK_STORE_REDIS_FCALL_H
#define LK_STORE_REDIS_FCALL_H

#include "store/redis/writes.h"

/* Those of one connection. */
typedef struct lk_fcalls {
    lk_pipe_t *pipe;
    lk_writes_t *writes;
    lk_list_t in_flight;
    const lk_library_t
        *missing; /* the server lacks it, so it is to be loaded before anything else */
} lk_fcalls_t;

/* Sends up to `most` operations from the front of `queue` and returns how many it took. `now` is
 * no later than their sending. Sets `*wrote` if replicas will have to acknowledge one. */
size_t lk_fcall_send(lk_fcalls_t *fcalls, lk_list_t *queue, size_t most, lk_time_t now,
                     bool *wrote);

/* Frees those in flight, once their link has gone. */
void lk_fcall_discard_all(lk_fcalls_t *fcalls);

#endif
