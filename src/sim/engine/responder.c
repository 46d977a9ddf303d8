/* The receiving half of a reliable connection. */
#include <string.h>

#include "sim/engine/model.h"

#define HALF_PSN_RANGE 0x800000

static void answer(struct sim_qp *qp, enum sim_packet_kind kind, uint32_t detail)
{
	struct sim_packet *packet = sim_packet_new(qp, kind, qp->recv.psn, 0, 0);

	packet->detail = detail;
	sim_packet_send(qp, packet);
}

static struct sim_wqe *posted_receive(struct sim_qp *qp, uint64_t ahead)
{
	if (atomic_load(&qp->queues->rq_tail) - qp->recv.position <= ahead)
		return NULL;
	return sim_recv_slot(qp->queues, &qp->made.cap, qp->recv.position + ahead);
}

/* Both ends fail. The receiver hears of it by a completion if that is given, else by an event. */
static bool refuse(struct sim_qp *qp, enum ibv_wc_status theirs, enum ibv_wc_status ours)
{
	answer(qp, SIM_NAK_ERROR, theirs);
	if (ours && posted_receive(qp, 0))
		sim_complete_recv(qp, ours, NULL);
	else
		sim_raise(qp->object.context,
			  theirs == IBV_WC_REM_ACCESS_ERR    ? IBV_EVENT_QP_ACCESS_ERR
			  : theirs == IBV_WC_REM_INV_REQ_ERR ? IBV_EVENT_QP_REQ_ERR
							     : IBV_EVENT_QP_FATAL,
			  0, &qp->object);
	sim_qp_fail(qp);
	return false;
}

/* An empty request names no memory, so its key is not checked. */
static bool find_target(struct sim_qp *qp, const struct sim_packet *packet, unsigned right,
			struct sim_mr **mr)
{
	*mr = NULL;
	if (!packet->length)
		return true;
	switch (sim_mr_check(qp, packet->rkey, packet->remote_addr, packet->length, right, mr)) {
	case SIM_ACCESS_DENIED:
		return refuse(qp, IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS);
	case SIM_ACCESS_UNREACHABLE:
		return refuse(qp, IBV_WC_REM_OP_ERR,
			      packet->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_LOC_PROT_ERR
									   : IBV_WC_SUCCESS);
	default:
		return true;
	}
}

