/* What a worker's threads do. Each lane takes turns until it is told to stop. */
#ifndef TORTURE_LANES_H
#define TORTURE_LANES_H

#include "locks.h"

typedef struct lane {
    lk_client_t *client;
    GRand *random;
    const _Atomic bool *stopping;
    const char *latch; /* a name that only this worker and its successors use */
} lane_t;

static inline int lane_draw(const lane_t *lane, int from, int to)
{
    return g_rand_int_range(lane->random, from, to + 1);
}

static inline bool lane_one_in(const lane_t *lane, int odds)
{
    return lane_draw(lane, 1, odds) == 1;
}

/* One turn each, with blocking calls. */
void lane_brisk(const lane_t *lane);
void lane_keep(const lane_t *lane);
void lane_overstay(const lane_t *lane);
void lane_watch_queue(const lane_t *lane);
void lane_latch(const lane_t *lane);

/* Asynchronous calls, until the lane stops and all have completed. */
void lane_flood(const lane_t *lane);

/* Once everything has healed: takes each contended lock, and opens the latch. */
void lane_take_all(void);
void lane_open_latch(const lane_t *lane);

#endif
