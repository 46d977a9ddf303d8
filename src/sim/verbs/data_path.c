/* Posting and polling. A queue's slots are freed only by polling a completion of that queue. */
#include <string.h>

#include "sim/verbs/driver.h"

/* A round ends when a thread comes back to a completion queue with nothing found since. */
#define ROUNDS_PER_YIELD 8
#define ROUNDS_BEFORE_SLEEP 512
#define LONGEST_ROUND 65536
#define IDLE_SLEEP (50 * SIM_US)

/* On a virtual clock, an empty poll takes this share of the time already spent idle. */
#define IDLE_SHARE 128
#define LONGEST_IDLE_STEP SIM_MS

static __thread struct {
	const void *first;
	unsigned polls, rounds;
} idle;

static void note_activity(uint64_t cost)
{
	idle.first = NULL;
	idle.rounds = 0;
	if (sim_session.virtual) {
		sim_session.preload->spend(cost);
		sim_session.last_activity = sim_session.preload->now();
	}
}

static void idle_virtually(void)
{
	uint64_t now = sim_session.preload->now(), next;
	uint64_t step = sim_min((now - sim_min(now, sim_session.last_activity)) / IDLE_SHARE,
				LONGEST_IDLE_STEP);

	sim_lock(&sim_session.lock);
	next = sim_later(sim_session.epoch, sim_engine_next(sim_session.engine));
	sim_unlock(&sim_session.lock);
	step = sim_min(step, next - sim_min(next, now));
	sim_session.preload->spend(sim_max(step, sim_max(sim_session.spec->cost.poll, 1)));
}

static void idle_really(const struct sim_verbs_cq *cq)
{
	if (idle.first && idle.first != cq && ++idle.polls < LONGEST_ROUND)
		return;
	idle.first = cq;
	idle.polls = 0;
	if (++idle.rounds % ROUNDS_PER_YIELD)
		return;
	if (idle.rounds < ROUNDS_BEFORE_SLEEP)
		syscall(SYS_sched_yield);
	else
		sim_real_sleep(IDLE_SLEEP);
}

static int copy_list(struct sim_verbs_qp *qp, struct sim_wqe *wqe, const struct ibv_sge *list,
		     int count, uint32_t limit)
{
	uint64_t length = 0;

	if (count < 0 || (uint32_t)count > limit)
		return sim_report(qp->resource.context,
				  "%d SGEs were posted to a queue made for %u", count, limit);
	for (int i = 0; i < count; i++) {
		if (!list[i].length)
			return sim_report(
				qp->resource.context,
				"an SGE of length 0 means 2 GiB to some NICs; use num_sge 0");
		wqe->sge[i] = list[i];
		length += list[i].length;
	}
	wqe->num_sge = (uint8_t)count;
	wqe->length = (uint32_t)sim_min(length, UINT32_MAX);
	return 0;
}

static int copy_inline(struct sim_verbs_qp *qp, struct sim_wqe *wqe, const struct ibv_send_wr *wr)
{
	struct sim_verbs_context *context = qp->resource.context;

	if (sim_fetches(wr->opcode))
		return sim_report(context, "an RDMA read or an atomic cannot be inline");
	for (int i = 0; i < wr->num_sge; i++) {
		const void *from = (void *)(uintptr_t)wr->sg_list[i].addr;
		uint32_t length = wr->sg_list[i].length;

		if (length > qp->cap.max_inline_data - wqe->length)
			return sim_report(context,
					  "over %u bytes, the queue's limit, were posted inline",
					  qp->cap.max_inline_data);
		if (length && sim_session.spec->gpu_count && sim_gpu_view(from))
			return sim_report(context,
					  "GPU memory at %p was posted inline, which has "
					  "the CPU read it",
					  from);
		memcpy((char *)wqe->sge + wqe->length, from, length);
		wqe->length += length;
	}
	return 0;
}

