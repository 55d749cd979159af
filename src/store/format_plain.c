/* `SET name id NX PX lease`, as most Redis lock clients have it. */
#include "store/format.h"

#include <string.h>

extern const char lk_plain_lua[];

static bool admits(const lk_kind_t *kind)
{
    return strcmp(kind->name, "mutex") == 0 && kind->mode_count == 1 && kind->conflicts[0] == 1 &&
           kind->rule == NULL;
}

const lk_format_t lk_plain_format = {
    .name = "plain",
    .lua = lk_plain_lua,
    .default_prefix = "",
    .needs_ttl = true,
    .admits = admits,
};
