/*
 * The grace period: how long data or an offer may be held up, or a connection that is in use be
 * without any sign of its peer. Time for which either process was stopped does not count.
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
	uint32_t seq;    /* of the next offer */
};

/* Ends a connection whose peer is silent or gone. One without a path is failed by the planner. */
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

/* A receiver whose offers may not be getting through says so; and the sender hears of it. */
RW_LOOP_LOCKED void rw_grace_tell_of_offers(struct rw_conn *conn);
RW_LOOP_LOCKED void rw_grace_offered(struct rw_conn *conn, uint32_t until);

#endif
