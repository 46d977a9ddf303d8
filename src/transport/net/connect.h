/*
 * Listening, connecting and accepting. The calls that NCCL makes are declared in transport.h.
 *
 * Threading: the loop's lock, unless it says otherwise.
 */
#ifndef RW_TRANSPORT_NET_CONNECT_H
#define RW_TRANSPORT_NET_CONNECT_H

#include "transport/path/peer.h"

void rw_on_connect(struct rw_link *link, const struct rw_message *message);
void rw_on_taken(struct rw_conn *conn, const struct rw_message *message);
void rw_on_accept(struct rw_conn *conn, const struct rw_message *message);

/* The next accept gets the connection, or its error. */
void rw_listener_deliver(struct rw_conn *conn);
void rw_listener_forget(struct rw_conn *conn);

/* With no lock. They close the context's listeners and unfinished connects; NULL: everything. */
void rw_listeners_reclaim(const struct rw_context *context);
void rw_conns_reclaim(const struct rw_context *context);

#endif