static int write_send(struct sim_verbs_qp *qp, struct sim_wqe *wqe, const struct ibv_send_wr *wr)
{
	struct sim_verbs_context *context = qp->resource.context;
	bool add = wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	int err;

	if (add ? !context->nic->profile.atomics : wr->opcode > IBV_WR_RDMA_READ)
		return EOPNOTSUPP;
	if (add && (wr->num_sge != 1 || wr->sg_list->length != sizeof(uint64_t)))
		return sim_report(context, "an atomic needs one SGE of 8 bytes");
	*wqe = (struct sim_wqe){
		.wr_id = wr->wr_id,
		.remote_addr = add ? wr->wr.atomic.remote_addr : wr->wr.rdma.remote_addr,
		.addend = add ? wr->wr.atomic.compare_add : 0,
		.rkey = add ? wr->wr.atomic.rkey : wr->wr.rdma.rkey,
		.imm = wr->imm_data,
		.opcode = (uint8_t)wr->opcode,
		.flags = (uint8_t)(wr->send_flags | (qp->signal_all ? IBV_SEND_SIGNALED : 0))
	};
	if (wr->send_flags & IBV_SEND_INLINE)
		return copy_inline(qp, wqe, wr);
	err = copy_list(qp, wqe, wr->sg_list, wr->num_sge, qp->cap.max_send_sge);
	if (!err && wqe->length > SIM_MAX_MESSAGE)
		return sim_report(context, "a message is longer than max_msg_sz");
	return err;
}

static int check_posting(struct sim_verbs_qp *qp, enum sim_verb verb, enum ibv_qp_state from)
{
	struct sim_work_queues *queues = qp->resource.queue;
	int err = sim_verb_fails(NULL, verb);

	if (err || queues->dead)
		return err ? err : EIO;
	if (queues->state < (int)from)
		return sim_report(qp->resource.context,
				  "%s was called before the queue pair was in %s",
				  sim_verb_name(verb), from == IBV_QPS_RTS ? "RTS" : "INIT");
	return 0;
}

int sim_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct sim_verbs_qp *qp = (struct sim_verbs_qp *)ibv;
	struct sim_work_queues *queues = qp->resource.queue;
	int err = check_posting(qp, SIM_VERB_POST_SEND, IBV_QPS_RTS);
	uint64_t first, tail;
	SIM_UNSEEN;

	note_activity(sim_session.spec->cost.doorbell);
	sim_lock(&qp->lock);
	for (first = tail = queues->sq_tail; wr && !err; wr = wr->next, tail++) {
		if (tail - qp->sq_freed >= qp->cap.max_send_wr) {
			queues->posted.queue_full++;
			err = ENOMEM;
		} else {
			err = write_send(qp, sim_send_slot(queues, &qp->cap, tail), wr);
		}
		if (err)
			break;
		queues->posted.send_wrs++;
		queues->posted.inline_wrs += !!(wr->send_flags & IBV_SEND_INLINE);
		queues->posted.read_wrs += wr->opcode == IBV_WR_RDMA_READ;
		queues->posted.imm_wrs += wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	}
	queues->posted.doorbells += tail != first;
	queues->sq_tail = tail;
	sim_unlock(&qp->lock);
	if (sim_is_ionic(&qp->resource))
		sim_ionic_posted(qp, false);
	if (tail != first)
		sim_ring(qp);
	if (!err)
		return 0;
	*bad = wr;
	return qp->resource.context->nic->profile.negates_post_errors ? -err : err;
}

int sim_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct sim_verbs_qp *qp = (struct sim_verbs_qp *)ibv;
	struct sim_work_queues *queues = qp->resource.queue;
	int err = check_posting(qp, SIM_VERB_POST_RECV, IBV_QPS_INIT);
	uint64_t tail;
	SIM_UNSEEN;

	/* What arrived before now must not find these receives. */
	if (sim_session.embedded)
		sim_run_due();
	sim_lock(&qp->lock);
	for (tail = queues->rq_tail; wr && !err; wr = wr->next, tail++) {
		if (tail - qp->rq_freed >= qp->cap.max_recv_wr) {
			queues->posted.queue_full++;
			err = ENOMEM;
		} else {
			struct sim_wqe *wqe = sim_recv_slot(queues, &qp->cap, tail);

			*wqe = (struct sim_wqe){ .wr_id = wr->wr_id };
			err = copy_list(qp, wqe, wr->sg_list, wr->num_sge, qp->cap.max_recv_sge);
		}
		if (err)
			break;
		if (sim_is_ionic(&qp->resource))
			sim_ionic_record(qp, tail, wr->wr_id);
		queues->posted.recv_wrs++;
	}
	queues->posted.recv_posts++;
	queues->rq_tail = tail;
	sim_unlock(&qp->lock);
	if (sim_is_ionic(&qp->resource))
		sim_ionic_posted(qp, true);
	if (queues->state == IBV_QPS_ERR)
		sim_ring(qp);
	if (err)
		*bad = wr;
	return err;
}

