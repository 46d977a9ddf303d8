/*
 * The grace period: how long a connection that is in use may be without a path, or without any
 * sign of its peer. Time for which either process was stopped does not count.
 */
#ifndef RW_TRANSPORT_RECOVERY_GRACE_H
#define RW_TRANSPORT_RECOVERY_GRACE_H

#include "transport/path/running_time.h"
#include "transport/recovery/notes.h"

/* What a visit of the watchdog has seen. */
struct rw_signs {
	bool in_use;
	bool has_work;
	bool awaited;    /* some acknowledgement is */
	bool progress;   /* something has completed, if only a probe */
	bool delivering; /* data has */
};

/* Fails a connection whose peer is silent. One without a path is failed by the planner. */
RW_LOOP_LOCKED void rw_grace_account(struct rw_conn *conn, const struct rw_signs *signs);

/*
 * Starts a sender's period afresh if data has moved since the watchdog's last visit. After a loss
 * that takes a chunk as long as the lost one, or short ones would hide a route that loses the long.
 */
RW_LOOP_LOCKED void rw_grace_note_deliveries(struct rw_conn *conn);

/*
 * For a sender whose offers (path is NULL), or the path's oldest chunk, did not get through. Paths
 * that pass their probes and lose the real thing always leave one that looks sound, so each loss
 * starts the period and checks it. False: it is over, and the connection has failed.
 */
RW_LOOP_LOCKED bool rw_grace_allows_retry(struct rw_conn *conn, const struct rw_path *path);

/* Then a sign of life must not put off the end: only the control link can help. */
RW_LOOP_LOCKED bool rw_needs_link(const struct rw_conn *conn);

#endif
