/* Any bytes as a stored claim are refused, or give texts that end and times that make sense. The
 * receipt of a guarded write, which may follow a claim, changes nothing. */
#include "store/redis/stored_claim.h"
#include "target.h"

#include <string.h>

#define NOW_US UINT64_C(1800000000000000)

#define CHECK_TEXT(claim, field)                                                                   \
    g_assert((claim).info.field == (claim).field &&                                                \
             strnlen((claim).field, sizeof(claim).field) < sizeof(claim).field)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lk_stored_claim_t claim;
    memset(&claim, 'x', sizeof claim);
    if (!lk_stored_claim_read((lk_cursor_t){(const char *)data, size, false}, NOW_US, &claim))
        return 0;
    CHECK_TEXT(claim, type);
    CHECK_TEXT(claim, mode);
    CHECK_TEXT(claim, arg);
    CHECK_TEXT(claim, host);
    CHECK_TEXT(claim, label);
    g_assert(claim.info.queued_count <= LK_QUEUED_THREADS_MAX && claim.info.mode_bit != 0);
    g_assert(claim.info.age_ms >= 0 && claim.info.remaining_ms >= -1);

    g_autoptr(GString) longer = g_string_new_len((const char *)data, (gssize)size);
    g_string_append(longer, "a receipt");
    lk_stored_claim_t again;
    g_assert(lk_stored_claim_read((lk_cursor_t){longer->str, longer->len, false}, NOW_US, &again));
    g_assert(strcmp(again.label, claim.label) == 0);
    g_assert(again.info.queued_count == claim.info.queued_count);
    return 0;
}
