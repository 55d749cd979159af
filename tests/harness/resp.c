#include "harness/resp.h"

#include <string.h>

size_t test_resp_length(const char *bytes, size_t available)
{
    size_t length = 0;
    for (int64_t values = 1; values > 0; values--) {
        const char *line = bytes + length;
        const char *end = memchr(line, '\n', available - length);
        if (!end)
            return 0;
        length = (size_t)(end + 1 - bytes);
        int64_t count = *line == '*' || *line == '$' ? g_ascii_strtoll(line + 1, NULL, 10) : -1;
        if (count >= 0 && *line == '*')
            values += count;
        else if (count >= 0)
            length += (size_t)count + 2;
        if (length > available)
            return 0;
    }
    return length;
}