static bool serve_read(struct sim_qp *qp, const struct sim_packet *packet)
{
	struct sim_packet *response;
	struct sim_mr *mr;

	if (packet->detail > qp->attr.max_dest_rd_atomic)
		return refuse(qp, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
	if (!find_target(qp, packet, IBV_ACCESS_REMOTE_READ, &mr))
		return false;
	sim_land_all(qp);
	if (mr && mr->region.gpu != SIM_NONE) {
		sim_gpu_read(mr);
		SIM_QP_TALLY(qp, gpu_flushes, !packet->offset);
	}
	response = sim_packet_new(qp, SIM_READ_RESPONSE, packet->psn, packet->length, packet->size);
	response->offset = packet->offset;
	if (mr && response->has_data)
		sim_dma_read(mr, packet->remote_addr + packet->offset, response->data,
			     packet->size);
	sim_packet_send(qp, response);
	return true;
}

static void answer_add(struct sim_qp *qp, const struct sim_packet *packet, uint64_t found)
{
	struct sim_packet *response =
		sim_packet_new(qp, SIM_READ_RESPONSE, packet->psn, sizeof(found), sizeof(found));

	if (response->has_data)
		memcpy(response->data, &found, sizeof(found));
	sim_packet_send(qp, response);
}

/* It begins with a read, so the earlier writes of its queue pair land first. */
static bool serve_add(struct sim_qp *qp, const struct sim_packet *packet)
{
	struct sim_responder *recv = &qp->recv;
	uint64_t found = 0, sum;
	struct sim_mr *mr;

	if (packet->detail > qp->attr.max_dest_rd_atomic || packet->remote_addr % sizeof(sum))
		return refuse(qp, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
	if (!find_target(qp, packet, IBV_ACCESS_REMOTE_ATOMIC, &mr) || !mr)
		return false;
	sim_land_all(qp);
	if (mr->region.gpu != SIM_NONE)
		sim_gpu_read(mr);
	sim_dma_read(mr, packet->remote_addr, &found, sizeof(found));
	sum = found + packet->addend;
	sim_dma_write(mr, packet->remote_addr, &sum, sizeof(sum));
	SIM_QP_TALLY(qp, adds_served, 1);

	if (!recv->adds)
		recv->adds = sim_zalloc(qp->attr.max_dest_rd_atomic, sizeof(*recv->adds));
	recv->adds[recv->add_count++ % qp->attr.max_dest_rd_atomic] =
		(struct sim_add){ recv->taken + 1, found };
	answer_add(qp, packet, found);
	return true;
}

/* A duplicate gets the first answer again and adds nothing. One that is not on record is dropped.
 */
static void repeat_add(struct sim_qp *qp, const struct sim_packet *packet, uint32_t behind)
{
	const struct sim_responder *recv = &qp->recv;

	for (uint64_t i = 0; i < sim_min(recv->add_count, qp->attr.max_dest_rd_atomic); i++) {
		if (recv->adds[i].packet + behind == recv->taken + 1)
			answer_add(qp, packet, recv->adds[i].found);
	}
}

static bool take_write(struct sim_qp *qp, const struct sim_packet *packet, uint32_t skip)
{
	struct sim_mr *mr;

	if (!find_target(qp, packet, IBV_ACCESS_REMOTE_WRITE, &mr))
		return false;
	if (mr && packet->has_data)
		sim_place(qp, mr, packet->remote_addr + packet->offset + skip, packet->data + skip,
			  packet->size - skip, !packet->offset && !skip);
	return true;
}

static bool take_send(struct sim_qp *qp, const struct sim_packet *packet, uint32_t skip)
{
	const struct sim_wqe *wqe = posted_receive(qp, 0);

	if (packet->length > wqe->length)
		return refuse(qp, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR);
	return !packet->length || sim_scatter(qp, wqe, packet, skip, true) ||
	       refuse(qp, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

static void shuffle_receives(struct sim_qp *qp)
{
	char held[sizeof(struct sim_wqe) + SIM_MAX_SGE * sizeof(struct ibv_sge)];
	size_t size = sim_min(sizeof(held), sim_recv_stride(&qp->made.cap));
	struct sim_wqe *first = posted_receive(qp, 0), *second = posted_receive(qp, 1);

	if (!first || !second || sim_below(qp->engine, 2))
		return;
	memcpy(held, first, size);
	memcpy(first, second, size);
	memcpy(second, held, size);
}

static bool sender_has_failed(struct sim_engine *engine, const struct sim_packet *packet)
{
	const struct sim_object *sender = sim_table_get(&engine->objects, packet->sender);

	return !sender || sender->kind != SIM_QP ||
	       ((const struct sim_qp *)sender)->life != packet->sender_life;
}

static void expect_next(struct sim_qp *qp, uint32_t psn)
{
	qp->recv.taken += (psn - qp->recv.psn) & SIM_PSN_MASK;
	qp->recv.psn = psn;
	qp->recv.complained = false;
}

static void complete(struct sim_qp *qp, const struct sim_packet *packet)
{
	struct sim_fault *death = sim_faults_awaiting_ack(qp->port->nic);
	struct sim_packet *ack;

	if (!death) {
		sim_land_all(qp);
		sim_gpu_complete(qp);
		sim_complete_recv(qp, IBV_WC_SUCCESS, packet);
		answer(qp, SIM_ACK, 0);
		return;
	}
	ack = sim_packet_new(qp, SIM_ACK, qp->recv.psn, 0, 0);
	ack->outlives_sender = true;
	sim_packet_send(qp, ack);
	SIM_QP_TALLY(qp, completions_lost, 1);
	sim_fault_fire(death);
}

static void take_data(struct sim_qp *qp, const struct sim_packet *packet, uint32_t skip,
		      uint32_t next_psn)
{
	bool last = packet->offset + packet->size == packet->length;
	bool is_send = packet->opcode >= IBV_WR_SEND;
	bool completes = last && packet->opcode != IBV_WR_RDMA_WRITE;

	if ((is_send || completes) && (!posted_receive(qp, 0) || sim_faults_force_rnr(qp->port))) {
		SIM_QP_TALLY(qp, rnr_events, 1);
		qp->recv.complained = true;
		answer(qp, SIM_NAK_RNR, qp->attr.min_rnr_timer);
		return;
	}
	if (qp->made.ooo_recv && qp->engine->spec->reorder && !packet->offset && !skip)
		shuffle_receives(qp);
	if (!(is_send ? take_send(qp, packet, skip) : take_write(qp, packet, skip)))
		return;
	expect_next(qp, next_psn);
	qp->bytes_received += packet->size - skip;
	SIM_QP_TALLY(qp, bytes_received, packet->size - skip);
	if (sender_has_failed(qp->engine, packet))
		SIM_QP_TALLY(qp, late_packets, 1);
	if (completes)
		complete(qp, packet);
	else
		answer(qp, SIM_ACK, 0);
	sim_faults_count_bytes(packet, packet->size - skip);
}

/* A message of one packet that fits does not show that the ends differ in MTU. */
static bool ends_agree(const struct sim_qp *qp, const struct sim_packet *packet)
{
	return packet->ooo_recv == qp->made.ooo_recv &&
	       (packet->mtu == sim_qp_mtu(qp) ||
		packet->length <= sim_min(packet->mtu, sim_qp_mtu(qp)));
}

void sim_responder_receive(struct sim_qp *qp, const struct sim_packet *packet)
{
	uint32_t seen = (qp->recv.psn - packet->psn) & SIM_PSN_MASK;
	uint32_t count = sim_packet_count(packet->size, packet->mtu);
	uint32_t next_psn = (packet->psn + count) & SIM_PSN_MASK;

	if (seen > HALF_PSN_RANGE) {
		sim_nic_count(qp->port, SIM_OUT_OF_SEQUENCE);
		if (!qp->recv.complained) {
			SIM_QP_TALLY(qp, sequence_naks, 1);
			answer(qp, SIM_NAK_SEQUENCE, 0);
		}
		qp->recv.complained = true;
	} else if (seen < count && !ends_agree(qp, packet)) {
		refuse(qp, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
	} else if (packet->opcode == IBV_WR_RDMA_READ) {
		/* A duplicate of no read that it has served is dropped, as in rxe_resp.c. */
		if (seen <= qp->recv.taken && serve_read(qp, packet) && seen < count)
			expect_next(qp, next_psn);
	} else if (packet->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		if (seen)
			repeat_add(qp, packet, seen);
		else if (serve_add(qp, packet))
			expect_next(qp, next_psn);
	} else if (seen < count) {
		take_data(qp, packet, seen * packet->mtu, next_psn);
	} else {
		answer(qp, SIM_ACK, 0);
	}
}
