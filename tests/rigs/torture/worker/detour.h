/* What the library sees of the network and the wall clock, by the linker's --wrap. */
#ifndef TORTURE_DETOUR_H
#define TORTURE_DETOUR_H

/* From "PORT:PROXY,PORT:PROXY". Connections to each port then go to this worker's own proxy for
 * it, also when a sentinel or a cluster node gave the address. */
void detour_set(const char *ports);

#endif
