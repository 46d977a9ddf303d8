/*
 * The present state of this process's ports: follows asynchronous events, and reads a port again
 * when there is reason to.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_PORTS_H
#define RW_TRANSPORT_PATH_PORTS_H

#include "device/port.h"

int rw_ports_watch(struct rw_why *why);
void rw_ports_unwatch(void);

const struct rw_port_status *rw_local_status(unsigned index);

/* Has a worker read it again. */
void rw_local_port_refresh(unsigned index);

/* Has a worker load PCI distances, once, and tells the peers. */
void rw_topology_wanted(void);

/* For the control link; see rw_link_handler. */
bool rw_address_on_port(const uint8_t *address);

#endif
