/* Any text as a URL is refused with a cause, or gives servers that can be dialled. */
#include "config/settings.h"
#include "target.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *url = g_strndup(size > 0 ? (const char *)data : "", size);
    lk_config_t *config = lk_config_new();
    lk_settings_t settings;
    lk_error_t error;
    if (lk_config_set(config, "url", url) != LK_OK) {
        g_assert(g_str_has_prefix(lk_last_error(), "bad URL: "));
        g_assert(lk_settings_from_config(config, &settings, &error) == LK_INVALID);
    } else if (lk_settings_from_config(config, &settings, &error) == LK_OK) {
        g_assert(settings.address_count > 0 && settings.timeout_ms > 0);
        g_assert((settings.service != NULL) == (settings.topology == LK_TOPOLOGY_SENTINEL));
        for (size_t i = 0; i < settings.address_count; i++) {
            const lk_address_t *address = &settings.addresses[i];
            g_assert(address->host[0] != '\0' && (address->host[0] == '/') == (address->port == 0));
        }
        lk_settings_clear(&settings);
    }
    lk_config_free(config);
    return 0;
}
