/* CONNECT, ACCEPT and TAKEN: how the two ends of a connection agree on its terms. */
#ifndef RW_TRANSPORT_PATH_HANDSHAKE_H
#define RW_TRANSPORT_PATH_HANDSHAKE_H

#include "transport/path/peer.h"

/* At the sender. traffic_class is NCCL's, and may be NCCL_UNDEFINED. */
RW_LOOP_LOCKED void rw_handshake_connect(struct rw_conn *conn, uint64_t listener,
					 int traffic_class);
RW_LOOP_LOCKED void rw_handshake_on_accept(struct rw_conn *conn, const struct rw_message *accept);

/* The sender's user has the connection now, so the receiver's may have it too. */
RW_LOOP_LOCKED void rw_handshake_taken(struct rw_conn *conn);

/* At the receiver. If it fails, so does the connection. */
RW_LOOP_LOCKED void rw_handshake_accept(struct rw_conn *conn, const struct rw_message *connect);
RW_LOOP_LOCKED void rw_handshake_refuse(struct rw_link *link, const struct rw_message *connect,
					struct rw_cause cause, const char *text);

#endif
