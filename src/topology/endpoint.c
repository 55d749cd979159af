#include "topology/endpoint.h"

#include "topology/cluster/slot.h"

#include <glib.h>
#include <string.h>

bool lk_take_number(const char **text, uint64_t most, uint64_t *out)
{
    if (!g_ascii_isdigit(**text))
        return false;
    char *end = NULL;
    *out = g_ascii_strtoull(*text, &end, 10);
    if (*out > most)
        return false;
    *text = end;
    return true;
}

bool lk_has_flag(const char *flags, const char *flag)
{
    for (const char *at = strstr(flags, flag); at != NULL; at = strstr(at + 1, flag)) {
        const char after = at[strlen(flag)];
        if ((at == flags || at[-1] == ',') && (after == ',' || after == '\0'))
            return true;
    }
    return false;
}

bool lk_endpoint_make(const char *host, const char *port, lk_address_t *out)
{
    const size_t length = strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_:%");
    uint64_t number = 0;
    if (length == 0 || length >= LK_HOST_SIZE || host[length] != '\0' ||
        !lk_take_number(&port, UINT16_MAX, &number) || number == 0 || *port != '\0')
        return false;
    *out = (lk_address_t){.port = (uint16_t)number};
    memcpy(out->host, host, length);
    return true;
}

bool lk_endpoint_parse(const char *text, const lk_address_t *speaker, lk_address_t *out)
{
    const char *colon = strrchr(text, ':');
    if (colon == NULL || colon - text >= LK_HOST_SIZE)
        return false;
    char host[LK_HOST_SIZE];
    g_strlcpy(host, text, (size_t)(colon - text) + 1);
    if (host[0] != '\0')
        return lk_endpoint_make(host, colon + 1, out);
    return lk_endpoint_make(speaker->port != 0 ? speaker->host : "localhost", colon + 1, out);
}

bool lk_redirect_parse(const char *error_text, const lk_address_t *speaker, lk_redirect_t *out)
{
    out->moved = g_str_has_prefix(error_text, "MOVED ");
    if (!out->moved && !g_str_has_prefix(error_text, "ASK "))
        return false;
    const char *rest = strchr(error_text, ' ') + 1;
    uint64_t slot = 0;
    if (!lk_take_number(&rest, LK_SLOT_COUNT - 1, &slot) || *rest != ' ')
        return false;
    out->slot = (uint16_t)slot;
    out->address = *speaker;
    return g_str_has_prefix(rest, " ?:") || lk_endpoint_parse(rest + 1, speaker, &out->address);
}
