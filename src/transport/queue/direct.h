/*
 * Posting and polling in a ConnectX's own rings, for verbs.h. It writes the bytes that libmlx5
 * would, with the same fences in the same places. Those are x86-64's, and no other CPU gets here.
 *
 * A WQE is a control segment, a remote address, and then a pointer, inline data or nothing.
 * Segments have 16 bytes, and a WQE takes one or two blocks of four. The second may be the ring's
 * first.
 */
#ifndef RW_TRANSPORT_QUEUE_DIRECT_H
#define RW_TRANSPORT_QUEUE_DIRECT_H

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <string.h>

#include "transport/queue/pool.h"

#define RW_LOW_24_BITS 0xffffffU
#define RW_SEGMENT_BYTES 16U
#define RW_FIRST_BLOCK_INLINE 28U
#define RW_DIRECT_MAX_INLINE (RW_FIRST_BLOCK_INLINE + MLX5_SEND_WQE_BB)

struct rw_direct_block {
	__be32 index_and_opcode;
	__be32 number_and_segments;
	__be32 flags;
	__be32 imm;
	__be64 remote;
	__le64 rkey; /* big-endian, in the first four bytes */
	union {
		struct mlx5_wqe_data_seg pointer;
		struct {
			__be32 length;
			char bytes[RW_FIRST_BLOCK_INLINE];
		} data;
	};
};

_Static_assert(sizeof(struct rw_direct_block) == MLX5_SEND_WQE_BB, "a block of the send queue");

/* What a CQE does not say of a WQE, by the low byte of its position. */
struct rw_direct_notes {
	uint64_t wr_id[UINT8_MAX + 1];
	uint32_t posted[UINT8_MAX + 1]; /* WRs, with this one */
};

/* Earlier stores are seen before later ones, and none lingers in a write-combining buffer. */
static RW_INLINE void rw_flush_stores(void)
{
#ifdef __x86_64__
	__asm__ volatile("sfence" ::: "memory");
#endif
}

/* Nothing of a CQE is read before the byte that says that it is there. */
static RW_INLINE void rw_order_loads(void)
{
#ifdef __x86_64__
	__asm__ volatile("lfence" ::: "memory");
#endif
}

/* The NIC may act on a doorbell record at any time, so it comes after all that it stands for. */
static RW_INLINE void rw_direct_record(__be32 *record, uint32_t count)
{
	__atomic_store_n(record, htobe32(count), __ATOMIC_RELEASE);
}

static RW_INLINE void rw_copy_both_ends(char *to, const char *from, size_t length, size_t piece)
{
	memcpy(to, from, piece);
	memcpy(to + length - piece, from + length - piece, piece);
}

/* Up to 64 bytes, without a call, and touching no byte beyond them. */
static RW_INLINE void rw_copy_short(char *to, const char *from, size_t length)
{
	if (length >= 32) {
		rw_copy_both_ends(to, from, length, 32);
	} else if (length >= 16) {
		rw_copy_both_ends(to, from, length, 16);
	} else if (length >= 8) {
		rw_copy_both_ends(to, from, length, 8);
	} else if (length >= 4) {
		rw_copy_both_ends(to, from, length, 4);
	} else if (length) {
		rw_copy_both_ends(to, from, length, 1);
		to[length / 2] = from[length / 2];
	}
}

static RW_INLINE struct rw_direct_block *rw_direct_take_block(struct rw_direct_queue *rings)
{
	return &rings->blocks[rings->position++ & rings->block_mask];
}

static RW_INLINE uint32_t rw_direct_opcode(enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return MLX5_OPCODE_RDMA_WRITE_IMM;
	return opcode == IBV_WR_RDMA_WRITE ? MLX5_OPCODE_RDMA_WRITE : MLX5_OPCODE_RDMA_READ;
}

/* All but its payload. False: the send queue is full. */
static RW_INLINE RW_POOL_LOCKED bool rw_direct_start_wr(struct rw_chain *chain, struct rw_wr wr)
{
	struct rw_direct_queue *rings = &chain->queue->direct;
	uint32_t position = rings->position;
	struct rw_direct_block *block;

	if (rw_unlikely(rings->posted == rings->full_at))
		return false;
	rings->notes->wr_id[(uint8_t)position] = wr.id;
	rings->notes->posted[(uint8_t)position] = ++rings->posted;

	chain->last = block = rw_direct_take_block(rings);
	block->index_and_opcode = htobe32(position << 8 | rw_direct_opcode(wr.opcode));
	block->flags = htobe32(wr.flags & RW_SIGNALLED ? MLX5_WQE_CTRL_CQ_UPDATE : 0);
	block->imm = htobe32(wr.imm);
	block->remote = htobe64(wr.span.remote);
	block->rkey = htole64(htobe32(wr.span.rkey));
	return true;
}

