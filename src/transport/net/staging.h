/*
 * LL128 through a far port. NCCL's kernel takes a 128-byte line as soon as its last 8 bytes, the
 * flag, are right, and a PCIe host bridge may let those arrive first. So a chunk lands in a shadow,
 * and the courier copies it to the GPU twice, each time with a read behind it:
 *
 *	1. with every flag inverted, so that no byte of one is right;
 *	2. as it came, when the first read has shown that every body is in place.
 *
 * That is right for any data, so a receive is staged whenever it may be LL128.
 */
#ifndef RW_TRANSPORT_NET_STAGING_H
#define RW_TRANSPORT_NET_STAGING_H

#include "transport/net/recv.h"

/* Whether a receive is staged if it comes through a far port. A group cannot be. */
static inline bool rw_may_be_ll128(const struct rw_mr *mr, unsigned count, const void *hint)
{
	return count == 1 && (mr->use == RW_USE_LL128 ||
			      (mr->use != RW_USE_LL && hint == NCCL_OPTIONAL_RECV_COMPLETION));
}

static inline RW_POOL_LOCKED bool rw_is_staged(const struct rw_recv *recv, unsigned borrowed)
{
	const struct rw_mr *mr = recv->buffers[0].mr;

	return mr->loans[borrowed].far && rw_may_be_ll128(mr, recv->request.count, recv->hint);
}

/* NCCL groups only sends and receives, which never use LL128. Should it start to, that must wait.
 */
static inline RW_POOL_LOCKED bool rw_may_borrow(const struct rw_recv *recv, unsigned buffer,
						unsigned borrowed)
{
	const struct rw_mr *mr = recv->buffers[buffer].mr;

	return mr->loans[borrowed].state == RW_LOAN_READY &&
	       !(recv->request.count > 1 && mr->use == RW_USE_LL128 && mr->loans[borrowed].far);
}

/* A chunk of the receive in that slot of the ring has landed in its shadow. */
RW_POOL_LOCKED void rw_staging_add(struct rw_recv *recv, unsigned slot, const struct rw_path *path);

static RW_INLINE RW_POOL_LOCKED bool rw_staging_has_chunks(const struct rw_recv_comm *receiver)
{
	return receiver->staging.count;
}

/* On the progress thread, with no lock. Polls, and takes each of the connection's chunks as far as
 * it can. */
void rw_staging_advance(struct rw_recv_comm *receiver);

/* A bit for each key slot that a chunk came through, and that must keep its shadows. */
RW_POOL_LOCKED uint16_t rw_staging_slots(const struct rw_recv_comm *receiver);

#endif
