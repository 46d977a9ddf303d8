/* Queue pairs: their numbers, their states and the rules of modify_qp. */
#include <errno.h>

#include "sim/engine/model.h"

#define QPN_SLOT_BITS 18
#define QPN_ROUNDS 63

#define TO_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                           \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                           \
	(IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_TIMEOUT)
#define IN_RTS (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)

/* An ionic NIC writes one completion for a queue, and leaves the flush to its driver. */
static void flush_queues(struct sim_timer *timer)
{
	struct sim_qp *qp = SIM_CONTAINER(timer, struct sim_qp, flush);
	bool only_one = qp->object.context->nic->spec->profile.ionic;

	for (uint64_t end = atomic_load(&qp->queues->sq_tail); qp->send.oldest.position < end;) {
		sim_complete_send(qp, IBV_WC_WR_FLUSH_ERR);
		if (only_one)
			qp->send.oldest.position = end;
	}
	for (uint64_t end = atomic_load(&qp->queues->rq_tail); qp->recv.position < end;) {
		sim_complete_recv(qp, IBV_WC_WR_FLUSH_ERR, NULL);
		if (only_one)
			qp->recv.position = end;
	}
}

static uint64_t power_of_two(uint64_t at_least)
{
	uint64_t value = 1;

	while (value < at_least)
		value *= 2;
	return value;
}

/* A ConnectX send entry has 32 bytes of header and comes in blocks of 64. */
static uint64_t pinned_size(const struct ibv_qp_cap *cap)
{
	uint64_t payload = sim_max(16ULL * cap->max_send_sge, cap->max_inline_data + 4ULL);
	uint64_t send = power_of_two(cap->max_send_wr * sim_round_up(32 + payload, 64));
	uint64_t recv = power_of_two(cap->max_recv_wr) * power_of_two(16ULL * cap->max_recv_sge);

	return sim_round_up((cap->max_send_wr ? send : 0) + (cap->max_recv_wr ? recv : 0), 4096);
}

static void number_qp(struct sim_qp *qp, struct sim_nic *nic)
{
	uint32_t round;

	qp->slot = sim_table_add(&nic->qps, qp);
	round = qp->engine->spec->reuse ? 0 : (nic->qps.slots[qp->slot].uses - 1) % QPN_ROUNDS;
	qp->number = round << QPN_SLOT_BITS | (nic->first_qpn + qp->slot);
}

struct sim_qp *sim_qp_find(const struct sim_nic *nic, uint32_t number)
{
	struct sim_qp *qp =
		sim_table_get(&nic->qps, number % (1U << QPN_SLOT_BITS) - nic->first_qpn);

	return qp && qp->number == number ? qp : NULL;
}

int sim_create_qp(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_object *send_cq = sim_object_find(process, request->qp.send_cq, SIM_CQ);
	struct sim_object *recv_cq = sim_object_find(process, request->qp.recv_cq, SIM_CQ);
	void *queues =
		sim_queue_at(process, request->queue, sim_work_queues_size(&request->qp.cap));
	uint64_t pinned = pinned_size(&request->qp.cap);
	struct sim_context *context = object->context;
	struct sim_nic *nic = context->nic;
	struct sim_qp *qp;

	if (!queues || !send_cq || !recv_cq || send_cq->context != context ||
	    recv_cq->context != context)
		return sim_violation(process, context,
				     "a queue pair needs completion queues of its own context");
	if (nic->qps.live >= nic->spec->max_qp || sim_object_may_lock(context, request, pinned))
		return ENOMEM;
	qp = sim_object_new(context, SIM_QP, sizeof(*qp), request, reply);
	sim_object_lock(&qp->object, pinned);
	qp->engine = process->engine;
	qp->pd = object;
	qp->send_cq = (struct sim_cq *)send_cq;
	qp->recv_cq = (struct sim_cq *)recv_cq;
	object->users++;
	send_cq->users++;
	recv_cq->users++;
	qp->queues = queues;
	qp->made = request->qp;
	qp->port = nic->ports;
	qp->life = ++qp->engine->lives;
	qp->flush = (struct sim_timer){ .fire = flush_queues, .traffic = true };
	TAILQ_INIT(&qp->unplaced);
	TAILQ_INIT(&qp->torn);
	sim_requester_init(qp);
	number_qp(qp, nic);
	reply->number = qp->number;
	return 0;
}

static void set_state(struct sim_qp *qp, enum ibv_qp_state state)
{
	qp->attr.qp_state = state;
	atomic_store(&qp->queues->state, (int)state);
}

void sim_qp_halt(struct sim_qp *qp, enum ibv_qp_state state)
{
	set_state(qp, state);
	qp->life = ++qp->engine->lives;
	sim_requester_stop(qp);
	sim_timer_cancel(&qp->engine->timers, &qp->flush);
	sim_land_all(qp);
	sim_gpu_abandon(qp);
}