static RW_INLINE void rw_direct_end_wr(struct rw_chain *chain, uint32_t segments)
{
	chain->last->number_and_segments = chain->queue->direct.number | htobe32(segments);
}

/* An empty WR has no pointer, as the NIC takes a length of 0 for 2 GiB. */
static RW_INLINE RW_POOL_LOCKED void rw_direct_set_pointer(struct rw_chain *chain,
							   struct rw_span span)
{
	chain->last_inlined = false;
	chain->last_tail = NULL;
	if (rw_likely(span.length)) {
		mlx5dv_set_data_seg(&chain->last->pointer, span.length, span.lkey, span.local);
		rw_direct_end_wr(chain, 3);
	} else {
		rw_direct_end_wr(chain, 2);
	}
}

static RW_INLINE RW_POOL_LOCKED void rw_direct_set_inline(struct rw_chain *chain,
							  struct rw_span span)
{
	const uint32_t start = offsetof(struct rw_direct_block, data.bytes);
	const char *from = (const char *)(uintptr_t)span.local;
	struct rw_direct_block *block = chain->last;

	rw_assert(span.length && span.length <= RW_DIRECT_MAX_INLINE);
	chain->last_inlined = true;
	block->data.length = htobe32(span.length | MLX5_INLINE_SEG);
	rw_direct_end_wr(chain, RW_DIV_UP(start + span.length, RW_SEGMENT_BYTES));
	if (span.length > RW_FIRST_BLOCK_INLINE) {
		rw_copy_short(block->data.bytes, from, RW_FIRST_BLOCK_INLINE);
		chain->last_tail = rw_direct_take_block(&chain->queue->direct);
		rw_copy_short((char *)chain->last_tail, from + RW_FIRST_BLOCK_INLINE,
			      (size_t)span.length - RW_FIRST_BLOCK_INLINE);
	} else {
		chain->last_tail = NULL;
		rw_copy_short(block->data.bytes, from, span.length);
	}
}

/* In order of address, which memcpy does not promise. */
static RW_INLINE void rw_direct_push_block(uintptr_t to, const struct rw_direct_block *from)
{
	typedef uint64_t segment __attribute__((vector_size(RW_SEGMENT_BYTES), may_alias));

	((volatile segment *)to)[0] = ((const segment *)from)[0];
	((volatile segment *)to)[1] = ((const segment *)from)[1];
	((volatile segment *)to)[2] = ((const segment *)from)[2];
	((volatile segment *)to)[3] = ((const segment *)from)[3];
}

/* A lone WQE goes through the register whole (BlueFlame), which saves the NIC a read of it. */
static RW_INLINE RW_POOL_LOCKED void rw_direct_ring(const struct rw_chain *chain)
{
	struct rw_doorbell *doorbell = chain->queue->direct.doorbell;
	uintptr_t half = doorbell->half;

	if (chain->count == 1 && rw_likely(doorbell->takes_wqes[chain->last_inlined])) {
		rw_direct_push_block(half, chain->last);
		if (chain->last_tail)
			rw_direct_push_block(half + MLX5_SEND_WQE_BB, chain->last_tail);
	} else {
		uint64_t head;

		memcpy(&head, chain->last, sizeof(head));
		*(volatile uint64_t *)half = head;
	}
	doorbell->half = half ^ doorbell->half_bytes;
}

/* A chain that is refused is taken back whole. */
static RW_INLINE RW_POOL_LOCKED int rw_direct_commit(struct rw_chain *chain)
{
	struct rw_direct_queue *rings = &chain->queue->direct;

	if (rw_unlikely(chain->overflows)) {
		rings->posted -= chain->count;
		rings->position = (uint16_t)be32toh(rings->record[MLX5_SND_DBR]);
		return -ENOMEM;
	}
	rw_direct_record(&rings->record[MLX5_SND_DBR], rings->position);
	rw_flush_stores();
	rw_direct_ring(chain);
	/* Before the pool's lock goes, or another CPU's doorbell could overtake this one. */
	rw_flush_stores();
	return 0;
}

RW_POOL_LOCKED int rw_direct_post_recvs(struct rw_queue *queue, unsigned *count);

