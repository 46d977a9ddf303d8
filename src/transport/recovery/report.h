/*
 * The words for outages: a line when one begins, a line when it ends, an error when giving up.
 */
#ifndef RW_TRANSPORT_RECOVERY_REPORT_H
#define RW_TRANSPORT_RECOVERY_REPORT_H

#include "transport/recovery/port_pair.h"

/* As the plugin starts. */
RW_LOOP_LOCKED void rw_report_start(void);

void rw_describe_port_loss(struct rw_why *why, const char *side, const char *port, bool up,
			   bool dead);
void rw_describe_stall(struct rw_why *why, const struct rw_path *path, uint64_t length);
void rw_describe_fault(struct rw_why *why, const struct rw_path *path,
		       const struct rw_fault *fault);

/* False if nothing known of its ports stands in the way. */
RW_LOOP_LOCKED bool rw_describe_unusable(struct rw_why *why, const struct rw_port_pair *pair);

/* Each of these logs at most once for an outage of the pair. */
RW_LOOP_LOCKED void rw_report_detour(struct rw_port_pair *pair, const struct rw_conn *conn);
RW_LOOP_LOCKED void rw_report_no_path(struct rw_port_pair *pair, const struct rw_conn *conn);
RW_LOOP_LOCKED void rw_report_loss(struct rw_port_pair *pair, const struct rw_conn *conn);
RW_LOOP_LOCKED void rw_report_kept(struct rw_port_pair *pair, const struct rw_conn *conn);
RW_LOOP_LOCKED void rw_report_drain_changed(struct rw_port_pair *pair);
RW_LOOP_LOCKED void rw_report_outage_over(struct rw_port_pair *pair);
RW_LOOP_LOCKED void rw_report_ports_back(struct rw_port_pair *pair); /* and nothing delivered */

RW_LOOP_LOCKED void rw_report_mtu(const struct rw_path *path);
RW_LOOP_LOCKED void rw_report_slow(struct rw_path *path);

/* These fail the connection. */
RW_LOOP_LOCKED void rw_fail_by_fault(struct rw_path *path, const struct rw_fault *fault,
				     const struct rw_why *why);
RW_LOOP_LOCKED void rw_fail_without_path(struct rw_conn *conn, uint64_t waited);
RW_LOOP_LOCKED void rw_fail_without_route(struct rw_conn *conn, uint64_t waited);
RW_LOOP_LOCKED void rw_fail_incompatible(struct rw_conn *conn, const struct rw_why *why);
RW_LOOP_LOCKED void rw_fail_unstoppable(struct rw_path *path, int err);

#endif
