#include "connectx/nic/responder.h"

#include "connectx/nic/cqe.h"
#include "connectx/nic/dma.h"

struct qp *responder_of(const struct qp *requester)
{
	struct qp *qp =
		requester->peer_nic ? qp_find(requester->peer_nic, requester->peer_number) : NULL;

	if (!qp || (qp->state != IBV_QPS_RTR && qp->state != IBV_QPS_RTS) ||
	    qp->peer_nic != requester->object.nic || qp->peer_number != qp_number(requester) ||
	    qp->rq_psn != requester->sq_psn)
		return NULL;
	if (qp->mtu != requester->mtu)
		QP_DIE(qp, "its peer has another MTU");
	return qp;
}

/* 0, NO_RECEIVE or SILENCE. */
static int find_receive(const struct qp *qp)
{
	uint32_t posted;

	if (!dma_read_record(&qp->object, &qp->record[MLX5_RCV_DBR], &posted))
		return SILENCE;
	posted = (uint16_t)(posted - qp->at.received);
	if (posted > qp->rq_entries)
		QP_DIE(qp, "receive queue overrun, with %u posted and room for %u", posted,
		       qp->rq_entries);
	return posted ? 0 : NO_RECEIVE;
}

static bool move(const struct qp *qp, bool is_read, uint8_t *remote, const struct payload *payload)
{
	if (payload->length > this_host()->copy_limit)
		return true;
	for (const struct span *span = payload->spans; span < payload->spans + payload->count;
	     span++) {
		if (is_read ? !dma_read(&qp->object, span->data, remote, span->length)
			    : !dma_write(&qp->object, remote, span->data, span->length))
			return false;
		remote += span->length;
	}
	return true;
}

static void count(struct qp *requester, bool is_read, const struct span *remote)
{
	struct connectx_counters *counters = &requester->object.nic->counters;

	if (is_read) {
		requester->reads++;
		counters->reads++;
		counters->gpu_reads += remote->on_gpu;
	} else {
		requester->bytes_written += remote->length;
		counters->bytes_written += remote->length;
		requester->peer_nic->counters.bytes_received += remote->length;
		counters->gpu_bytes += remote->on_gpu ? remote->length : 0;
	}
}

static int refuse(struct qp *qp, uint8_t syndrome)
{
	qp->state = IBV_QPS_ERR;
	return syndrome;
}

int responder_execute(struct qp *qp, struct qp *requester, const struct wqe *wqe,
		      const struct payload *payload)
{
	const bool is_read = wqe->opcode == MLX5_OPCODE_RDMA_READ;
	const bool notifies = wqe->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	const uint32_t access = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	const int lack = notifies ? find_receive(qp) : 0;
	struct span remote = { 0 };

	if (lack)
		return lack;
	if (!(qp->access & access))
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	if (payload->length && !span_find(qp, be32toh(wqe->remote.rkey), be64toh(wqe->remote.raddr),
					  payload->length, access, &remote))
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	if (notifies && qp->next_receive.syndrome) {
		cqe_for_receive(qp, 0, 0, qp->next_receive);
		qp->next_receive = verdict_of(0);
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_OP_ERR);
	}
	if (!move(qp, is_read, remote.data, payload) ||
	    (notifies && !cqe_for_receive(qp, wqe->control.imm, payload->length, verdict_of(0))))
		return SILENCE;
	count(requester, is_read, &remote);
	return 0;
}

bool responder_flush(struct qp *qp)
{
	const uint16_t before = qp->at.received;

	while (!find_receive(qp))
		cqe_for_receive(qp, 0, 0, verdict_of(MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
	return qp->at.received != before;
}
