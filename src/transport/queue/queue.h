/*
 * A queue: one RC QP and its share of a CQ. verbs.h posts to it and polls.
 *
 * Threading: the pool's lock to post; no lock to create or destroy, which is slow.
 */
#ifndef RW_TRANSPORT_QUEUE_QUEUE_H
#define RW_TRANSPORT_QUEUE_QUEUE_H

#include "device/qp.h"
#include "memory/region.h"

struct rw_pool;

/*
 * A wr_id is: 0 (8 bits, which extended.h borrows), generation (16), index of its queue (24),
 * position in the send queue (8), kind (8). The generation makes a completion harmless when it
 * outlives its QP.
 */
enum rw_wr_kind {
	RW_WR_CHUNK,
	RW_WR_RECV,
	RW_WR_BODY, /* unsignalled, and the next WR vouches for it */
	RW_WR_PROBE,
	RW_WR_OFFER,
	RW_WR_LAST_REOFFER,
	RW_WR_CREDIT,
	RW_WR_FLUSH,
	RW_WR_MAIL,
};

#define RW_WR_QUEUE_SHIFT 16
#define RW_WR_INDEX_MASK 0xffffffU
#define RW_WR_ID_BITS 56
#define RW_WR_ID_MASK ((UINT64_C(1) << RW_WR_ID_BITS) - 1)

#define RW_POLL_BATCH 16
#define RW_MAX_SEND_DEPTH 128 /* a deeper queue gets plain verbs: the other ways count in bytes */
#define RW_MAX_CHAIN 9
#define RW_MAX_RECV_CHAIN 64

enum rw_wr_flags {
	RW_SIGNALLED = IBV_SEND_SIGNALED,
	RW_INLINED = IBV_SEND_INLINE,
};

/* Read it through verbs.h. Every way fills in the fields that are read there, and no others. */
struct rw_completion {
	struct ibv_wc wc;
};

/* The two ends of one RDMA write or read. */
struct rw_span {
	uint64_t local;
	uint64_t remote;
	uint32_t lkey;
	uint32_t rkey;
	uint32_t length;
};

struct rw_wr {
	enum ibv_wr_opcode opcode; /* a write, a write with immediate, or a read */
	unsigned flags;
	uint64_t id;
	struct rw_span span;
	uint32_t imm;
};

/* extended.h: counts of WRs. */
struct rw_extended_queue {
	uint8_t posted;
	uint8_t full_at;
	uint8_t depth;
};

/* direct.h: a QP's rings. They are libmlx5's memory, and go with the QP. */
struct rw_direct_queue {
	struct rw_direct_block *blocks;
	struct rw_direct_notes *notes; /* but this is ours */
	__be32 *record;
	struct rw_doorbell *doorbell;
	uint32_t block_mask;
	uint16_t position; /* of the next block; counts on past the ring's end */
	__be32 number;     /* the QP's, as a control segment holds it */

	/* Counts of WRs. */
	uint32_t posted;
	uint32_t full_at;
	uint32_t depth;

	/* Its place in its CQ's table. */
	__be32 qpn;
	struct rw_queue *next;

	uint64_t recv_wr_id;
	uint32_t recv_room;
	uint32_t recv_count;
	uint64_t recvs_posted;
	struct mlx5_wqe_data_seg *recvs;
};

struct rw_queue {
	enum rw_way way;
	struct rw_extended_queue extended;
	struct rw_direct_queue direct;
	struct rw_qp qp;
	struct ibv_send_wr wr; /* the usual WR, filled in but for what changes */
	struct ibv_sge sge;

	/* Its CQ reservation. */
	struct rw_cq *cq; /* NULL: it has none */
	unsigned cq_entries;
	uint64_t wr_id_base;

	/* Called with the pool's lock, by whichever thread polls the CQ. */
	void (*completed)(struct rw_queue *queue, const struct rw_completion *completion);
};

/* WRs that share one doorbell, while they are being posted. */
struct rw_chain {
	struct rw_queue *queue;
	enum rw_way way;
	unsigned count;
	bool overflows; /* the send queue had no room for one of them */

	struct ibv_qp_ex *extended; /* extended.h */

	/* direct.h */
	struct rw_direct_block *last;      /* WQE */
	struct rw_direct_block *last_tail; /* its second block; NULL: it has none */
	bool last_inlined;
};

static RW_INLINE uint64_t rw_wr_id(const struct rw_queue *queue, uint32_t position,
				   enum rw_wr_kind kind)
{
	return queue->wr_id_base | (position & 0xff) << 8 | kind;
}

/* Whether the status tells of the fabric, rather than of a bug or a bad set-up. */
static inline bool rw_status_is_outage(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_LOC_QP_OP_ERR:
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_OP_ERR:
		return false;
	default:
		return true;
	}
}

#endif
