#include "store/format.h"

const lk_format_t *lk_format_of(lk_format_id_t id)
{
    static const lk_format_t *const formats[] = {
        [LK_FORMAT_NATIVE] = &lk_native_format,
        [LK_FORMAT_PLAIN] = &lk_plain_format,
        [LK_FORMAT_REDISSON] = NULL,
    };
    return formats[id];
}
