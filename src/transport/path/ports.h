/*
 * The present state of this process's ports: follows asynchronous events, and reads a port again
 * when there is reason to.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_PORTS_H
#define RW_TRANSPORT_PATH_PORTS_H

#include "base/locking.h"
#include "device/port.h"

RW_LOOP_LOCKED int rw_ports_watch(struct rw_why *why);
RW_LOOP_LOCKED void rw_ports_unwatch(void);

RW_LOOP_LOCKED const struct rw_port_status *rw_local_status(unsigned index);

RW_LOOP_LOCKED bool rw_local_drained(unsigned index);
RW_LOOP_LOCKED void rw_local_set_drained(unsigned index, bool drained);

/* Has a worker read it again. */
RW_LOOP_LOCKED void rw_local_port_refresh(unsigned index);

/* Whether a QP that was made in the old status, with that GID, may not work in the new. */
bool rw_change_invalidates_qp(const struct rw_port_status *old, const struct rw_port_status *new,
			      const struct rw_gid *gid);
bool rw_status_differs(const struct rw_port_status *a, const struct rw_port_status *b);

/* For the control link; see rw_link_handler. */
bool rw_address_on_port(const uint8_t *address);

#endif
