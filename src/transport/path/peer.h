/*
 * Another process (or this one): its control link, its ports, and the connections with it.
 *
 * Ownership: counted; each connection holds its peer, which holds the link and owns the port pairs.
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_PEER_H
#define RW_TRANSPORT_PATH_PEER_H

#include "transport/path/message.h"

struct rw_peer {
	struct rw_link *link;
	struct rw_list node;
	struct rw_list conns;
	unsigned refs;

	/* lifeline.c */
	struct rw_list lifelines;
	unsigned lifelines_begun;
	uint64_t lifeline_begun_at; /* of the last, unless it was laid */
	uint64_t answered_at;       /* set by the observer: a path to it last made progress */
	uint64_t unanswered_at;     /* likewise: a connection in use had made none for a while */

	bool asked_for_ports;
	bool subscribed;    /* it is told of our ports */
	uint64_t failed_at; /* when a connection with it last did; 0: none since one was made */
	struct rw_cause last_cause;
	uint32_t recorded_causes; /* the observer's, since then: a bit for each */
	unsigned port_count;
	struct rw_remote_port *ports;

	/* The observer's, by local and then remote port; each is made when first wanted. */
	struct rw_port_pair **pairs;
};

extern struct rw_list rw_peers RW_LOOP_GUARDED;

/* Finds or makes the link's peer, and holds it. NULL: out of memory. */
RW_LOOP_LOCKED struct rw_peer *rw_peer_get(struct rw_link *link);
RW_LOOP_LOCKED void rw_peer_release(struct rw_peer *peer);

/* The connection holds it from now on. */
RW_LOOP_LOCKED void rw_peer_add_conn(struct rw_peer *peer, struct rw_conn *conn);

/* As the plugin starts and stops. Work in progress may hold a peer for longer than its link. */
RW_LOOP_LOCKED void rw_peers_start(void);
RW_LOOP_LOCKED void rw_peers_drop_links(void);

/* True once: the CONNECT that is about to be sent asks for its ports. */
RW_LOOP_LOCKED bool rw_peer_must_ask_for_ports(struct rw_peer *peer);

/* Tells it of all our ports, and from now on of their changes. */
RW_LOOP_LOCKED void rw_peer_subscribe(struct rw_peer *peer);
RW_LOOP_LOCKED void rw_peer_announce(struct rw_peer *peer, const struct rw_port *port);
RW_LOOP_LOCKED void rw_peer_on_port(struct rw_peer *peer, const struct rw_message *message);

/* Has a worker load PCI distances, once, and tells the peers. */
RW_LOOP_LOCKED void rw_peers_want_distances(void);

/* Records a connection's failure. False: another has just failed for the same cause. */
RW_LOOP_LOCKED bool rw_peer_failure_is_news(struct rw_peer *peer, struct rw_cause cause);

static inline struct rw_conn *rw_conn_of_peer_node(struct rw_list *node)
{
	return rw_container_of(node, struct rw_conn, peer_node);
}

#endif
