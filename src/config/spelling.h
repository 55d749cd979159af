/* How near one word is to another, for suggesting what was meant. */
#ifndef LK_CONFIG_SPELLING_H
#define LK_CONFIG_SPELLING_H

#include <stddef.h>

/* The distance of a slip of the fingers: two wrong letters. */
#define LK_SPELLING_SLIP 16

/* Ignores letter case. A letter left out counts for little, so that "db" is near "database". Reads
 * no more than 64 bytes of either word. */
size_t lk_spelling_distance(const char *typed, const char *known);

#endif
