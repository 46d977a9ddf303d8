/* From signs of trouble (port events, failed WRs, stalls) to events for paths and port pairs. */
#ifndef RW_TRANSPORT_RECOVERY_HEALTH_H
#define RW_TRANSPORT_RECOVERY_HEALTH_H

#include "transport/recovery/port_pair.h"

/* For the observer. */
RW_LOOP_LOCKED void rw_health_port_read(struct rw_port *port, const struct rw_port_status *old);
RW_LOOP_LOCKED void rw_health_remote_port_read(struct rw_peer *peer, unsigned index,
					       const struct rw_port_status *old);
RW_LOOP_LOCKED void rw_health_died(const struct rw_port *port, const struct ibv_cq *cq);
RW_LOOP_LOCKED void rw_health_revived(struct rw_port *port);
RW_LOOP_LOCKED void rw_health_complaint(struct rw_path *path, const struct rw_message *message);

/* The path has just begun to stop. */
RW_LOOP_LOCKED void rw_health_fenced(struct rw_path *path, enum rw_path_state from);

/* For the watchdog. A stall timeout that was raised comes down while completions come quickly. */
RW_LOOP_LOCKED void rw_health_progress(struct rw_conn *conn, uint64_t gap);
RW_LOOP_LOCKED void rw_health_stalled(struct rw_path *path, uint64_t now);

/* Acts on what the data path has recorded: faults, and suspect paths that work after all. */
RW_LOOP_LOCKED void rw_health_check(struct rw_conn *conn);

#endif
