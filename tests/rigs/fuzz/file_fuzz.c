/* Any bytes as a settings file are read or refused, and alike behind a byte-order mark. */
#include "config/settings_file.h"
#include "target.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) marked = g_string_new(BYTE_ORDER_MARK);
    g_string_append_len(marked, (const char *)data, (gssize)size);
    lk_setting_texts_t texts[2] = {0};
    lk_error_t errors[2] = {0};
    const lk_status_t status = lk_settings_file_parse((const char *)data, size, texts, errors);
    g_assert(lk_settings_file_parse(marked->str, marked->len, &texts[1], &errors[1]) == status);
    g_assert(status == LK_OK || strcmp(errors[0].message, errors[1].message) == 0);
    for (size_t row = 0; row < LK_SETTING_COUNT; row++)
        g_assert(g_strcmp0(texts[0].of[row], texts[1].of[row]) == 0);
    lk_setting_texts_clear(&texts[0]);
    lk_setting_texts_clear(&texts[1]);
    return 0;
}
