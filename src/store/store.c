#include "store/store.h"

#include "store/formats/format.h"
#include "store/quorum/quorum.h"
#include "store/redis/context.h"
#include "store/redis/redis.h"

lk_status_t lk_transport_new(const lk_settings_t *settings, lk_transport_t **out, lk_error_t *error)
{
    *out = g_new0(lk_transport_t, 1);
    const lk_status_t status = lk_tls_new(settings, &(*out)->tls, error);
    if (status != LK_OK)
        g_clear_pointer(out, g_free);
    return status;
}

void lk_transport_free(lk_transport_t *transport)
{
    if (transport != NULL)
        lk_tls_free(transport->tls);
    g_free(transport);
}

lk_store_t *lk_store_new(const lk_store_setup_t *setup, lk_error_t *error)
{
    const lk_format_t *format = lk_format_of(setup->settings->format);
    if (setup->settings->topology == LK_TOPOLOGY_QUORUM)
        return lk_quorum_store_new(setup, format, error);
    return lk_redis_store_new(setup, format);
}
