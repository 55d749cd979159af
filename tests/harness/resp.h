/* Finding the ends of values in a well-formed RESP2 stream, which hiredis's reader does not tell.
 */
#ifndef TEST_HARNESS_RESP_H
#define TEST_HARNESS_RESP_H

#include "harness/support.h"

G_BEGIN_DECLS

/* The length of the first value, or 0 if it has not all arrived. */
size_t test_resp_length(const char *bytes, size_t available);

G_END_DECLS

#endif
