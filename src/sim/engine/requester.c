/* The sending half of a reliable connection: go-back-N with the queue pair's timers. */
#include "sim/engine/model.h"

#define RNR_FOREVER 7
#define REAL_MIN_RNR_WAIT (500 * SIM_US) /* a paused receiver must not keep the server busy */

static struct sim_wqe *wqe_at(struct sim_qp *qp, const struct sim_cursor *cursor)
{
	return sim_send_slot(qp->queues, &qp->made.cap, cursor->position);
}

static uint64_t end_psn(struct sim_qp *qp, const struct sim_cursor *cursor)
{
	return cursor->psn + sim_packet_count(wqe_at(qp, cursor)->length, sim_qp_mtu(qp));
}

static uint32_t offset_in(const struct sim_qp *qp, const struct sim_cursor *cursor, uint64_t psn)
{
	return (uint32_t)(psn - cursor->psn) * sim_qp_mtu(qp);
}

static struct sim_cursor after(struct sim_qp *qp, const struct sim_cursor *cursor)
{
	return (struct sim_cursor){ cursor->position + 1, end_psn(qp, cursor),
				    cursor->bytes + wqe_at(qp, cursor)->length };
}

static void fail_oldest(struct sim_qp *qp, enum ibv_wc_status status)
{
	sim_complete_send(qp, status);
	sim_qp_fail(qp);
}

static void restart_timer(struct sim_qp *qp)
{
	if (qp->attr.timeout && qp->send.unacked < qp->send.next_psn)
		sim_schedule(qp->engine, &qp->retry,
			     qp->engine->now + (4096ULL << qp->attr.timeout));
	else
		sim_timer_cancel(&qp->engine->timers, &qp->retry);
}

static void go_back(struct sim_qp *qp)
{
	qp->send.sending = qp->send.oldest;
	qp->send.next_psn = qp->send.unacked;
	qp->send.reads = 0;
	sim_timer_cancel(&qp->engine->timers, &qp->retry);
}

