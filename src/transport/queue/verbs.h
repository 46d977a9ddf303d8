/*
 * Posting and polling through ibv_post_send, ibv_post_recv and ibv_poll_cq. No other file makes
 * those calls, or looks inside a WR or a CQE. Errors are -errno.
 */
#ifndef RW_TRANSPORT_QUEUE_VERBS_H
#define RW_TRANSPORT_QUEUE_VERBS_H

#include <endian.h>
#include <stdlib.h>

#include "transport/queue/pool.h"

#define RW_POLL_BATCH 16
#define RW_MAX_CHAIN 8
#define RW_MAX_RECV_CHAIN 64

enum rw_wr_flags {
	RW_SIGNALLED = IBV_SEND_SIGNALED,
	RW_INLINED = IBV_SEND_INLINE,
};

/* The CPU copies an inline payload, so it must not be GPU memory. */
static RW_INLINE unsigned rw_inline_flag(const struct rw_queue *queue, uint32_t length, bool on_gpu)
{
	return length - 1 < queue->qp.max_inline && !on_gpu ? RW_INLINED : 0;
}

static RW_INLINE RW_POOL_LOCKED int rw_verbs_post(struct rw_queue *queue, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	int err = ibv_post_send(queue->qp.qp, wr, &bad);

	return rw_likely(!err) ? 0 : -abs(err);
}

/* A queue's usual WR is one of these two, and costs less than a chain. */

static inline void rw_queue_prepare_write(struct rw_queue *queue, enum rw_wr_kind kind,
					  uint32_t lkey, uint32_t rkey)
{
	queue->sge.lkey = lkey;
	queue->wr = (struct ibv_send_wr){ .wr_id = rw_wr_id(queue, 0, kind),
					  .sg_list = &queue->sge,
					  .num_sge = 1,
					  .opcode = IBV_WR_RDMA_WRITE,
					  .wr.rdma.rkey = rkey };
}

/* Of host memory, not empty, and unsignalled. */
static RW_INLINE RW_POOL_LOCKED int rw_queue_write(struct rw_queue *queue, uint64_t local,
						   uint64_t remote, uint32_t length)
{
	queue->sge.addr = local;
	queue->sge.length = length;
	queue->wr.wr.rdma.remote_addr = remote;
	queue->wr.send_flags = rw_inline_flag(queue, length, false);
	return rw_verbs_post(queue, &queue->wr);
}

static inline void rw_queue_prepare_write_imm(struct rw_queue *queue, enum rw_wr_kind kind)
{
	queue->wr = (struct ibv_send_wr){ .wr_id = rw_wr_id(queue, 0, kind),
					  .sg_list = &queue->sge,
					  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM };
}

/* Signalled. An empty write has no SGE, as mlx5 takes a length of 0 for 2 GiB. */
static RW_INLINE RW_POOL_LOCKED int rw_queue_write_imm(struct rw_queue *queue, struct rw_span span,
						       uint32_t imm, bool on_gpu)
{
	queue->sge = (struct ibv_sge){ span.local, span.length, span.lkey };
	queue->wr.num_sge = span.length != 0;
	queue->wr.wr.rdma.remote_addr = span.remote;
	queue->wr.wr.rdma.rkey = span.rkey;
	queue->wr.imm_data = htobe32(imm);
	queue->wr.send_flags = RW_SIGNALLED | rw_inline_flag(queue, span.length, on_gpu);
	return rw_verbs_post(queue, &queue->wr);
}

/* WRs that share one doorbell. */
struct rw_chain {
	unsigned count;
	struct ibv_send_wr wr[RW_MAX_CHAIN];
	struct ibv_sge sge[RW_MAX_CHAIN];
};

static RW_INLINE void rw_chain_begin(struct rw_chain *chain)
{
	chain->count = 0;
}

