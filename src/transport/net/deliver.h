/*
 * From "arrived" to "done": nothing, a flush, or staging. A completion can overtake its data on the
 * way to a GPU, and a read of GPU memory by the same NIC forces the data in.
 *
 * A flush is driven by test: it holds a ticket for its read on each port's loopback, and posts the
 * read again if the QP failed under it. If a port is lost, the courier reads in its place.
 */
#ifndef RW_TRANSPORT_NET_DELIVER_H
#define RW_TRANSPORT_NET_DELIVER_H

#include "transport/net/recv.h"

/* NCCL never flushes LL or LL128, and a port that carried only that may be down by now. */
static RW_INLINE RW_POOL_LOCKED void rw_deliver_note_port(struct rw_recv_comm *receiver,
							  const struct rw_recv *recv,
							  const struct rw_path *path)
{
	if (recv->hint != NCCL_OPTIONAL_RECV_COMPLETION)
		receiver->flushes.unflushed |= path->keys.local_bit;
}

/* A chunk of the receive in that slot of the ring came through a borrowed port, or in doubt. */
RW_POOL_LOCKED void rw_deliver_note_unusual(struct rw_recv *recv, unsigned slot,
					    const struct rw_path *path);
RW_POOL_LOCKED void rw_deliver_slowly(struct rw_recv *recv, unsigned slot);

/* All of the receive in that slot of the ring has arrived. */
static RW_INLINE RW_POOL_LOCKED void rw_deliver(struct rw_recv *recv, unsigned slot)
{
	if (rw_unlikely(recv->to_flush | recv->staged))
		rw_deliver_slowly(recv, slot);
	else
		rw_request_set(&recv->request, RW_REQUEST_DONE);
}

/* A bit for each key slot on which a read is still to be posted or answered. */
RW_POOL_LOCKED uint16_t rw_deliver_slots_flushing(const struct rw_recv_comm *receiver);

/* test, for a request that is FLUSH_ASKED or FLUSHING. */
nccl_result_t rw_deliver_test(struct rw_request *request, int *done, int *sizes);

/* Takes a flush's reads as far as it can. Returns whether they are all answered. */
RW_POOL_LOCKED bool rw_deliver_advance(struct rw_recv *recv);

/* The request at that index, if it is FLUSHING. */
static inline struct rw_recv *rw_flushing_at(const struct rw_recv_comm *receiver, unsigned index)
{
	struct rw_request *request = rw_comm_request(&receiver->comm, index);

	return rw_request_state(request) == RW_REQUEST_FLUSHING ? (struct rw_recv *)request : NULL;
}

#endif