static void flush_soon(struct sim_qp *qp)
{
	struct sim_engine *engine = qp->engine;

	if (!qp->flush.slot)
		sim_schedule(engine, &qp->flush,
			     engine->now + engine->spec->cost.latency + sim_jitter(engine));
}

void sim_qp_fail(struct sim_qp *qp)
{
	sim_qp_halt(qp, IBV_QPS_ERR);
	flush_soon(qp);
}

/* The driver purges what it has not polled, so it must be able to see all of it. */
static void reset(struct sim_qp *qp)
{
	sim_qp_halt(qp, IBV_QPS_RESET);
	sim_cq_publish(qp->send_cq);
	sim_cq_publish(qp->recv_cq);
	qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET };
	qp->route = (struct sim_route){ 0 };
	qp->send = (struct sim_requester){ .posted = qp->queues->sq_tail };
	qp->send.oldest.position = qp->send.posted;
	free(qp->recv.adds);
	qp->recv = (struct sim_responder){ .position = qp->queues->rq_tail };
}

void sim_qp_release(struct sim_qp *qp)
{
	reset(qp);
	sim_table_remove(&qp->object.context->nic->qps, qp->slot);
	qp->pd->users--;
	qp->send_cq->object.users--;
	qp->recv_cq->object.users--;
}

void sim_qp_doorbell(struct sim_qp *qp)
{
	struct sim_engine *engine = qp->engine;
	uint64_t tail;

	atomic_store(&qp->queues->rung, false);
	if (qp->attr.qp_state == IBV_QPS_ERR)
		flush_soon(qp);
	if (qp->attr.qp_state != IBV_QPS_RTS)
		return;
	for (tail = atomic_load(&qp->queues->sq_tail); qp->send.posted < tail; qp->send.posted++) {
		struct sim_wqe *wqe = sim_send_slot(qp->queues, &qp->made.cap, qp->send.posted);

		wqe->ready_at = engine->now + sim_jitter(engine);
		if (wqe->length && !sim_fetches(wqe->opcode) && !(wqe->flags & IBV_SEND_INLINE)) {
			wqe->ready_at += engine->spec->cost.fetch;
			SIM_QP_TALLY(qp, payload_fetches, 1);
		}
	}
	sim_requester_kick(qp);
}

static int check_transition(struct sim_qp *qp, enum ibv_qp_state to, int mask)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
	static const struct {
		enum ibv_qp_state from, to;
		int required, optional;
	} steps[] = {
		{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT, 0 },
		{ IBV_QPS_INIT, IBV_QPS_INIT, 0, TO_INIT },
		{ IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX },
		{ IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS, IN_RTS },
		{ IBV_QPS_RTS, IBV_QPS_RTS, 0, IN_RTS },
	};
	struct sim_context *context = qp->object.context;
	enum ibv_qp_state from = qp->attr.qp_state;
	bool valid = to == IBV_QPS_RESET || to == IBV_QPS_ERR;
	int required = 0, optional = 0;

	/* Linux refuses these, and a correct program can meet them. */
	if (to > IBV_QPS_ERR || (from == IBV_QPS_RESET && to == IBV_QPS_ERR) ||
	    (from == IBV_QPS_ERR && !valid))
		return EINVAL;
	for (size_t i = 0; i < SIM_COUNT(steps); i++) {
		if (steps[i].from == from && steps[i].to == to) {
			valid = true;
			required = steps[i].required;
			optional = steps[i].optional;
		}
	}
	if (!valid)
		return sim_violation(context->process, context, "modify_qp cannot go from %s to %s",
				     names[from], names[to]);
	mask &= ~IBV_QP_STATE;
	if ((required & ~mask) || (mask & ~(required | optional)))
		return sim_violation(context->process, context,
				     "modify_qp from %s to %s lacks mask bits %#x and has bits %#x "
				     "too many",
				     names[from], names[to], required & ~mask,
				     mask & ~(required | optional));
	return 0;
}

