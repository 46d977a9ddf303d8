/*
 * Posting and polling, in whichever way a queue was made for: plain.h, extended.h or direct.h. No
 * file but those and this one looks inside a WR or a CQE. Errors are -errno.
 */
#ifndef RW_TRANSPORT_QUEUE_VERBS_H
#define RW_TRANSPORT_QUEUE_VERBS_H

#include "transport/queue/direct.h"
#include "transport/queue/extended.h"
#include "transport/queue/plain.h"

/* The CPU copies an inline payload, so it must not be GPU memory. */
static RW_INLINE unsigned rw_inline_flag(const struct rw_queue *queue, uint32_t length, bool on_gpu)
{
	return length - 1 < queue->qp.max_inline && !on_gpu ? RW_INLINED : 0;
}

/*
 * A chain goes straight into the send queue. So it is never empty, is always committed, and nothing
 * else of its pool is posted meanwhile. It stays in registers if only inline functions see it.
 */

static RW_INLINE RW_POOL_LOCKED void rw_chain_begin_as(struct rw_chain *chain,
						       struct rw_queue *queue, enum rw_way way)
{
	rw_assert(queue->qp.qp);
	*chain = (struct rw_chain){ .queue = queue, .way = way };
	if (way != RW_WAY_DIRECT && way != RW_WAY_PLAIN)
		rw_extended_begin(chain);
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_begin(struct rw_chain *chain, struct rw_queue *queue)
{
	rw_chain_begin_as(chain, queue, queue->way);
}

/* The two ways that build a WR in place do so in two steps. False: there is no room for it. */
static RW_INLINE RW_POOL_LOCKED bool rw_chain_start_wr(struct rw_chain *chain, struct rw_wr wr)
{
	if (rw_unlikely(chain->way == RW_WAY_DIRECT ? !rw_direct_start_wr(chain, wr)
						    : !rw_extended_start_wr(chain, wr))) {
		chain->overflows = true;
		return false;
	}
	chain->count++;
	return true;
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_set_payload(struct rw_chain *chain,
							  struct rw_span span, bool inlined)
{
	if (chain->way == RW_WAY_DIRECT && inlined)
		rw_direct_set_inline(chain, span);
	else if (chain->way == RW_WAY_DIRECT)
		rw_direct_set_pointer(chain, span);
	else if (inlined)
		rw_extended_set_inline(chain, span);
	else
		rw_extended_set_pointer(chain, span);
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_add(struct rw_chain *chain, struct rw_wr wr)
{
	rw_assert(chain->count < RW_MAX_CHAIN);
	if (chain->way == RW_WAY_PLAIN)
		rw_plain_add(chain, wr);
	else if (rw_chain_start_wr(chain, wr))
		rw_chain_set_payload(chain, wr.span, wr.flags & RW_INLINED);
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_write(struct rw_chain *chain, uint64_t wr_id,
						    struct rw_span span, unsigned flags)
{
	rw_chain_add(chain, (struct rw_wr){ IBV_WR_RDMA_WRITE, flags, wr_id, span, 0 });
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_write_imm(struct rw_chain *chain, uint64_t wr_id,
							struct rw_span span, unsigned flags,
							uint32_t imm)
{
	rw_chain_add(chain, (struct rw_wr){ IBV_WR_RDMA_WRITE_WITH_IMM, flags, wr_id, span, imm });
}

static RW_INLINE RW_POOL_LOCKED void rw_chain_read(struct rw_chain *chain, uint64_t wr_id,
						   struct rw_span span, unsigned flags)
{
	rw_chain_add(chain, (struct rw_wr){ IBV_WR_RDMA_READ, flags, wr_id, span, 0 });
}

/* If it is refused, its first WRs may have been posted. */
static RW_INLINE RW_POOL_LOCKED int rw_chain_commit(struct rw_chain *chain)
{
	rw_assert(chain->count || chain->overflows);
	if (chain->way == RW_WAY_DIRECT)
		return rw_direct_commit(chain);
	return chain->way == RW_WAY_EXTENDED ? rw_extended_commit(chain) : rw_plain_commit(chain);
}

/* A queue's usual WR is one of these two, and costs less than a chain. */

/* Compiled for each way, and for inline data and a pointer. */
static RW_INLINE RW_POOL_LOCKED int rw_queue_post_usual(struct rw_queue *queue, enum rw_way way,
							struct rw_wr wr, bool on_gpu)
{
	struct rw_chain chain;

	rw_chain_begin_as(&chain, queue, way);
	wr.id = queue->wr.wr_id;
	if (wr.opcode == IBV_WR_RDMA_WRITE) {
		wr.span.lkey = queue->sge.lkey;
		wr.span.rkey = queue->wr.wr.rdma.rkey;
	}
	if (!rw_chain_start_wr(&chain, wr))
		return rw_chain_commit(&chain);
	if (rw_inline_flag(queue, wr.span.length, on_gpu)) {
		rw_chain_set_payload(&chain, wr.span, true);
		return rw_chain_commit(&chain);
	}
	rw_chain_set_payload(&chain, wr.span, false);
	return rw_chain_commit(&chain);
}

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
	struct rw_wr wr = { .opcode = IBV_WR_RDMA_WRITE,
			    .span = { .local = local, .remote = remote, .length = length } };

	if (queue->way == RW_WAY_DIRECT)
		return rw_queue_post_usual(queue, RW_WAY_DIRECT, wr, false);
	if (queue->way == RW_WAY_EXTENDED)
		return rw_queue_post_usual(queue, RW_WAY_EXTENDED, wr, false);
	queue->sge.addr = local;
	queue->sge.length = length;
	queue->wr.wr.rdma.remote_addr = remote;
	queue->wr.send_flags = rw_inline_flag(queue, length, false);
	return rw_plain_post(queue, &queue->wr);
}

static inline void rw_queue_prepare_write_imm(struct rw_queue *queue, enum rw_wr_kind kind)
{
	queue->wr = (struct ibv_send_wr){ .wr_id = rw_wr_id(queue, 0, kind),
					  .sg_list = &queue->sge,
					  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM };
}

/* Signalled. */
static RW_INLINE RW_POOL_LOCKED int rw_queue_write_imm(struct rw_queue *queue, struct rw_span span,
						       uint32_t imm, bool on_gpu)
{
	struct rw_wr wr = { IBV_WR_RDMA_WRITE_WITH_IMM, RW_SIGNALLED, 0, span, imm };

	if (queue->way == RW_WAY_DIRECT)
		return rw_queue_post_usual(queue, RW_WAY_DIRECT, wr, on_gpu);
	if (queue->way == RW_WAY_EXTENDED)
		return rw_queue_post_usual(queue, RW_WAY_EXTENDED, wr, on_gpu);
	wr.flags |= rw_inline_flag(queue, span.length, on_gpu);
	rw_plain_fill(&queue->wr, &queue->sge, wr);
	return rw_plain_post(queue, &queue->wr);
}

/* Receives with no buffer, for immediates. *count becomes the number that were posted. */
static inline RW_POOL_LOCKED int rw_queue_post_recvs(struct rw_queue *queue, unsigned *count)
{
	rw_assert(*count && *count <= RW_MAX_RECV_CHAIN);
	return queue->way == RW_WAY_DIRECT ? rw_direct_post_recvs(queue, count)
					   : rw_plain_post_recvs(queue, count);
}

/* Returns how many there are, up to RW_POLL_BATCH; negative if the CQ is broken. */
static RW_INLINE RW_POOL_LOCKED int rw_cq_next_completions(struct rw_cq *cq,
							   struct rw_completion *batch)
{
	if (cq->way == RW_WAY_DIRECT)
		return rw_direct_poll(cq, batch);
	return cq->way == RW_WAY_EXTENDED ? rw_extended_poll(cq, batch) : rw_plain_poll(cq, batch);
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

/* A receive has these two. */
/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage,clang-analyzer-core.uninitialized.UndefReturn) */

static RW_INLINE uint32_t rw_completion_imm(const struct rw_completion *completion)
{
	return be32toh(completion->wc.imm_data);
}

static RW_INLINE uint32_t rw_completion_length(const struct rw_completion *completion)
{
	return completion->wc.byte_len;
}

/* NOLINTEND(clang-analyzer-core.CallAndMessage,clang-analyzer-core.uninitialized.UndefReturn) */

#endif
