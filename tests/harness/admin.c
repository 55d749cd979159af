#include "harness/admin.h"

#include <string.h>

static void render(const redisReply *reply, GString *text)
{
    switch (reply->type) {
    case REDIS_REPLY_ARRAY:
        for (size_t i = 0; i < reply->elements; i++) {
            if (i > 0)
                g_string_append_c(text, '\n');
            render(reply->element[i], text);
        }
        break;
    case REDIS_REPLY_INTEGER:
        g_string_append_printf(text, "%lld", reply->integer);
        break;
    case REDIS_REPLY_NIL:
        g_string_append(text, "(nil)");
        break;
    default:
        g_string_append_printf(text, "%s%s", reply->type == REDIS_REPLY_ERROR ? "-" : "",
                               reply->str);
    }
}

char *test_admin_vcommand(const test_server_t *server, const char *format, va_list arguments)
{
    redisContext *connection = test_server_connect(server);
    redisReply *reply = connection ? redisvCommand(connection, format, arguments) : NULL;
    if (!reply)
        test_die("%s: %s", format, connection ? connection->errstr : "the server is down");
    GString *text = g_string_new(NULL);
    render(reply, text);
    freeReplyObject(reply);
    redisFree(connection);
    return g_string_free(text, FALSE);
}

char *test_admin_command(const test_server_t *server, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = test_admin_vcommand(server, format, arguments);
    va_end(arguments);
    return text;
}

static int64_t number_after(const test_server_t *server, const char *label)
{
    g_autofree char *info = test_admin_command(server, "INFO all");
    const char *found = strstr(info, label);
    return found ? g_ascii_strtoll(found + strlen(label), NULL, 10) : 0;
}

int64_t test_admin_info(const test_server_t *server, const char *field)
{
    g_autofree char *label = g_strdup_printf("\n%s:", field);
    return number_after(server, label);
}

int64_t test_admin_calls(const test_server_t *server, const char *command)
{
    g_autofree char *label = g_strdup_printf("\ncmdstat_%s:calls=", command);
    return number_after(server, label);
}
