/* The names whose recent holds in this process were brief. A small cache, in which a name that is
 * pushed out just has to earn its place again. Starts zeroed. */
#ifndef LK_CORE_CLAIM_BREVITY_H
#define LK_CORE_CLAIM_BREVITY_H

#include "base/clock.h"

#include <stdbool.h>

#define LK_BRIEF_HOLD (20 * LK_MILLISECOND)
#define LK_BRIEF_STREAK 3
#define LK_BREVITY_NAMES 251

typedef struct lk_brevity {
    struct lk_streak {
        uint32_t name_hash;
        uint32_t length; /* of the latest run of brief holds, up to LK_BRIEF_STREAK */
    } streaks[LK_BREVITY_NAMES];
} lk_brevity_t;

static inline void lk_brevity_note(lk_brevity_t *brevity, uint32_t name_hash, lk_time_t held_for)
{
    struct lk_streak *streak = &brevity->streaks[name_hash % LK_BREVITY_NAMES];
    if (streak->name_hash != name_hash || held_for >= LK_BRIEF_HOLD)
        *streak = (struct lk_streak){name_hash, 0};
    streak->length += held_for < LK_BRIEF_HOLD && streak->length < LK_BRIEF_STREAK;
}

static inline bool lk_brevity_expected(const lk_brevity_t *brevity, uint32_t name_hash)
{
    const struct lk_streak *streak = &brevity->streaks[name_hash % LK_BREVITY_NAMES];
    return streak->name_hash == name_hash && streak->length == LK_BRIEF_STREAK;
}

#endif