/* The last byte of a CQE: its opcode, and a lowest bit that is clear if it is of this lap. */
static RW_INLINE uint8_t rw_direct_mark(const struct rw_direct_cq *ring)
{
	return __atomic_load_n(&ring->next->op_own, __ATOMIC_RELAXED) ^ ring->owner;
}

#define RW_MARK_SENT (MLX5_CQE_REQ << 4)
#define RW_MARK_RECEIVED (MLX5_CQE_RESP_WR_IMM << 4)

static RW_INLINE bool rw_direct_is_ready(uint8_t mark)
{
	if (rw_likely(mark & MLX5_CQE_OWNER_MASK))
		return false;
	return mark < MLX5_CQE_INVALID << 4;
}

/* NULL: the CQE's QP could not be destroyed, and has outlived its queue. */
static RW_INLINE RW_POOL_LOCKED struct rw_queue *rw_direct_find(const struct rw_direct_cq *ring,
								const struct mlx5_cqe64 *cqe)
{
	__be32 qpn = cqe->sop_drop_qpn & htobe32(RW_LOW_24_BITS);
	struct rw_queue *queue = ring->queues[be32toh(cqe->sop_drop_qpn) % RW_DIRECT_BUCKETS];

	while (rw_likely(queue) && rw_unlikely(queue->direct.qpn != qpn))
		queue = queue->direct.next;
	return queue;
}

/* Polling never touches a QP's own memory, which a worker may have freed. */

/* It vouches for the unsignalled WRs before it too. */
static RW_INLINE void rw_direct_take_send(struct rw_direct_queue *rings,
					  const struct mlx5_cqe64 *cqe, struct ibv_wc *wc)
{
	uint8_t position = (uint8_t)be16toh(cqe->wqe_counter);

	wc->wr_id = rings->notes->wr_id[position];
	rings->full_at = rings->notes->posted[position] + rings->depth;
}

static RW_INLINE void rw_direct_take_recv(struct rw_direct_queue *rings,
					  const struct mlx5_cqe64 *cqe, struct ibv_wc *wc)
{
	wc->imm_data = cqe->imm_inval_pkey;
	rings->recv_room++;
	wc->wr_id = rings->recv_wr_id;
	wc->byte_len = be32toh(cqe->byte_cnt);
}

static RW_INLINE void rw_direct_pass(struct rw_direct_cq *ring, const struct mlx5_cqe64 *cqe)
{
	ring->consumed++;
	ring->next = cqe + 1;
	if (rw_unlikely(ring->next == ring->end)) {
		ring->next = ring->first;
		ring->owner ^= MLX5_CQE_OWNER_MASK;
	}
}

/* Gives the CQEs that were passed back to the NIC. */
static RW_INLINE void rw_direct_release(const struct rw_direct_cq *ring)
{
	rw_direct_record(ring->record, ring->consumed & RW_LOW_24_BITS);
}

/* Ends a poll that has this many completions so far. The next CQE is ready, and of any kind. */
RW_POOL_LOCKED int rw_direct_take_rest(struct rw_direct_cq *ring, struct rw_completion *batch,
				       int count);

static RW_INLINE RW_POOL_LOCKED int rw_direct_take_success(struct rw_direct_cq *ring,
							   struct rw_completion *batch, bool sent)
{
	const struct mlx5_cqe64 *cqe = ring->next;
	struct rw_queue *queue;

	rw_order_loads();
	queue = rw_direct_find(ring, cqe);
	if (rw_unlikely(!queue))
		return rw_direct_take_rest(ring, batch, 0);
	if (sent)
		rw_direct_take_send(&queue->direct, cqe, &batch->wc);
	else
		rw_direct_take_recv(&queue->direct, cqe, &batch->wc);
	rw_direct_pass(ring, cqe);
	batch->wc.status = IBV_WC_SUCCESS;
	if (rw_unlikely(rw_direct_is_ready(rw_direct_mark(ring))))
		return rw_direct_take_rest(ring, batch, 1);
	rw_direct_release(ring);
	return 1;
}

/* One success is the usual find, and is taken inline. */
static RW_INLINE RW_POOL_LOCKED int rw_direct_poll(struct rw_cq *cq, struct rw_completion *batch)
{
	struct rw_direct_cq *ring = &cq->direct;
	uint8_t mark = rw_direct_mark(ring);

	if (mark == RW_MARK_SENT)
		return rw_direct_take_success(ring, batch, true);
	if (mark == RW_MARK_RECEIVED)
		return rw_direct_take_success(ring, batch, false);
	return rw_unlikely(rw_direct_is_ready(mark)) ? rw_direct_take_rest(ring, batch, 0) : 0;
}

#endif
