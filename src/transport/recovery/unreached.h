/*
 * A peer that no pair of ports has ever reached.
 *
 * NCCL's own transport tries such a peer for over a minute, so it gets the whole grace period,
 * unless the routing table shows that waiting cannot help.
 */
#ifndef RW_TRANSPORT_RECOVERY_UNREACHED_H
#define RW_TRANSPORT_RECOVERY_UNREACHED_H

#include "transport/recovery/port_pair.h"

RW_LOOP_LOCKED bool rw_peer_is_unreached(const struct rw_peer *peer);

/* For a sender with no path. True: it need not wait any longer. */
RW_LOOP_LOCKED bool rw_conn_is_unroutable(struct rw_conn *conn);

/* Adds sentences with the addresses of both hosts, as far as they fit into a message to the peer.
 */
RW_LOOP_LOCKED void rw_explain_addresses(const struct rw_peer *peer, struct rw_why *why);

#endif
