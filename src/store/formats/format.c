#include "store/formats/format.h"

#include <string.h>

const lk_format_t *lk_format_of(lk_format_id_t id)
{
    static const lk_format_t *const formats[] = {
        [LK_FORMAT_NATIVE] = &lk_native_format,
        [LK_FORMAT_PLAIN] = &lk_plain_format,
        [LK_FORMAT_REDISSON] = &lk_redisson_format,
    };
    return formats[id];
}

bool lk_type_is_mutex(const lk_type_spec_t *type)
{
    return strcmp(type->name, "mutex") == 0 && type->mode_count == 1 && type->conflicts[0] == 1 &&
           type->rule == NULL;
}

int64_t lk_format_grace_ms(const lk_format_t *format, const lk_settings_t *settings)
{
    return format->survives_restart ? settings->restart_grace_ms : 0;
}
