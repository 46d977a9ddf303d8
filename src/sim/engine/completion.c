/* Completion queues. Every field that the verbs leave undefined holds garbage. */
#include <errno.h>

#include "sim/engine/model.h"

#define CQE_BYTES 64

void sim_cq_publish(struct sim_cq *cq)
{
	sim_timer_cancel(&cq->object.context->engine->timers, &cq->publish);
	atomic_store_explicit(&cq->queue->tail, cq->written, memory_order_release);
}

static void publish_due(struct sim_timer *timer)
{
	sim_cq_publish(SIM_CONTAINER(timer, struct sim_cq, publish));
}

int sim_create_cq(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_context *context = object->context;
	struct sim_nic *nic = context->nic;
	uint32_t depth = request->number;
	void *queue = sim_queue_at(process, request->queue, sim_completion_queue_size(depth));
	uint64_t pinned = 4096;
	struct sim_cq *cq;

	if (!queue || !depth)
		return EINVAL;
	while (pinned < (depth + 1ULL) * CQE_BYTES)
		pinned *= 2;
	if (nic->cqs >= nic->spec->max_cq || sim_object_may_lock(context, request, pinned))
		return ENOMEM;
	nic->cqs++;
	cq = sim_object_new(context, SIM_CQ, sizeof(*cq), request, reply);
	sim_object_lock(&cq->object, pinned);
	cq->queue = queue;
	cq->depth = depth;
	cq->publish = (struct sim_timer){ .fire = publish_due, .traffic = true };
	return 0;
}

void sim_cq_release(struct sim_cq *cq)
{
	sim_timer_cancel(&cq->object.context->engine->timers, &cq->publish);
	cq->object.context->nic->cqs--;
}

static void push(struct sim_qp *qp, struct sim_cq *cq, const struct sim_cqe *cqe)
{
	struct sim_context *context = qp->object.context;

	if (cq->queue->error)
		return;
	if (cq->written - atomic_load(&cq->queue->head) >= cq->depth) {
		cq->queue->error = EOVERFLOW;
		sim_violation(context->process, context, "a completion queue of %u entries overran",
			      cq->depth);
		sim_raise(context, IBV_EVENT_CQ_ERR, 0, &cq->object);
		return;
	}
	cq->queue->entries[cq->written++ % cq->depth] = *cqe;
	SIM_QP_TALLY(qp, completions, 1);
	if (cqe->receive)
		SIM_QP_TALLY(qp, recv_completions, 1);
	if (cqe->receive && !cqe->wc.status)
		SIM_QP_TALLY(qp, arrivals, 1);
	if (cqe->wc.status == IBV_WC_WR_FLUSH_ERR)
		SIM_QP_TALLY(qp, flushed_completions, 1);
	else if (cqe->wc.status)
		SIM_QP_TALLY(qp, error_completions, 1);
	if (!qp->engine->spec->jitter)
		sim_cq_publish(cq);
	else if (!cq->publish.slot)
		sim_schedule(qp->engine, &cq->publish, qp->engine->now + sim_jitter(qp->engine));
}

/* As a ConnectX reports them. */
static uint32_t vendor_error(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return 0;
	case IBV_WC_LOC_PROT_ERR:
		return 81;
	case IBV_WC_WR_FLUSH_ERR:
		return 249;
	case IBV_WC_RETRY_EXC_ERR:
		return 129;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return 135;
	case IBV_WC_REM_ACCESS_ERR:
		return 136;
	case IBV_WC_REM_OP_ERR:
		return 137;
	default:
		return 138;
	}
}

static struct sim_cqe new_cqe(struct sim_qp *qp, const struct sim_wqe *wqe, uint64_t position,
			      enum ibv_wc_status status)
{
	uint64_t junk = sim_random(&qp->engine->random);

	return (struct sim_cqe){
		.wc = { .wr_id = wqe->wr_id,
			.status = status,
			.opcode = (enum ibv_wc_opcode)(junk & 0x83),
			.vendor_err = vendor_error(status),
			.byte_len = (uint32_t)(junk >> 32),
			.imm_data = (uint32_t)(junk >> 16),
			.qp_num = qp->number,
			.src_qp = (uint32_t)junk >> 8,
			.wc_flags = status ? (unsigned)(junk >> 8) & 0xf : 0 },
		.qp = qp->object.cookie,
		.position = position + 1,
	};
}

void sim_complete_send(struct sim_qp *qp, enum ibv_wc_status status)
{
	uint64_t position = qp->send.oldest.position++;
	const struct sim_wqe *wqe = sim_send_slot(qp->queues, &qp->made.cap, position);
	struct sim_cqe cqe;

	if (!status && !(wqe->flags & IBV_SEND_SIGNALED))
		return;
	cqe = new_cqe(qp, wqe, position, status);
	if (!status && sim_fetches(wqe->opcode)) {
		cqe.wc.opcode =
			wqe->opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_FETCH_ADD;
		cqe.wc.byte_len = wqe->length;
	} else if (!status) {
		cqe.wc.opcode = wqe->opcode >= IBV_WR_SEND ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
	}
	push(qp, qp->send_cq, &cqe);
}

void sim_complete_recv(struct sim_qp *qp, enum ibv_wc_status status,
		       const struct sim_packet *packet)
{
	uint64_t position = qp->recv.position++;
	struct sim_cqe cqe =
		new_cqe(qp, sim_recv_slot(qp->queues, &qp->made.cap, position), position, status);

	cqe.receive = true;
	if (packet) {
		cqe.wc.opcode = packet->opcode == IBV_WR_RDMA_WRITE_WITH_IMM
					? IBV_WC_RECV_RDMA_WITH_IMM
					: IBV_WC_RECV;
		cqe.wc.byte_len = packet->length;
		if (packet->opcode != IBV_WR_SEND) {
			cqe.wc.wc_flags = IBV_WC_WITH_IMM;
			cqe.wc.imm_data = packet->imm;
		}
	}
	push(qp, qp->recv_cq, &cqe);
}
