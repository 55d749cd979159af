#include "core/api/engine.h"
#include "core/client/hello.h"
#include "core/lock/type.h"

lk_status_t lk_connect_config(const lk_config_t *config, lk_client_t **out)
{
    if (out == NULL)
        return lk_fail(LK_INVALID, "out is NULL");
    *out = NULL;
    if (config == NULL)
        return lk_fail(LK_INVALID, "the configuration is NULL");
    lk_client_t *client = NULL;
    lk_status_t status = lk_client_new(config, lk_engine_new, lk_type_free, &client);
    if (status != LK_OK)
        return status;
    if (lk_client_enter(client, LK_CLIENT_OPEN) == NULL) {
        status = lk_thread_error()->status;
    } else {
        lk_client_unlock(client);
        status = client->settings.lazy_connect ? LK_OK : lk_hello(client, NULL);
    }
    if (status != LK_OK) {
        lk_close(client);
        return status;
    }
    *out = client;
    return LK_OK;
}

lk_status_t lk_connect(const char *url, lk_client_t **out)
{
    if (out != NULL)
        *out = NULL;
    lk_config_t *config = lk_config_new();
    lk_status_t status = lk_config_set(config, "url", url);
    if (status == LK_OK)
        status = lk_connect_config(config, out);
    lk_config_free(config);
    return status;
}