static RW_INLINE struct ibv_send_wr *rw_chain_add(struct rw_chain *chain, enum ibv_wr_opcode opcode,
						  uint64_t wr_id, struct rw_span span,
						  unsigned flags)
{
	unsigned at = chain->count++;

	rw_assert(at < RW_MAX_CHAIN);
	chain->sge[at] = (struct ibv_sge){ span.local, span.length, span.lkey };
	chain->wr[at] = (struct ibv_send_wr){ .wr_id = wr_id,
					      .sg_list = &chain->sge[at],
					      .num_sge = span.length != 0,
					      .opcode = opcode,
					      .send_flags = flags,
					      .wr.rdma = { span.remote, span.rkey } };
	if (at)
		chain->wr[at - 1].next = &chain->wr[at];
	return &chain->wr[at];
}

static RW_INLINE void rw_chain_write(struct rw_chain *chain, uint64_t wr_id, struct rw_span span,
				     unsigned flags)
{
	rw_chain_add(chain, IBV_WR_RDMA_WRITE, wr_id, span, flags);
}

static RW_INLINE void rw_chain_write_imm(struct rw_chain *chain, uint64_t wr_id,
					 struct rw_span span, unsigned flags, uint32_t imm)
{
	rw_chain_add(chain, IBV_WR_RDMA_WRITE_WITH_IMM, wr_id, span, flags)->imm_data =
		htobe32(imm);
}

static RW_INLINE void rw_chain_read(struct rw_chain *chain, uint64_t wr_id, struct rw_span span,
				    unsigned flags)
{
	rw_chain_add(chain, IBV_WR_RDMA_READ, wr_id, span, flags);
}

static RW_INLINE RW_POOL_LOCKED int rw_queue_commit(struct rw_queue *queue, struct rw_chain *chain)
{
	return rw_verbs_post(queue, chain->wr);
}

/* Receives with no buffer, for immediates. *count becomes the number that were posted. */
static inline RW_POOL_LOCKED int rw_queue_post_recvs(struct rw_queue *queue, unsigned *count)
{
	struct ibv_recv_wr wr[RW_MAX_RECV_CHAIN], *bad = wr;
	uint64_t wr_id = rw_wr_id(queue, 0, RW_WR_RECV);
	int err;

	rw_assert(*count && *count <= RW_MAX_RECV_CHAIN);
	for (unsigned i = 0; i < *count; i++)
		wr[i] = (struct ibv_recv_wr){ .wr_id = wr_id, .next = &wr[i + 1] };
	wr[*count - 1].next = NULL;

	err = ibv_post_recv(queue->qp.qp, wr, &bad);
	if (err)
		*count = (unsigned)(bad - wr);
	return -abs(err);
}

/* Returns how many there are, up to RW_POLL_BATCH; negative if the CQ is broken. */
static RW_INLINE RW_POOL_LOCKED int rw_cq_next_completions(const struct rw_cq *cq,
							   struct rw_completion *batch)
{
	return ibv_poll_cq(cq->cq, RW_POLL_BATCH, &batch->wc);
}

/* Of a completion that failed, only its wr_id, status and vendor error can be trusted. */

static RW_INLINE uint64_t rw_completion_wr_id(const struct rw_completion *completion)
{
	return completion->wc.wr_id;
}

static RW_INLINE enum rw_wr_kind rw_completion_kind(const struct rw_completion *completion)
{
	return (enum rw_wr_kind)(uint8_t)completion->wc.wr_id;
}

static RW_INLINE uint8_t rw_completion_position(const struct rw_completion *completion)
{
	return (uint8_t)(completion->wc.wr_id >> 8);
}

static RW_INLINE enum ibv_wc_status rw_completion_status(const struct rw_completion *completion)
{
	return completion->wc.status;
}

static RW_INLINE uint32_t rw_completion_vendor_error(const struct rw_completion *completion)
{
	return completion->wc.vendor_err;
}

static RW_INLINE uint32_t rw_completion_imm(const struct rw_completion *completion)
{
	return be32toh(completion->wc.imm_data);
}

static RW_INLINE uint32_t rw_completion_length(const struct rw_completion *completion)
{
	return completion->wc.byte_len;
}

#endif
