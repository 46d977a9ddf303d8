#include "transport/queue/direct.h"

/* Receives without a buffer are all alike, so the ring is written in its first lap alone. */
int rw_direct_post_recvs(struct rw_queue *queue, unsigned *count)
{
	struct rw_direct_queue *rings = &queue->direct;
	int err = *count > rings->recv_room ? -ENOMEM : 0;
	uint64_t end;

	if (rw_unlikely(err))
		*count = rings->recv_room;
	end = rings->recvs_posted + *count;
	for (uint64_t i = rings->recvs_posted; i < rings->recv_count && i < end; i++)
		mlx5dv_set_data_seg(&rings->recvs[i], 0, MLX5_INVALID_LKEY, 0);
	rings->recv_room -= *count;
	rings->recvs_posted = end;
	rw_direct_record(&rings->record[MLX5_RCV_DBR], end & UINT16_MAX);
	return err;
}

static RW_INLINE void take_error(const struct mlx5_err_cqe *cqe, struct ibv_wc *wc)
{
	static const uint8_t statuses[UINT8_MAX + 1] = {
		[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[MLX5_CQE_SYNDROME_MW_BIND_ERR] = IBV_WC_MW_BIND_ERR,
		[MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
	};

	wc->status = statuses[cqe->syndrome] ? statuses[cqe->syndrome] : IBV_WC_GENERAL_ERR;
	wc->vendor_err = cqe->vendor_err_synd;
}

/*
 * False: it is of a kind that our queues never cause. A payload that the NIC has put in the CQE is
 * left there: receives have no buffer, and nobody looks at what a read returns.
 */
static RW_INLINE bool take(struct rw_direct_queue *rings, const struct mlx5_cqe64 *cqe,
			   unsigned opcode, struct ibv_wc *wc)
{
	if (opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_REQ_ERR)
		rw_direct_take_send(rings, cqe, wc);
	else if (rw_likely(opcode == MLX5_CQE_RESP_WR_IMM || opcode == MLX5_CQE_RESP_ERR))
		rw_direct_take_recv(rings, cqe, wc);
	else
		return false;
	wc->status = IBV_WC_SUCCESS;
	if (rw_unlikely(opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR))
		take_error((const void *)cqe, wc);
	return true;
}

/*
 * A CQE of no queue is dropped. One that cannot be understood stays, and breaks the CQ for good,
 * since those behind it would be taken for the wrong WRs.
 */
int rw_direct_take_rest(struct rw_direct_cq *ring, struct rw_completion *batch, int count)
{
	uint8_t mark = rw_direct_mark(ring);

	do {
		const struct mlx5_cqe64 *cqe = ring->next;
		struct rw_queue *queue;

		rw_order_loads();
		queue = rw_direct_find(ring, cqe);
		if (rw_likely(queue)) {
			if (rw_unlikely(!take(&queue->direct, cqe, mark >> 4, &batch[count].wc))) {
				count = count ? count : -EPROTO;
				break;
			}
			count++;
		}
		rw_direct_pass(ring, cqe);
	} while (count < RW_POLL_BATCH && rw_direct_is_ready(mark = rw_direct_mark(ring)));
	rw_direct_release(ring);
	return count;
}
