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
 * A wr_id is: generation (24 bits), index of its queue (24), position in the send queue (8), kind
 * (8). The generation makes a completion harmless when it outlives its QP.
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

/* Read it through verbs.h. */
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

struct rw_queue {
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
