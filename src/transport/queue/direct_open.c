#include "transport/queue/direct_open.h"

#include <stdlib.h>

#include "dl/mlx5.h"
#include "transport/queue/direct.h"

#define CONSUMER_RECORD 0
#define WQE_BLOCKS 2U /* at most */

_Static_assert(RW_MAX_SEND_DEPTH *WQE_BLOCKS <= UINT8_MAX + 1, "the notes tell all WQEs apart");

#define UNEXPECTED "its queues have an unexpected layout "

static bool is_power_of_two(uint32_t number)
{
	return number && !(number & (number - 1));
}

bool rw_direct_open_cq(struct rw_cq *cq)
{
	struct mlx5dv_cq shown = { 0 };
	struct mlx5dv_obj objects = { .cq = { cq->cq, &shown } };
	struct rw_direct_cq *ring = &cq->direct;

	if (rw_mlx5_queues.init_obj(&objects, MLX5DV_OBJ_CQ) ||
	    shown.cqe_size != sizeof(struct mlx5_cqe64) || !is_power_of_two(shown.cqe_cnt)) {
		rw_domain_refuse_direct(&cq->domain->verbs,
					UNEXPECTED "(%u CQEs of %u bytes; is MLX5_CQE_SIZE set?).",
					shown.cqe_cnt, shown.cqe_size);
		return false;
	}
	ring->next = ring->first = shown.buf;
	ring->end = ring->first + shown.cqe_cnt;
	ring->record = &shown.dbrec[CONSUMER_RECORD];
	return true;
}

/* The register has two halves, each with room for any WQE of ours; or it takes no WQEs at all. */
static bool register_is_usable(const struct mlx5dv_qp *shown)
{
	uint32_t half = shown->bf.size;

	return shown->bf.reg &&
	       (!half || (is_power_of_two(half) && half >= WQE_BLOCKS * MLX5_SEND_WQE_BB &&
			  (uintptr_t)shown->bf.reg % (2 * (uintptr_t)half) == 0));
}

static bool rings_are_usable(const struct mlx5dv_qp *shown, unsigned depth)
{
	return shown->sq.stride == MLX5_SEND_WQE_BB && is_power_of_two(shown->sq.wqe_cnt) &&
	       shown->sq.wqe_cnt <= UINT16_MAX && depth <= RW_MAX_SEND_DEPTH &&
	       shown->sq.wqe_cnt >= WQE_BLOCKS * depth &&
	       (uintptr_t)shown->sq.buf % RW_SEGMENT_BYTES == 0 &&
	       (!shown->rq.wqe_cnt || shown->rq.stride == sizeof(struct mlx5_wqe_data_seg));
}

/* False: the domain's other QPs have another register, on which this one would go unheard. */
static bool share_doorbell(struct rw_cq *cq, const struct mlx5dv_qp *shown)
{
	struct rw_doorbell *doorbell = &cq->domain->doorbell;
	bool blueflame = shown->bf.size && !rw_mlx5_variable_is_on("MLX5_SHUT_UP_BF", false);
	struct rw_doorbell opened = {
		.half = (uintptr_t)shown->bf.reg,
		.half_bytes = shown->bf.size,
		.takes_wqes = { blueflame &&
					rw_mlx5_variable_is_on("MLX5_POST_SEND_PREFER_BF", true),
				blueflame },
	};
	bool same;

	rw_pool_lock(cq->pool);
	if (!doorbell->half)
		*doorbell = opened;
	same = (doorbell->half & ~doorbell->half_bytes) == opened.half;
	rw_pool_unlock(cq->pool);
	return same;
}

static bool show_qp(struct rw_queue *queue, unsigned depth, struct mlx5dv_qp *shown)
{
	struct rw_domain *domain = &queue->cq->domain->verbs;
	struct mlx5dv_obj objects = { .qp = { queue->qp.qp, shown } };

	if (!queue->qp.in_thread_domain) {
		rw_domain_refuse_direct(domain, "libmlx5 refused a queue pair in a thread domain.");
		return false;
	}
	if (rw_mlx5_queues.init_obj(&objects, MLX5DV_OBJ_QP) || !rings_are_usable(shown, depth) ||
	    !register_is_usable(shown) || !share_doorbell(queue->cq, shown)) {
		rw_domain_refuse_direct(domain,
					UNEXPECTED "(%u send blocks of %u bytes, receives of %u, "
						   "doorbells of %u).",
					shown->sq.wqe_cnt, shown->sq.stride, shown->rq.stride,
					shown->bf.size);
		return false;
	}
	return true;
}

int rw_direct_open_queue(struct rw_queue *queue, unsigned depth, struct rw_why *why)
{
	struct mlx5dv_qp shown = { 0 };
	struct rw_direct_notes *notes;

	if (!show_qp(queue, depth, &shown))
		return rw_explain(why, -EOPNOTSUPP, "Its queue pair cannot be used directly.");
	notes = calloc(1, sizeof(*notes));
	if (!notes)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);

	queue->qp.max_inline = RW_MIN(queue->qp.max_inline, RW_DIRECT_MAX_INLINE);
	queue->direct = (struct rw_direct_queue){
		.blocks = shown.sq.buf,
		.notes = notes,
		.record = shown.dbrec,
		.doorbell = &queue->cq->domain->doorbell,
		.block_mask = shown.sq.wqe_cnt - 1,
		.number = htobe32(queue->qp.address.qpn << 8),
		.full_at = depth,
		.depth = depth,
		.qpn = htobe32(queue->qp.address.qpn),
		.recv_wr_id = rw_wr_id(queue, 0, RW_WR_RECV),
		.recv_room = shown.rq.wqe_cnt,
		.recv_count = shown.rq.wqe_cnt,
		.recvs = shown.rq.buf,
	};
	return 0;
}

static struct rw_queue **bucket_of(const struct rw_queue *queue)
{
	return &queue->cq->direct.queues[be32toh(queue->direct.qpn) % RW_DIRECT_BUCKETS];
}

void rw_direct_enter(struct rw_queue *queue)
{
	queue->way = RW_WAY_DIRECT;
	queue->direct.next = *bucket_of(queue);
	*bucket_of(queue) = queue;
}

void rw_direct_leave(struct rw_queue *queue)
{
	struct rw_queue **link = bucket_of(queue);

	while (*link != queue)
		link = &(*link)->direct.next;
	*link = queue->direct.next;
}

void rw_direct_close_queue(struct rw_queue *queue)
{
	free(queue->direct.notes);
	queue->direct.notes = NULL;
}