static void retry(struct sim_qp *qp)
{
	if (qp->send.retries++ >= qp->attr.retry_cnt) {
		fail_oldest(qp, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	go_back(qp);
	sim_requester_kick(qp);
}

static void retry_due(struct sim_timer *timer)
{
	struct sim_qp *qp = SIM_CONTAINER(timer, struct sim_qp, retry);

	SIM_QP_TALLY(qp, timeouts, 1);
	sim_nic_count(qp->port, SIM_LOCAL_ACK_TIMEOUT_ERR);
	retry(qp);
}

static void wake_due(struct sim_timer *timer)
{
	sim_requester_kick(SIM_CONTAINER(timer, struct sim_qp, wake));
}

static void resume_due(struct sim_timer *timer)
{
	sim_requester_kick(SIM_CONTAINER(timer, struct sim_qp, resume));
}

void sim_requester_init(struct sim_qp *qp)
{
	qp->wake = (struct sim_timer){ .fire = wake_due, .traffic = true };
	qp->resume.fire = resume_due;
	qp->retry.fire = retry_due;
}

static void leave_lane(struct sim_qp *qp)
{
	if (qp->queued)
		TAILQ_REMOVE(&qp->port->lanes[qp->lane].ready, qp, ready);
	qp->queued = false;
}

void sim_requester_stop(struct sim_qp *qp)
{
	leave_lane(qp);
	sim_timer_cancel(&qp->engine->timers, &qp->wake);
	sim_timer_cancel(&qp->engine->timers, &qp->resume);
	sim_timer_cancel(&qp->engine->timers, &qp->retry);
}

/* If not, an answer or a timer will kick it again. */
static bool can_send(struct sim_qp *qp)
{
	struct sim_requester *send = &qp->send;
	const struct sim_wqe *wqe;
	uint64_t in_flight;

	if (qp->attr.qp_state != IBV_QPS_RTS || send->sending.position == send->posted ||
	    qp->resume.slot)
		return false;
	wqe = wqe_at(qp, &send->sending);
	if (send->reads && ((wqe->flags & IBV_SEND_FENCE) ||
			    (sim_fetches(wqe->opcode) && send->reads >= qp->attr.max_rd_atomic)))
		return false;
	in_flight = send->sending.bytes + offset_in(qp, &send->sending, send->next_psn) -
		    (send->oldest.bytes + offset_in(qp, &send->oldest, send->unacked));
	if (in_flight >= sim_window(qp))
		return false;
	if (wqe->ready_at > qp->engine->now) {
		sim_schedule(qp->engine, &qp->wake, wqe->ready_at);
		return false;
	}
	return true;
}

static void schedule_turn(struct sim_lane *lane)
{
	if (!lane->turn.slot && !TAILQ_EMPTY(&lane->ready))
		sim_schedule(lane->port->engine, &lane->turn, (uint64_t)lane->tx_free);
}

void sim_requester_kick(struct sim_qp *qp)
{
	struct sim_lane *lane = &qp->port->lanes[qp->lane];

	if (qp->queued || !can_send(qp))
		return;
	qp->queued = true;
	TAILQ_INSERT_TAIL(&lane->ready, qp, ready);
	schedule_turn(lane);
}

static enum ibv_wc_status fill_request(struct sim_qp *qp, const struct sim_wqe *wqe,
				       struct sim_packet *packet)
{
	struct sim_context *context = qp->object.context;
	uint32_t forced = qp->port->forced_status;

	packet->opcode = wqe->opcode;
	packet->remote_addr = wqe->remote_addr;
	packet->addend = wqe->addend;
	packet->rkey = wqe->rkey;
	packet->imm = wqe->imm;
	packet->detail = qp->send.reads + 1;
	if (forced)
		return (enum ibv_wc_status)forced;
	if (!sim_fetches(wqe->opcode))
		return sim_gather(qp, wqe, packet->offset, packet->has_data ? packet->data : NULL,
				  packet->size)
			       ? IBV_WC_SUCCESS
			       : IBV_WC_LOC_PROT_ERR;
	if (qp->attr.max_rd_atomic)
		return IBV_WC_SUCCESS;
	sim_violation(context->process, context,
		      "an RDMA read or an atomic was posted with max_rd_atomic 0");
	return IBV_WC_LOC_QP_OP_ERR;
}

/* False if the request is bad. That shows once all before it have completed. */
static bool send_burst(struct sim_qp *qp)
{
	struct sim_requester *send = &qp->send;
	const struct sim_wqe *wqe = wqe_at(qp, &send->sending);
	bool read = sim_fetches(wqe->opcode);
	uint32_t offset = offset_in(qp, &send->sending, send->next_psn);
	uint32_t size = (uint32_t)sim_min(wqe->length - offset, sim_burst_size(qp));
	struct sim_packet *packet = sim_packet_new(qp, SIM_REQUEST, (uint32_t)send->next_psn,
						   wqe->length, read ? 0 : size);
	enum ibv_wc_status status;

	packet->offset = offset;
	packet->size = size;
	status = fill_request(qp, wqe, packet);
	if (status) {
		free(packet);
		if (send->oldest.position == send->sending.position) {
			qp->port->forced_status = 0;
			fail_oldest(qp, status);
		}
		return false;
	}
	send->next_psn += sim_packet_count(size, sim_qp_mtu(qp));
	send->highest_psn = sim_max(send->highest_psn, send->next_psn);
	if (offset + size == wqe->length) {
		send->sending = after(qp, &send->sending);
		send->reads += read;
	}
	if (!qp->retry.slot)
		restart_timer(qp);
	sim_packet_send(qp, packet);
	return true;
}

void sim_lane_turn(struct sim_timer *timer)
{
	struct sim_lane *lane = SIM_CONTAINER(timer, struct sim_lane, turn);
	struct sim_qp *qp = TAILQ_FIRST(&lane->ready);

	if (qp) {
		leave_lane(qp);
		if (can_send(qp) && send_burst(qp))
			sim_requester_kick(qp);
	}
	schedule_turn(lane);
}

/* Only its own responses acknowledge a read or an atomic. */
static void acknowledge(struct sim_qp *qp, uint64_t psn, bool by_response)
{
	struct sim_requester *send = &qp->send;
	uint64_t before = send->unacked;

	while (send->unacked < psn) {
		bool read = sim_fetches(wqe_at(qp, &send->oldest)->opcode);
		struct sim_cursor next = after(qp, &send->oldest);

		if (read && !by_response)
			break;
		send->unacked = sim_min(psn, next.psn);
		if (send->unacked < next.psn)
			break;
		if (read) {
			sim_land_all(qp);
			sim_gpu_complete(qp);
			send->reads -= send->reads > 0;
		}
		sim_complete_send(qp, IBV_WC_SUCCESS);
		send->oldest = next;
	}
	if (send->unacked == before)
		return;
	send->retries = 0;
	send->rnr_retries = 0;
	send->missed_response = false;
	if (send->next_psn <= send->unacked)
		go_back(qp);
	restart_timer(qp);
}

static void take_response(struct sim_qp *qp, const struct sim_packet *packet)
{
	struct sim_requester *send = &qp->send;
	const struct sim_wqe *wqe = wqe_at(qp, &send->oldest);

	if (!sim_fetches(wqe->opcode) || packet->length != wqe->length ||
	    packet->offset != offset_in(qp, &send->oldest, send->unacked))
		return;
	if (!sim_scatter(qp, wqe, packet, 0, qp->made.signal_all)) {
		fail_oldest(qp, IBV_WC_LOC_PROT_ERR);
		return;
	}
	qp->bytes_received += packet->size;
	SIM_QP_TALLY(qp, bytes_received, packet->size);
	acknowledge(qp, send->unacked + sim_packet_count(packet->size, sim_qp_mtu(qp)), true);
	sim_faults_count_bytes(packet, packet->size);
}

/* Code 0 is the longest; from 2 on, they grow by turns by a half and by a third. */
static uint64_t rnr_wait(uint32_t code)
{
	if (code == 1)
		return 10 * SIM_US;
	if (!code)
		code = 32;
	return (code % 2 ? 15 : 10) * SIM_US << code / 2;
}

static void pause_for_receiver(struct sim_qp *qp, uint32_t code)
{
	uint64_t wait = rnr_wait(code);

	if (qp->attr.rnr_retry != RNR_FOREVER && qp->send.rnr_retries++ >= qp->attr.rnr_retry) {
		fail_oldest(qp, IBV_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	if (qp->object.context->process->arena)
		wait = sim_max(wait, REAL_MIN_RNR_WAIT);
	qp->send.retries = 0;
	go_back(qp);
	sim_schedule(qp->engine, &qp->resume, qp->engine->now + wait);
}

void sim_requester_receive(struct sim_qp *qp, const struct sim_packet *packet)
{
	struct sim_requester *send = &qp->send;
	uint64_t psn = send->unacked + ((packet->psn - send->unacked) & SIM_PSN_MASK);

	if (psn > send->highest_psn)
		return;
	if (packet->kind == SIM_NAK_SEQUENCE)
		sim_nic_count(qp->port, SIM_PACKET_SEQ_ERR);
	acknowledge(qp, psn, false);
	if (psn == send->unacked && psn < send->highest_psn) {
		if (packet->kind == SIM_READ_RESPONSE)
			take_response(qp, packet);
		else if (packet->kind == SIM_NAK_SEQUENCE)
			retry(qp);
		else if (packet->kind == SIM_NAK_RNR)
			pause_for_receiver(qp, packet->detail);
		else if (packet->kind == SIM_NAK_ERROR)
			fail_oldest(qp, (enum ibv_wc_status)packet->detail);
	} else if (psn > send->unacked && !send->missed_response) {
		/* An answer from beyond a read's missing response stands for a NAK. */
		send->missed_response = true;
		retry(qp);
	}
	sim_requester_kick(qp);
}
