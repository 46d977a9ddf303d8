/*
 * Makes the entries of the host's record: adds the NIC's counters, and has the receiver record what
 * only the sender can judge. record.h says which there are.
 */
#ifndef RW_TRANSPORT_RECOVERY_ENTRIES_H
#define RW_TRANSPORT_RECOVERY_ENTRIES_H

#include "transport/recovery/port_pair.h"

/* So many link errors are more than a sound cable has in the NIC watch's period. */
#define RW_MANY_LINK_ERRORS 60

/* Whether so many rose that only the port's own cable raises. */
bool rw_cable_is_damaged(const struct rw_nic_reading *rise);

/* These three fill in the time and the ports. */
RW_LOOP_LOCKED void rw_enter_port(const struct rw_port *port,
				  const struct rw_port_finding *finding);
RW_LOOP_LOCKED void rw_enter_pair(const struct rw_port_pair *pair,
				  const struct rw_port_finding *finding);
RW_LOOP_LOCKED void rw_enter_news(struct rw_peer *peer, const struct rw_message *message);

/* It and all before it go to the recorder at once. The peer's port may be "". */
RW_LOOP_LOCKED void rw_enter_error(const struct rw_conn *conn, const struct rw_port *port,
				   const char *peer_port, struct rw_entry *entry);

RW_LOOP_LOCKED void rw_entries_stop(void);

#endif
