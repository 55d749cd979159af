/* Redis Cluster's hash slots. */
#ifndef LK_TOPOLOGY_CLUSTER_SLOT_H
#define LK_TOPOLOGY_CLUSTER_SLOT_H

#include <stddef.h>
#include <stdint.h>

#define LK_SLOT_COUNT 16384

/* The slot of a key or a sharded channel, honouring its hash tag. */
uint16_t lk_slot_of(const char *key, size_t length);

/* As lk_slot_tag(), given the slot. `tag` has room for LK_SLOT_TAG_SIZE bytes. */
void lk_tag_of_slot(uint16_t slot, char *tag);

#endif
