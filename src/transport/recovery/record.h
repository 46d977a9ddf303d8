/*
 * What goes into the host's record, and which end is to blame. A job on a sound fabric gives none
 * of it: not for a spare that it could never reach, nor for the stall that a killed peer leaves.
 */
#ifndef RW_TRANSPORT_RECOVERY_RECORD_H
#define RW_TRANSPORT_RECOVERY_RECORD_H

#include "transport/recovery/port_pair.h"

RW_LOOP_LOCKED void rw_record_start(void);

/* A path is active on it. Other ports are no concern of this job's. */
RW_LOOP_LOCKED void rw_record_port_used(const struct rw_port *port);

RW_LOOP_LOCKED void rw_record_port_read(const struct rw_port *port);
RW_LOOP_LOCKED void rw_record_drain(const struct rw_port *port, bool drained);

/* In an outage. The port that was down for longer stays its cause, though that may soon be back. */
RW_LOOP_LOCKED void rw_record_ports_changed(struct rw_port_pair *pair, bool lost);

/* Once for an outage of the pair, and once as it ends. */
RW_LOOP_LOCKED void rw_record_outage(struct rw_port_pair *pair);
RW_LOOP_LOCKED void rw_record_outage_over(struct rw_port_pair *pair, uint64_t when);

/* Again and again while it is; an entry is made every RW_REMINDER_GAP. */
RW_LOOP_LOCKED void rw_record_slow(struct rw_path *path);

RW_LOOP_LOCKED void rw_record_failure(const struct rw_conn *conn, struct rw_cause cause,
				      const char *text);

/* For the present trouble of the path. */
RW_LOOP_LOCKED enum rw_blame rw_path_blame(const struct rw_path *path);

#endif