static int check_ranges(struct sim_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct sim_context *context = qp->object.context;
	const struct sim_nic_spec *nic = context->nic->spec;
	const struct {
		const char *name;
		int bit;
		uint32_t value, min, max;
	} fields[] = {
		{ "port_num", IBV_QP_PORT, attr->port_num, 1, nic->port_count },
		{ "qp_access_flags", IBV_QP_ACCESS_FLAGS, attr->qp_access_flags, 0, 0xf },
		{ "ah_attr.port_num", IBV_QP_AV, attr->ah_attr.port_num, qp->attr.port_num,
		  qp->attr.port_num },
		{ "sl", IBV_QP_AV, attr->ah_attr.sl, 0, 15 },
		{ "flow_label", attr->ah_attr.is_global ? IBV_QP_AV : 0,
		  attr->ah_attr.grh.flow_label, 0, 0xfffff },
		{ "path_mtu", IBV_QP_PATH_MTU, attr->path_mtu, IBV_MTU_256,
		  (uint32_t)__builtin_ctz(qp->port->spec->mtu) - 7 },
		{ "dest_qp_num", IBV_QP_DEST_QPN, attr->dest_qp_num, 0, SIM_PSN_MASK },
		{ "rq_psn", IBV_QP_RQ_PSN, attr->rq_psn, 0, SIM_PSN_MASK },
		{ "sq_psn", IBV_QP_SQ_PSN, attr->sq_psn, 0, SIM_PSN_MASK },
		{ "max_dest_rd_atomic", IBV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0,
		  nic->profile.rd_atomic },
		{ "max_rd_atomic", IBV_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic, 0,
		  nic->profile.rd_atomic },
		{ "min_rnr_timer", IBV_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, 31 },
		{ "timeout", IBV_QP_TIMEOUT, attr->timeout, 0, 31 },
		{ "retry_cnt", IBV_QP_RETRY_CNT, attr->retry_cnt, 0, 7 },
		{ "rnr_retry", IBV_QP_RNR_RETRY, attr->rnr_retry, 0, 7 },
	};

	for (size_t i = 0; i < SIM_COUNT(fields); i++) {
		if ((mask & fields[i].bit) &&
		    (fields[i].value < fields[i].min || fields[i].value > fields[i].max))
			return sim_violation(context->process, context,
					     "modify_qp was given %s %u, outside %u to %u",
					     fields[i].name, fields[i].value, fields[i].min,
					     fields[i].max);
	}
	return 0;
}

#define TAKE(bit, field) (to->field = mask & (bit) ? from->field : to->field)

static void take_attributes(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
	TAKE(IBV_QP_PKEY_INDEX, pkey_index);
	TAKE(IBV_QP_PORT, port_num);
	TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	TAKE(IBV_QP_AV, ah_attr);
	TAKE(IBV_QP_PATH_MTU, path_mtu);
	TAKE(IBV_QP_DEST_QPN, dest_qp_num);
	TAKE(IBV_QP_RQ_PSN, rq_psn);
	TAKE(IBV_QP_SQ_PSN, sq_psn);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	TAKE(IBV_QP_TIMEOUT, timeout);
	TAKE(IBV_QP_RETRY_CNT, retry_cnt);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry);
}

static void start_sending(struct sim_qp *qp)
{
	struct sim_requester *send = &qp->send;

	send->oldest.psn = send->unacked = send->next_psn = send->highest_psn = qp->attr.sq_psn;
	send->sending = send->oldest;
}

static void enter_state(struct sim_qp *qp, enum ibv_qp_state to, int mask)
{
	if (to == IBV_QPS_RESET) {
		reset(qp);
	} else if (to == IBV_QPS_ERR) {
		sim_qp_fail(qp);
	} else {
		set_state(qp, to);
	}
	if (mask & IBV_QP_PORT)
		qp->lane = qp->port->next_lane++ % qp->port->spec->bond;
	if (mask & IBV_QP_RQ_PSN)
		qp->recv.psn = qp->attr.rq_psn;
	if (mask & IBV_QP_SQ_PSN)
		start_sending(qp);
}

bool sim_qp_cannot_resolve(struct sim_qp *qp, const struct sim_request *modify)
{
	const struct ibv_qp_attr *attr = &modify->modify.attr;
	struct sim_route route;

	return (modify->modify.mask & IBV_QP_AV) && attr->ah_attr.is_global &&
	       sim_route_find(qp, attr, &route) == ETIMEDOUT;
}

int sim_modify_qp(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_qp *qp = (struct sim_qp *)object;
	const struct ibv_qp_attr *attr = &request->modify.attr;
	int mask = request->modify.mask;
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	struct sim_port *port = qp->port;
	int err = check_transition(qp, to, mask);

	if (!err)
		err = check_ranges(qp, attr, mask);
	if (err)
		return err;
	if (mask & IBV_QP_PORT)
		port = &object->context->nic->ports[attr->port_num - 1];
	if ((mask & IBV_QP_PKEY_INDEX) && attr->pkey_index >= port->spec->pkey_count)
		return EINVAL;
	if (mask & IBV_QP_AV)
		err = sim_route_find(qp, attr, &qp->route);
	if (err == ETIMEDOUT)
		reply->cost += qp->engine->spec->cost.resolve;
	if (err)
		return err;
	qp->port = port;
	take_attributes(&qp->attr, attr, mask);
	enter_state(qp, to, mask);
	return 0;
}
