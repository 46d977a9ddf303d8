#include "connectx/nic/cqe.h"

#include "connectx/nic/dma.h"

#define JUNK 0xa5
#define COUNT_MASK 0xffffff
#define CONSUMER_RECORD 0

union cqe {
	struct mlx5_cqe64 good;
	struct mlx5_err_cqe bad;
	uint8_t bytes[sizeof(struct mlx5_cqe64)];
};

struct verdict verdict_of(uint8_t syndrome)
{
	static const uint8_t vendor[UINT8_MAX + 1] = {
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = 0x68,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = 0x51,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = 0xf9,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = 0x8a,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = 0x88,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = 0x89,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = 0x81,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = 0x87,
	};

	return (struct verdict){ syndrome, vendor[syndrome] };
}

/* The owner's byte goes last. In an entry of 128 bytes, the completion is the second half. */
static bool produce(struct cq *cq, union cqe *cqe)
{
	uint8_t *slot = cq->ring + (size_t)(cq->produced % cq->entries + 1) * cq->entry_bytes -
			sizeof(*cqe);
	const size_t last = offsetof(struct mlx5_cqe64, op_own);
	uint32_t consumed;

	if (!dma_read_record(&cq->object, &cq->record[CONSUMER_RECORD], &consumed))
		return false;
	if (((cq->produced - consumed) & COUNT_MASK) >= cq->entries)
		die("NIC %u, CQ %u: overrun, with %u entries written, %u consumed and room for %u",
		    cq->object.nic->number, cq->object.handle, cq->produced, consumed, cq->entries);
	cqe->bytes[last] |= !!(cq->produced++ & cq->entries);
	cq->object.nic->counters.cqes++;
	return dma_write(&cq->object, slot, cqe, last) &&
	       dma_write(&cq->object, slot + last, &cqe->bytes[last], 1);
}

static union cqe begin(const struct qp *qp, uint8_t request, uint16_t index, struct verdict verdict)
{
	struct connectx_counters *counters = &qp->object.nic->counters;
	union cqe cqe;

	memset(&cqe, JUNK, sizeof(cqe));
	cqe.good.srqn_uidx = htobe32(qp->user_index);
	cqe.good.sop_drop_qpn = htobe32((uint32_t)request << 24 | qp_number(qp));
	cqe.good.wqe_counter = htobe16(index);
	if (!verdict.syndrome) {
		cqe.good.app = 0;
		return cqe;
	}
	cqe.bad.syndrome = verdict.syndrome;
	cqe.bad.vendor_err_synd = verdict.vendor;
	if (verdict.syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR)
		counters->flushed_cqes++;
	else
		counters->error_cqes++;
	return cqe;
}

void cqe_for_send(struct qp *qp, const struct wqe *wqe, uint32_t length, struct verdict verdict,
		  const uint8_t *scattered)
{
	union cqe cqe = begin(qp, wqe->opcode, qp->at.retired, verdict);

	cqe.good.op_own = (verdict.syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4;
	if (!verdict.syndrome && wqe->opcode == MLX5_OPCODE_RDMA_READ)
		cqe.good.byte_cnt = htobe32(length);
	if (scattered) {
		memcpy(cqe.bytes, scattered, length);
		cqe.good.op_own |= MLX5_INLINE_SCATTER_32;
	}
	produce(qp->send_cq, &cqe);
}

bool cqe_for_receive(struct qp *qp, __be32 immediate, uint32_t length, struct verdict verdict)
{
	union cqe cqe = begin(qp, 0, qp->at.received++, verdict);

	cqe.good.op_own = (verdict.syndrome ? MLX5_CQE_RESP_ERR : MLX5_CQE_RESP_WR_IMM) << 4;
	if (!verdict.syndrome) {
		memset(cqe.bytes, 0, offsetof(struct mlx5_cqe64, srqn_uidx));
		cqe.good.imm_inval_pkey = immediate;
		cqe.good.byte_cnt = htobe32(length);
	}
	return produce(qp->recv_cq, &cqe);
}
