#include "core/hold/handle.h"

#include <openssl/sha.h>
#include <string.h>

lk_lock_t *lk_striped_new(lk_client_t *client, const char *name, unsigned stripes, const char *key)
{
    if (lk_check_name(name) != LK_OK)
        return NULL;
    if (stripes == 0 || key == NULL) {
        lk_fail(LK_INVALID, "a striped lock needs a key and at least one stripe");
        return NULL;
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    uint64_t hash = 0;
    memcpy(&hash, SHA256((const unsigned char *)key, strlen(key), digest), sizeof hash);
    g_autofree char *stripe =
        g_strdup_printf("%s:%u", name, (unsigned)(GUINT64_FROM_BE(hash) % stripes));
    return lk_mutex_new(client, stripe);
}
