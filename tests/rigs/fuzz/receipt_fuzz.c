/* Of all texts, only the one that lk_detach() wrote passes for a receipt. The client is closed, so
 * that one gets no further than LK_CLOSED, and nothing is ever dialled. */
#include "target.h"

#include <latchkey/latchkey.h>
#include <string.h>

static const char genuine[] =
    "lk1.19904010ae5e0800.00000001.r5Jqc_zaJQnP6WhXdOgG2Q00000000000001.9abaa607ce9b97b0";

static lk_status_t adopt(const char *receipt)
{
    static lk_lock_t *lock;
    if (lock == NULL) {
        lk_client_t *client = NULL;
        g_assert(lk_connect("unix:///nonexistent?lazy_connect=on", &client) == LK_OK);
        lock = lk_mutex_new(client, "stock");
        lk_close(client);
    }
    lk_hold_t *hold = NULL;
    return lk_adopt(lock, receipt, NULL, &hold);
}

static void check(const char *receipt)
{
    g_assert(adopt(receipt) == (strcmp(receipt, genuine) == 0 ? LK_CLOSED : LK_INVALID));
}

/* The input is tried as it is, and as changes to the genuine receipt. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size > 0 ? (const char *)data : "", size);
    check(text);
    g_autofree char *altered = g_strdup(genuine);
    for (size_t i = 0; i + 1 < size; i += 2)
        altered[data[i] % strlen(genuine)] = (char)data[i + 1];
    check(altered);
    return 0;
}
