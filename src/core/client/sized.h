/* Public structs that begin with their size, so that a release can append fields. The first field
 * that each release appends is marked LK_APPENDED. */
#ifndef LK_CORE_CLIENT_SIZED_H
#define LK_CORE_CLIENT_SIZED_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define LK_END_OF(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))

/* Copies a caller's struct, which may be shorter or longer than ours, and zeroes the fields that it
 * lacks. False if it is shorter than `least`, the end of the first release's last field. */
static inline bool lk_copy_sized(void *ours, size_t our_size, const void *theirs, size_t least)
{
    const size_t their_size = *(const size_t *)theirs;
    if (their_size < least)
        return false;
    memset(ours, 0, our_size);
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    return true;
}

#endif
