#include "config/spelling.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define WORD_MAX 64
#define LEFT_OUT 1
#define WRONG (LK_SPELLING_SLIP / 2)

size_t lk_spelling_distance(const char *typed, const char *known)
{
    const size_t length = strnlen(known, WORD_MAX);
    size_t costs[WORD_MAX + 1] = {0}; /* from the letters typed so far to each start of `known` */
    for (size_t k = 0; k <= length; k++)
        costs[k] = k * LEFT_OUT;
    for (size_t t = 0; t < WORD_MAX && typed[t] != '\0'; t++) {
        size_t diagonal = costs[0];
        costs[0] += WRONG;
        for (size_t k = 1; k <= length; k++) {
            const bool same = g_ascii_tolower(typed[t]) == g_ascii_tolower(known[k - 1]);
            const size_t paired = diagonal + (same ? 0 : WRONG);
            const size_t unpaired = MIN(costs[k] + WRONG, costs[k - 1] + LEFT_OUT);
            diagonal = costs[k];
            costs[k] = MIN(paired, unpaired);
        }
    }
    return costs[length];
}
