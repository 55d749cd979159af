#include "base/error.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Text that reaches a log or a terminal must not be able to steer it. */
static void copy_printable(char *out, size_t size, const char *text)
{
    const size_t widest = sizeof "\\xff";
    size_t used = 0;
    while (*text != '\0' && used + widest <= size) {
        const gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            const size_t width = (size_t)(g_utf8_next_char(text) - text);
            memcpy(out + used, text, width);
            used += width;
            text += width;
        } else {
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';
}

lk_status_t lk_error_set(lk_error_t *error, lk_status_t status, const char *format, ...)
{
    char raw[LK_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    copy_printable(error->message, sizeof error->message, raw);
    error->status = status;
    return status;
}

lk_error_t *lk_thread_error(void)
{
    static _Thread_local lk_error_t error;
    return &error;
}

const char *lk_last_error(void)
{
    return lk_thread_error()->message;
}

const char *lk_status_name(lk_status_t status)
{
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(LK_OK),        NAME(LK_TIMEOUT),  NAME(LK_UNAVAILABLE), NAME(LK_LOST),
        NAME(LK_NOT_OWNER), NAME(LK_DEADLOCK), NAME(LK_CANCELLED),   NAME(LK_CLOSED),
        NAME(LK_DENIED),    NAME(LK_MISMATCH), NAME(LK_UNSUPPORTED), NAME(LK_INVALID),
    };
#undef NAME
    return (size_t)status < G_N_ELEMENTS(names) ? names[status] : "LK_UNKNOWN";
}

const char *lk_version(void)
{
    return PACKAGE_VERSION;
}
