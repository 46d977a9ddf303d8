/*
 * A lifeline: a small QP on a home pair, which carries the control link while TCP is down.
 *
 * NCCL's own transport needs no TCP once it is connected, but a fence does, and so does the way
 * home. So a lifeline is laid before a connection gives up anything that NCCL would have kept. Both
 * QPs are made, which a port that is down allows, and each end connects its own only if TCP fails.
 *
 * Ownership: the peer's, until its last connection closes.
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_LIFELINE_H
#define RW_TRANSPORT_PATH_LIFELINE_H

#include "transport/path/conn.h"
#include "transport/path/message.h"

struct rw_lifeline_spec {
	struct rw_port *port;
	struct rw_gid gid;
	uint8_t remote_port;
	struct rw_gid remote_gid;
};

/* At a sender. Whether its peer has any of these. If not, one is begun; the observer is told. */
RW_LOOP_LOCKED bool rw_lifeline_lay(struct rw_conn *conn, const struct rw_lifeline_spec *specs,
				    unsigned count);

/* For the messages from RW_MSG_LINE_OPEN on. peer may be NULL. */
RW_LOOP_LOCKED void rw_lifeline_hear(struct rw_link *link, struct rw_peer *peer,
				     const struct rw_message *message);

RW_LOOP_LOCKED void rw_lifelines_drop(struct rw_peer *peer);

/* Their QPs were made on the NIC that it had before. */
RW_LOOP_LOCKED void rw_lifelines_drop_on(struct rw_peer *peer, const struct rw_port *port);

#endif
