/*
 * Keeps trying to open a dead NIC again. Its driver may reset it, which leaves the old context dead
 * and lists the device anew.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_REVIVAL_H
#define RW_TRANSPORT_PATH_REVIVAL_H

#include "base/locking.h"
#include "device/port.h"

/* opened() is to put the new NIC in the old one's place. */
RW_LOOP_LOCKED void rw_revivals_start(void (*opened)(struct rw_nic *old, struct rw_nic *fresh));
RW_LOOP_LOCKED void rw_revivals_stop(void);

/* The port's NIC is dead. More calls for one NIC do nothing. */
RW_LOOP_LOCKED void rw_revival_begin(const struct rw_port *port);

#endif
