/*
 * Another process (or this one): its control link, its ports, and the connections with it.
 *
 * Ownership: counted; each connection holds its peer, which holds the link and owns the pairs.
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_PEER_H
#define RW_TRANSPORT_PATH_PEER_H

#include "transport/path/conn.h"
#include "transport/path/message.h"

struct rw_peer {
	struct rw_link *link;
	struct rw_list node;
	struct rw_list conns;
	unsigned refs;
	bool asked_for_ports;
	bool subscribed;            /* it is told of our ports */
	_Atomic uint64_t failed_at; /* when a connection with it last did; any thread */
	const void *_Atomic failure_kind;
	unsigned port_count;
	struct rw_remote_port *ports;
	struct rw_port_pair **pairs; /* by local, then remote port; made when first wanted */
};

extern struct rw_list rw_peers;

/* Finds or makes the link's peer, and holds it. NULL: out of memory. */
struct rw_peer *rw_peer_get(struct rw_link *link);
void rw_peer_release(struct rw_peer *peer);

/* Only when it has no connection left. */
void rw_peer_drop_link(struct rw_peer *peer);

/* Tells it of all our ports, and from now on of their changes. */
void rw_peer_subscribe(struct rw_peer *peer);
void rw_peer_announce(struct rw_peer *peer, const struct rw_port *port);
void rw_peer_on_port(struct rw_peer *peer, const struct rw_message *message);

/* Has each connection that is sending to it reviewed. */
void rw_peer_wake(struct rw_peer *peer);

static inline struct rw_conn *rw_conn_of_peer_node(struct rw_list *node)
{
	return rw_container_of(node, struct rw_conn, peer_node);
}

#endif
