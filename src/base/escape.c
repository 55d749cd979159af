#include "base/escape.h"

#include <stdbool.h>
#include <stdio.h>

const char *lk_escape_one(const char *text, lk_escape_style_t style, char out[LK_ESCAPE_SIZE])
{
    const gunichar code = g_utf8_get_char_validated(text, -1);
    const bool valid = g_unichar_validate(code);
    const bool quoted = style != LK_ESCAPE_TEXT && (code == '"' || code == '\\');
    if (quoted || (style == LK_ESCAPE_PROMETHEUS && code == '\n')) {
        (void)snprintf(out, LK_ESCAPE_SIZE, "\\%c", quoted ? *text : 'n');
    } else if (valid ? g_unichar_isprint(code) : style == LK_ESCAPE_JSON) {
        out[g_unichar_to_utf8(valid ? code : 0xfffd, out)] = '\0';
    } else if (style != LK_ESCAPE_JSON) {
        (void)snprintf(out, LK_ESCAPE_SIZE, "%s\\x%02x", style == LK_ESCAPE_TEXT ? "" : "\\",
                       (unsigned char)*text);
        return text + 1;
    } else if (code <= 0xffff) {
        (void)snprintf(out, LK_ESCAPE_SIZE, "\\u%04x", code);
    } else {
        (void)snprintf(out, LK_ESCAPE_SIZE, "\\u%04x\\u%04x",
                       0xd800 | ((code - 0x10000) >> 10 & 0x3ff), 0xdc00 | (code & 0x3ff));
    }
    return valid ? g_utf8_next_char(text) : text + 1;
}

void lk_escape_append(GString *out, const char *text, lk_escape_style_t style)
{
    char spelt[LK_ESCAPE_SIZE];
    while (*text != '\0') {
        text = lk_escape_one(text, style, spelt);
        g_string_append(out, spelt);
    }
}
