/*
 * From signs of trouble (port events, failed work, stalls) to paths that are suspect or failed.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_HEALTH_H
#define RW_TRANSPORT_RECOVERY_HEALTH_H

#include "transport/recovery/port_pair.h"

bool rw_status_differs(const struct rw_port_status *a, const struct rw_port_status *b);

void rw_local_port_changed(struct rw_port *port, const struct rw_port_status *old);
void rw_remote_port_changed(struct rw_peer *peer, unsigned index, const struct rw_port_status *old);
void rw_local_port_died(struct rw_port *port);
void rw_cq_died(const struct ibv_cq *cq);

/* How long it may go without progress. */
uint64_t rw_stall_timeout(const struct rw_path *path);

void rw_path_stalled(struct rw_path *path, uint64_t now);
void rw_on_suspect(struct rw_path *path, const struct rw_message *message);

/* Acts on what the data path has recorded: faults, and suspect paths that work after all. */
void rw_check_paths(struct rw_conn *conn);

#endif
