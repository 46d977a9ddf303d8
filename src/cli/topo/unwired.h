/* Tells the ports that a platform leaves down from those that have failed. */
#ifndef RW_CLI_TOPO_UNWIRED_H
#define RW_CLI_TOPO_UNWIRED_H

#include <stdbool.h>

/*
 * True if that port, named DEVICE:PORT, is down, and so is the same port of every card of its
 * kind, while at least two of those cards work. Cards that the job does not use count too.
 */
bool rw_port_is_unwired(const char *name);

#endif