static int take_completions(struct sim_verbs_cq *cq, int count, struct ibv_wc *wc)
{
	struct sim_completion_queue *queue = cq->resource.queue;
	uint64_t head, ready;

	sim_lock(&cq->lock);
	head = queue->head;
	ready = sim_min(queue->tail - head, count > 0 ? (uint64_t)count : 0);
	if (ready > 1 && sim_session.spec->short_polls)
		ready = 1 + sim_random(&cq->random) % ready;
	for (uint64_t i = 0; i < ready; i++) {
		const struct sim_cqe *cqe = &queue->entries[(head + i) % (uint32_t)cq->ibv.cqe];
		struct sim_verbs_qp *qp = (void *)(uintptr_t)cqe->qp;

		wc[i] = cqe->wc;
		atomic_store_explicit(cqe->receive ? &qp->rq_freed : &qp->sq_freed, cqe->position,
				      memory_order_release);
	}
	queue->head = head + ready;
	sim_unlock(&cq->lock);
	return (int)ready;
}

int sim_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct sim_verbs_cq *cq = (struct sim_verbs_cq *)ibv;
	struct sim_completion_queue *queue = cq->resource.queue;
	const struct sim_costs *cost = &sim_session.spec->cost;
	int err = sim_verb_fails(NULL, SIM_VERB_POLL_CQ), found = 0;

	if (sim_session.embedded)
		sim_run_due();
	queue->polls++;
	if (!err)
		err = queue->error;
	if (!err && sim_is_ionic(&cq->resource))
		found = sim_ionic_poll(cq, count, wc);
	else if (!err && queue->head != queue->tail)
		found = take_completions(cq, count, wc);
	if (found > 0)
		note_activity(cost->poll + (uint64_t)found * cost->completion);
	else if (sim_session.virtual)
		idle_virtually();
	else if (!sim_session.embedded)
		idle_really(cq);
	return err ? -err : found;
}

/* Moves the other queue pairs' completions towards the tail, where the engine is not writing. */
static void purge(struct sim_verbs_cq *cq, const struct sim_verbs_qp *qp)
{
	struct sim_completion_queue *queue = cq->resource.queue;
	uint32_t depth = (uint32_t)cq->ibv.cqe;
	uint64_t from, to;

	sim_lock(&cq->lock);
	for (from = to = queue->tail; from != queue->head;) {
		const struct sim_cqe *cqe = &queue->entries[--from % depth];

		if (cqe->qp != (uintptr_t)qp && --to != from)
			queue->entries[to % depth] = *cqe;
	}
	queue->head = to;
	sim_unlock(&cq->lock);
}

void sim_purge_completions(struct sim_verbs_qp *qp)
{
	struct sim_work_queues *queues = qp->resource.queue;
	bool sends = qp->sq_freed != queues->sq_tail, receives = qp->rq_freed != queues->rq_tail;

	/* Its slots may have been freed by the driver's flush, before the NIC's completion came. */
	if (sim_is_ionic(&qp->resource))
		sends = receives = true;
	if (sends || (receives && qp->ibv.recv_cq == qp->ibv.send_cq))
		purge((struct sim_verbs_cq *)qp->ibv.send_cq, qp);
	if (receives && qp->ibv.recv_cq != qp->ibv.send_cq)
		purge((struct sim_verbs_cq *)qp->ibv.recv_cq, qp);
	if (sim_is_ionic(&qp->resource))
		sim_ionic_reset(qp);
	qp->sq_freed = queues->sq_tail;
	qp->rq_freed = queues->rq_tail;
}
