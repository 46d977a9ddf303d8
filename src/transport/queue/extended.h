/*
 * Posting through libmlx5's ibv_wr_* calls and polling through ibv_start_poll, for verbs.h.
 * Receives are posted as in plain.h.
 *
 * A full send queue must never be left for libmlx5 to find: it reports the overflow, but writes the
 * new addresses over its last WQE, which the NIC may not have read yet. So each wr_id carries the
 * count of WRs posted in its top byte, and each completion says by that how much room there is.
 *
 * ibv_start_poll takes no lock of libmlx5's. While a slow verb may be editing the CQ under that
 * lock, polls go through ibv_poll_cq, which takes it on any CQ.
 */
#ifndef RW_TRANSPORT_QUEUE_EXTENDED_H
#define RW_TRANSPORT_QUEUE_EXTENDED_H

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "transport/queue/pool.h"

/* Makes a new queue extended, if its QP and its CQ allow. */
void rw_extended_open(struct rw_queue *queue, unsigned depth);

static RW_INLINE RW_POOL_LOCKED void rw_extended_begin(struct rw_chain *chain)
{
	chain->extended = chain->queue->qp.extended;
	ibv_wr_start(chain->extended);
}

/* All but its payload. False: the send queue is full. */
static RW_INLINE RW_POOL_LOCKED bool rw_extended_start_wr(struct rw_chain *chain, struct rw_wr wr)
{
	struct rw_extended_queue *counts = &chain->queue->extended;
	struct ibv_qp_ex *qp = chain->extended;

	if (rw_unlikely(counts->posted == counts->full_at))
		return false;
	qp->wr_id = wr.id | (uint64_t)++counts->posted << RW_WR_ID_BITS;
	qp->wr_flags = wr.flags & RW_SIGNALLED;
	if (wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, wr.span.rkey, wr.span.remote, htobe32(wr.imm));
	else if (wr.opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, wr.span.rkey, wr.span.remote);
	else
		ibv_wr_rdma_read(qp, wr.span.rkey, wr.span.remote);
	return true;
}

/* libmlx5 leaves an empty one out. */
static RW_INLINE RW_POOL_LOCKED void rw_extended_set_pointer(struct rw_chain *chain,
							     struct rw_span span)
{
	ibv_wr_set_sge(chain->extended, span.lkey, span.local, span.length);
}

static RW_INLINE RW_POOL_LOCKED void rw_extended_set_inline(struct rw_chain *chain,
							    struct rw_span span)
{
	ibv_wr_set_inline_data(chain->extended, (void *)(uintptr_t)span.local, span.length);
}

/* A chain that is refused is taken back whole. */
static RW_INLINE RW_POOL_LOCKED int rw_extended_commit(struct rw_chain *chain)
{
	struct rw_queue *queue = chain->queue;
	int err = ENOMEM;

	if (rw_unlikely(chain->overflows))
		ibv_wr_abort(chain->extended);
	else if (rw_likely(!(err = ibv_wr_complete(chain->extended))))
		return 0;
	queue->extended.posted = (uint8_t)(queue->extended.posted - chain->count);
	return -abs(err);
}

/* Gives the wr_id of a completed send as its caller knows it. */
static RW_INLINE RW_POOL_LOCKED uint64_t rw_extended_retire(const struct rw_cq *cq, uint64_t wr_id)
{
	struct rw_queue *queue = rw_pool_queue(cq->pool, wr_id & RW_WR_ID_MASK);

	if (rw_likely(queue))
		queue->extended.full_at =
			(uint8_t)((wr_id >> RW_WR_ID_BITS) + queue->extended.depth);
	return wr_id & RW_WR_ID_MASK;
}

static RW_INLINE RW_POOL_LOCKED void rw_extended_take(const struct rw_cq *cq, struct ibv_wc *wc)
{
	struct ibv_cq_ex *from = cq->extended;
	uint64_t wr_id = from->wr_id;

	wc->status = from->status;
	if ((uint8_t)wr_id == RW_WR_RECV) {
		wc->wr_id = wr_id;
		wc->imm_data = ibv_wc_read_imm_data(from);
		wc->byte_len = ibv_wc_read_byte_len(from);
	} else {
		wc->wr_id = rw_extended_retire(cq, wr_id);
	}
	if (rw_unlikely(wc->status != IBV_WC_SUCCESS))
		wc->vendor_err = ibv_wc_read_vendor_err(from);
}

/* Ends a poll that has one completion so far. */
RW_POOL_LOCKED int rw_extended_take_rest(struct rw_cq *cq, struct rw_completion *batch);

RW_COLD RW_POOL_LOCKED int rw_extended_poll_with_lock(const struct rw_cq *cq,
						      struct rw_completion *batch);

/*
 * A look for one more completion costs about as much as a poll that finds none. While completions
 * come singly, most polls therefore stop at a chunk or a receive, and leave any other to the next.
 */
static RW_INLINE RW_POOL_LOCKED int rw_extended_poll(struct rw_cq *cq, struct rw_completion *batch)
{
	int err;

	if (rw_unlikely(cq->editors))
		return rw_extended_poll_with_lock(cq, batch);
	err = ibv_start_poll(cq->extended, &(struct ibv_poll_cq_attr){ 0 });
	if (err)
		return rw_likely(err == ENOENT) ? 0 : -EPROTO;
	rw_extended_take(cq, &batch->wc);
	if ((uint8_t)batch->wc.wr_id > RW_WR_RECV || --cq->short_polls < 0)
		return rw_extended_take_rest(cq, batch);
	ibv_end_poll(cq->extended);
	return 1;
}

#endif
