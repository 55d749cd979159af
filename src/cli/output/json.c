#include "cli/output/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void cli_json_raw(GString *out, const char *key, const char *raw)
{
    if (out->len > 0 && strchr("[{\n", out->str[out->len - 1]) == NULL)
        g_string_append_c(out, ',');
    if (key != NULL)
        g_string_append(g_string_append(g_string_append_c(out, '"'), key), "\":");
    g_string_append(out, raw);
}

void cli_json_text(GString *out, const char *key, const char *text)
{
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    cli_json_raw(out, key, "\"");
    for (const char *at = mended != NULL ? mended : text; *at != '\0'; at = g_utf8_next_char(at)) {
        const gunichar character = g_utf8_get_char(at);
        if (character == '"' || character == '\\')
            g_string_append_c(out, '\\');
        if (g_unichar_isprint(character))
            g_string_append_unichar(out, character);
        else if (character <= 0xffff)
            g_string_append_printf(out, "\\u%04x", character);
        else
            g_string_append_printf(out, "\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10),
                                   0xdc00 + (character & 0x3ff));
    }
    g_string_append_c(out, '"');
}

void cli_json_number(GString *out, const char *key, int64_t number)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, number);
    cli_json_raw(out, key, digits);
}

void cli_json_ticket(GString *out, const char *key, uint64_t ticket)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "\"%" PRIu64 "\"", ticket);
    cli_json_raw(out, key, digits);
}
