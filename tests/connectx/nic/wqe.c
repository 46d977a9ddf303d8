#include "connectx/nic/wqe.h"

#include "connectx/nic/dma.h"

static void fetch_block(const struct qp *qp, uint16_t index, size_t block, struct wqe *wqe)
{
	dma_read(&qp->object, &wqe->bytes[block * MLX5_SEND_WQE_BB],
		 qp->sq + (index + block) % qp->sq_blocks * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB);
}

void wqe_fetch(const struct qp *qp, uint16_t index, struct wqe *wqe)
{
	uint32_t first, second;

	fetch_block(qp, index, 0, wqe);
	first = be32toh(wqe->control.opmod_idx_opcode);
	second = be32toh(wqe->control.qpn_ds);
	wqe->opcode = (uint8_t)first;
	wqe->segments = second & 0xff;
	wqe->blocks = (uint16_t)howmany(wqe->segments * SEGMENT_BYTES, MLX5_SEND_WQE_BB);

	if ((uint16_t)(first >> 8) != index)
		QP_DIE(qp, "the WQE at index %u says that it is at %u", index, first >> 8 & 0xffff);
	if (second >> 8 != qp_number(qp))
		QP_DIE(qp, "the WQE at index %u names queue pair %#x", index, second >> 8);
	if (!wqe->segments || wqe->segments >= MAX_SEGMENTS ||
	    wqe->blocks > (uint16_t)(qp->at.announced - index))
		QP_DIE(qp, "the WQE at index %u has %u segments, and the doorbell record says %u",
		       index, wqe->segments, qp->at.announced);
	for (size_t block = 1; block < wqe->blocks; block++)
		fetch_block(qp, index, block, wqe);
}

bool span_find(const struct qp *qp, uint32_t key, uint64_t address, uint32_t length,
	       uint32_t access, struct span *span)
{
	const struct mr *mr = object_find(qp->object.nic, KIND_MR, (key >> 8) - FIRST_KEY_INDEX);

	if (!mr || mr->key != key || mr->pd != qp->pd || (mr->access & access) != access ||
	    length > mr->length || address - mr->iova > mr->length - length)
		return false;
	*span = (struct span){ mr->start + (address - mr->iova), length, mr->on_gpu };
	return true;
}

uint8_t wqe_payload(const struct qp *qp, struct wqe *wqe, struct payload *payload)
{
	const bool is_read = wqe->opcode == MLX5_OPCODE_RDMA_READ;

	payload->count = payload->length = 0;
	payload->fetched = false;
	if (wqe->segments < FIRST_DATA_SEGMENT ||
	    (!is_read && wqe->opcode != MLX5_OPCODE_RDMA_WRITE &&
	     wqe->opcode != MLX5_OPCODE_RDMA_WRITE_IMM))
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

	for (size_t i = FIRST_DATA_SEGMENT; i < wqe->segments;) {
		struct mlx5_wqe_data_seg *segment = (void *)&wqe->bytes[i * SEGMENT_BYTES];
		struct span *span = &payload->spans[payload->count++];
		const uint32_t count = be32toh(segment->byte_count);

		if (count & MLX5_INLINE_SEG) {
			*span = (struct span){ (uint8_t *)segment + sizeof(count),
					       count & ~MLX5_INLINE_SEG, false };
			i += howmany(sizeof(count) + span->length, SEGMENT_BYTES);
			if (is_read || i > wqe->segments)
				return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
		} else {
			/* A count of 0 means 2 GiB: an empty request has no data segment. */
			if (!span_find(qp, be32toh(segment->lkey), be64toh(segment->addr),
				       count ? count : 1U << 31,
				       is_read ? IBV_ACCESS_LOCAL_WRITE : 0, span))
				return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
			payload->fetched = !is_read;
			i++;
		}
		payload->length += span->length;
	}
	return 0;
}
