#include "connectx/nic/requester.h"

#include "connectx/nic/clock.h"
#include "connectx/nic/cqe.h"
#include "connectx/nic/responder.h"

#define ACK_TIMEOUT_UNIT_NS 4096ULL
#define RNR_FOR_EVER 7

static bool is_cut(const struct nic *from, const struct nic *to)
{
	return from != to && ((from->cut & CONNECTX_MUTE) || (to->cut & CONNECTX_DEAF) ||
			      !is_port_up(from) || !is_port_up(to));
}

/* Whether a packet gets through, towards the peer or back. */
static bool passes(struct qp *qp, bool outwards)
{
	struct nic *here = qp->object.nic, *there = qp->peer_nic;

	if (!there)
		return false;
	if (outwards ? !is_cut(here, there) : !is_cut(there, here))
		return true;
	here->counters.lost += !qp->at.lost;
	qp->at.lost = true;
	return false;
}

/* It leaves behind the one before it, without waiting for that one's answer. */
static uint64_t book_wire(const struct qp *qp, bool is_read, uint32_t length, uint64_t now)
{
	struct nic *from = is_read ? qp->peer_nic : qp->object.nic;
	struct nic *to = is_read ? qp->object.nic : qp->peer_nic;
	uint64_t time = MAX(qp->at.busy_since, now - CONNECTX_LATENCY_NS);

	if (from != to)
		time = MAX(time, MAX(from->sending_until, to->receiving_until));
	time += howmany(length, CONNECTX_BYTES_PER_NS);
	if (from != to)
		from->sending_until = to->receiving_until = time;
	return time + CONNECTX_LATENCY_NS;
}

static bool has_arrived(struct qp *qp, bool is_read, uint32_t length, uint64_t now)
{
	if (!clock_is_simulated())
		return true;
	if (!qp->at.due)
		qp->at.due = book_wire(qp, is_read, length, now);
	return qp->at.due <= now;
}

static void retire(struct qp *qp, const struct wqe *wqe, uint32_t length, struct verdict verdict,
		   const uint8_t *scattered)
{
	struct connectx_counters *counters = &qp->object.nic->counters;

	if (verdict.syndrome || (wqe->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE))
		cqe_for_send(qp, wqe, length, verdict, scattered);
	if (qp->at.placed == qp->at.retired)
		qp->at.placed += wqe->blocks;
	qp->at.retired += wqe->blocks;
	qp->at.unanswered_since = 0;
	qp->at.lost = false;
	qp->wqes++;
	counters->wqes++;
	counters->wqe_blocks += wqe->blocks;
}

static void retire_oldest(struct qp *qp, struct verdict verdict)
{
	struct wqe wqe;

	wqe_fetch(qp, qp->at.retired, &wqe);
	retire(qp, &wqe, 0, verdict, NULL);
	if (verdict.syndrome)
		qp->state = IBV_QPS_ERR;
}

/* Its response is its acknowledgement, and a short one may travel in the completion. */
static int read_from(struct qp *responder, struct qp *qp, const struct wqe *wqe,
		     struct payload *payload)
{
	const bool scatters = qp->scatters_reads && payload->length <= SCATTER_BYTES &&
			      (wqe->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);
	uint8_t scattered[SCATTER_BYTES] = { 0 };
	int response;

	if (qp->at.retired != qp->at.placed || !passes(qp, false))
		return SILENCE;
	if (scatters) {
		payload->spans[0] = (struct span){ scattered, payload->length, false };
		payload->count = 1;
	}
	response = responder_execute(responder, qp, wqe, payload);
	if (!response)
		retire(qp, wqe, payload->length, verdict_of(0), scatters ? scattered : NULL);
	return response;
}

static int write_to(struct qp *responder, struct qp *qp, const struct wqe *wqe,
		    const struct payload *payload)
{
	const int response = responder_execute(responder, qp, wqe, payload);

	if (response)
		return response;
	qp->object.nic->counters.fetches += payload->fetched;
	qp->at.placed += wqe->blocks;
	return 0;
}

static int wait_for_receive(struct qp *qp)
{
	if (!passes(qp, false))
		return SILENCE;
	qp->at.unanswered_since = 0;
	qp->object.nic->counters.rnr_waits += !qp->at.rnr_tries++;
	if (qp->rnr_retry != RNR_FOR_EVER && qp->at.rnr_tries > qp->rnr_retry)
		return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
	return NO_RECEIVE;
}

/* Returns as the responder does. */
static int send_next(struct qp *qp, uint64_t now)
{
	struct payload payload;
	struct qp *responder;
	struct wqe wqe;
	int response;
	bool is_read;

	wqe_fetch(qp, qp->at.placed, &wqe);
	is_read = wqe.opcode == MLX5_OPCODE_RDMA_READ;
	response = wqe_payload(qp, &wqe, &payload);
	if (response)
		return response;
	if (!passes(qp, true) || !has_arrived(qp, is_read, payload.length, now))
		return SILENCE;
	responder = responder_of(qp);
	if (!responder)
		return SILENCE;
	response = is_read ? read_from(responder, qp, &wqe, &payload)
			   : write_to(responder, qp, &wqe, &payload);
	return response == NO_RECEIVE ? wait_for_receive(qp) : response;
}

/* Returns whether the next request was carried out or refused. */
static bool place_next(struct qp *qp, uint64_t now)
{
	int response;

	if (qp->at.placed == qp->at.announced || qp->at.refusal.syndrome)
		return false;
	if (qp->next_send.syndrome) {
		qp->at.refusal = qp->next_send;
		qp->next_send = verdict_of(0);
		return true;
	}
	response = send_next(qp, now);
	if (response < 0)
		return false;
	qp->at.refusal = verdict_of((uint8_t)response);
	qp->at.due = qp->at.rnr_tries = 0;
	return true;
}

/* An acknowledgement that a cut took comes again only from a responder that is still there. */
static void take_answers(struct qp *qp)
{
	if (qp->at.retired != qp->at.placed &&
	    (!passes(qp, false) || (qp->at.lost && (!passes(qp, true) || !responder_of(qp)))))
		return;
	while (qp->at.retired != qp->at.placed)
		retire_oldest(qp, verdict_of(0));
	if (qp->at.refusal.syndrome)
		retire_oldest(qp, qp->at.refusal);
}

static bool is_out_of_retries(struct qp *qp, uint64_t now)
{
	if (qp->at.retired == qp->at.announced || qp->at.due > now || !qp->timeout)
		return false;
	if (!qp->at.unanswered_since)
		qp->at.unanswered_since = now;
	return now - qp->at.unanswered_since >=
	       (ACK_TIMEOUT_UNIT_NS << qp->timeout) * (qp->retry_count + 1U);
}

bool requester_run(struct qp *qp, uint64_t now)
{
	const struct progress before = qp->at;

	if (qp->at.retired == qp->at.announced)
		return false;
	if (qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_ERR)
		QP_DIE(qp, "a request was posted before RTS");
	while (qp->state == IBV_QPS_RTS) {
		take_answers(qp);
		if (qp->state != IBV_QPS_RTS || !place_next(qp, now))
			break;
	}
	if (qp->state == IBV_QPS_RTS && is_out_of_retries(qp, now))
		retire_oldest(qp, verdict_of(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR));
	while (qp->state == IBV_QPS_ERR && qp->at.retired != qp->at.announced)
		retire_oldest(qp, verdict_of(MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
	return qp->at.retired != before.retired || qp->at.placed != before.placed;
}
