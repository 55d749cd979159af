#include "store/store.h"

#include "store/format.h"
#include "store/redis.h"

lk_store_t *lk_store_new(const lk_store_setup_t *setup, lk_error_t *error)
{
    static const lk_format_t *const formats[] = {
        [LK_FORMAT_NATIVE] = &lk_native_format,
        [LK_FORMAT_PLAIN] = &lk_plain_format,
        [LK_FORMAT_REDISSON] = NULL,
    };
    const lk_format_t *format = formats[setup->settings->format];
    if (format == NULL || setup->settings->topology == LK_TOPOLOGY_QUORUM) {
        lk_error_set(error, LK_UNSUPPORTED, "this release has no such format or topology");
        return NULL;
    }
    return lk_redis_store_new(setup, format);
}
