/*
 * What this folder tells the one above it, which decides what paths there should be.
 *
 * Threading: the loop's lock, and not the pool's, unless it says otherwise.
 */
#ifndef RW_TRANSPORT_PATH_OBSERVER_H
#define RW_TRANSPORT_PATH_OBSERVER_H

#include "transport/path/conn.h"

struct rw_observer {
	/* Zeroed memory that it wants beside each connection and path. */
	size_t conn_notes_bytes;
	size_t path_notes_bytes;

	/* These two are called from inside a state machine, so they only take note. */
	void (*conn_changed)(struct rw_conn *conn);
	void (*path_changed)(struct rw_path *path, enum rw_path_state from,
			     enum rw_path_event event);

	/* As that is logged. Where the peer has left, that is once it matters. */
	void (*conn_failed)(const struct rw_conn *conn, struct rw_cause cause, const char *text);

	/* SUSPECT or ANSWER has come for a path that is carrying. */
	void (*path_suspected)(struct rw_path *path, const struct rw_message *message);
	void (*path_answered)(struct rw_path *path);

	/* OFFERED has come: the receiver's offers before that one may not have got through. */
	void (*offered)(struct rw_conn *conn, uint32_t until);

	void (*news)(struct rw_peer *peer, const struct rw_message *message);
	void (*lifeline_laid)(struct rw_peer *peer);

	void (*port_read)(struct rw_port *port, const struct rw_port_status *old);
	void (*remote_port_read)(struct rw_peer *peer, unsigned index,
				 const struct rw_port_status *old);
	void (*remote_drain_changed)(struct rw_peer *peer);

	/* The port has a new NIC, and is yet to be read. */
	void (*revived)(struct rw_port *port);

	/* One of the two is NULL. */
	void (*died)(const struct rw_port *port, const struct ibv_cq *cq);

	/* Any thread, with any lock: some pool's list of woken connections has grown. */
	void (*wake)(void);
};

/* Set before the service thread starts. */
extern const struct rw_observer *rw_observer;

#endif
