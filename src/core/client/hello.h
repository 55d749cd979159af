/* Makes sure that a type's locks can be taken at once. */
#ifndef LK_CORE_CLIENT_HELLO_H
#define LK_CORE_CLIENT_HELLO_H

#include "core/client/client.h"

/* Not under the mutex. Has every shard load the type's functions, within `timeout_ms`, and then
 * sleeps for what is left of their grace. NULL is for the stock types, and checks the user's rights
 * too. A shard that is out of reach is not held against the others. */
lk_status_t lk_hello(lk_client_t *client, const lk_type_spec_t *type);

#endif
