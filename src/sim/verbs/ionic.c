/*
 * The flush as rdma-core's ionic provider does it, in releases 61 to 64: poll_cq makes up the
 * completions of a failed queue, and discards those that the NIC wrote for it. Its two mistakes
 * are kept, in flush_receive and flush_listed.
 *
 * Threading: a completion queue's lock is taken before a queue pair's.
 */
#include "sim/verbs/driver.h"

#define RING_PAGE 4096
#define SHORTEST_ENTRY 64
#define ENTRY_HEADER 32

/* A power of two with a slot to spare, that fills at least a page. */
uint32_t sim_ionic_slots(const struct ibv_qp_cap *cap)
{
	uint32_t entry = SHORTEST_ENTRY, slots;

	while (entry < ENTRY_HEADER + cap->max_recv_sge * sizeof(struct ibv_sge))
		entry *= 2;
	for (slots = RING_PAGE / entry; slots <= cap->max_recv_wr;)
		slots *= 2;
	return slots;
}

static struct sim_verbs_cq *cq_of(const struct sim_verbs_qp *qp, bool receive)
{
	return (struct sim_verbs_cq *)(receive ? qp->ibv.recv_cq : qp->ibv.send_cq);
}

static void delist(struct sim_verbs_qp *qp, bool receive)
{
	struct sim_ionic_queue *queue = &qp->ionic.queues[receive];

	if (queue->listed)
		TAILQ_REMOVE(&cq_of(qp, receive)->to_flush[receive], queue, link);
	queue->listed = false;
}

static void enlist(struct sim_verbs_qp *qp, bool receive)
{
	struct sim_ionic_queue *queue = &qp->ionic.queues[receive];
	struct sim_verbs_cq *cq = cq_of(qp, receive);

	delist(qp, receive);
	TAILQ_INSERT_TAIL(&cq->to_flush[receive], queue, link);
	queue->flushing = true;
	queue->listed = true;
	cq->flush_due = true;
}

void sim_ionic_reset(struct sim_verbs_qp *qp)
{
	struct sim_ionic_qp *ionic = &qp->ionic;
	struct sim_work_queues *queues = qp->resource.queue;

	for (int receive = 0; receive < 2; receive++) {
		sim_lock(&cq_of(qp, receive)->lock);
		delist(qp, receive);
		ionic->queues[receive] = (struct sim_ionic_queue){ .qp = qp };
		sim_unlock(&cq_of(qp, receive)->lock);
	}
	ionic->entries = (struct sim_ionic_entry *)(qp + 1);
	ionic->slots = sim_ionic_slots(&qp->cap);
	ionic->first_position = queues->rq_tail;
	ionic->first_free = 0;
	for (uint32_t i = 0; i < ionic->slots; i++)
		ionic->entries[i] = (struct sim_ionic_entry){ .next_free = i + 1 };
}

static struct sim_ionic_entry *slot_at(const struct sim_ionic_qp *ionic, uint64_t position)
{
	return &ionic->entries[(position - ionic->first_position) % ionic->slots];
}

/* The record freed last is taken first, so records and slots soon differ in index. */
void sim_ionic_record(struct sim_verbs_qp *qp, uint64_t position, uint64_t wr_id)
{
	struct sim_ionic_qp *ionic = &qp->ionic;
	struct sim_ionic_entry *record = &ionic->entries[ionic->first_free];

	slot_at(ionic, position)->slot_record = ionic->first_free;
	ionic->first_free = record->next_free;
	record->wr_id = wr_id;
	record->posted = true;
}

static void free_record(struct sim_ionic_qp *ionic, struct sim_ionic_entry *record)
{
	record->posted = false;
	record->next_free = ionic->first_free;
	ionic->first_free = (uint32_t)(record - ionic->entries);
}

void sim_ionic_posted(struct sim_verbs_qp *qp, bool receive)
{
	struct sim_verbs_cq *cq = cq_of(qp, receive);

	sim_lock(&cq->lock);
	if (qp->ionic.queues[receive].flushing)
		enlist(qp, receive);
	sim_unlock(&cq->lock);
}

static bool is_empty(const struct sim_verbs_qp *qp, bool receive)
{
	const struct sim_work_queues *queues = qp->resource.queue;

	return receive ? qp->rq_freed == queues->rq_tail : qp->sq_freed == queues->sq_tail;
}

void sim_ionic_stopped(struct sim_verbs_qp *qp)
{
	for (int receive = 0; receive < 2; receive++) {
		struct sim_verbs_cq *cq = cq_of(qp, receive);

		sim_lock(&cq->lock);
		qp->ionic.queues[receive].flushing = true;
		if (!is_empty(qp, receive))
			enlist(qp, receive);
		sim_unlock(&cq->lock);
	}
}

/* False if the caller is not to see it. */
static bool accept_completion(const struct sim_cqe *cqe)
{
	struct sim_verbs_qp *qp = (void *)(uintptr_t)cqe->qp;
	struct sim_ionic_qp *ionic = &qp->ionic;
	bool starts_flush = cqe->wc.status == IBV_WC_WR_FLUSH_ERR;

	if (ionic->queues[cqe->receive].flushing)
		return false;
	sim_lock(&qp->lock);
	if (cqe->receive && !starts_flush)
		free_record(ionic, &ionic->entries[slot_at(ionic, cqe->position - 1)->slot_record]);
	atomic_store(cqe->receive ? &qp->rq_freed : &qp->sq_freed, cqe->position - starts_flush);
	sim_unlock(&qp->lock);
	if (cqe->wc.status)
		enlist(qp, cqe->receive);
	return !starts_flush;
}

/* It takes the record with the slot's index, not the slot's record, and that one may be free. */
static bool flush_receive(struct sim_verbs_qp *qp, uint64_t *wr_id)
{
	struct sim_ionic_entry *record = slot_at(&qp->ionic, qp->rq_freed);

	if (!record->posted)
		return false;
	*wr_id = record->wr_id;
	free_record(&qp->ionic, record);
	qp->rq_freed++;
	return true;
}

/* An error shows only if nothing was flushed before it. */
static int flush_queue(struct sim_verbs_qp *qp, bool receive, int room, struct ibv_wc *wc)
{
	bool stuck = false;
	int found = 0;

	sim_lock(&qp->lock);
	while (found < room && !stuck && !is_empty(qp, receive)) {
		uint64_t wr_id = 0;

		if (receive)
			stuck = !flush_receive(qp, &wr_id);
		else
			wr_id = sim_send_slot(qp->resource.queue, &qp->cap, qp->sq_freed++)->wr_id;
		if (!stuck)
			wc[found++] = (struct ibv_wc){ .wr_id = wr_id,
						       .status = IBV_WC_WR_FLUSH_ERR,
						       .qp_num = qp->ibv.qp_num };
	}
	sim_unlock(&qp->lock);
	return stuck && !found ? -EIO : found;
}

/* If the caller's array is already full, the flush is no longer due though nothing was done. */
static int flush_listed(struct sim_verbs_cq *cq, int found, int count, struct ibv_wc *wc)
{
	int last = 0;

	cq->flush_due = false;
	for (int receive = 0; receive < 2; receive++) {
		struct sim_ionic_queue *queue;

		while (found < count && (queue = TAILQ_FIRST(&cq->to_flush[receive]))) {
			last = flush_queue(queue->qp, receive, count - found, wc + found);
			if (last > 0)
				found += last;
			if (found < count)
				delist(queue->qp, receive);
			else
				cq->flush_due = true;
		}
	}
	return found ? found : last;
}

int sim_ionic_poll(struct sim_verbs_cq *cq, int count, struct ibv_wc *wc)
{
	struct sim_completion_queue *queue = cq->resource.queue;
	uint64_t head, tail;
	int found = 0;

	if (count < 1)
		return 0;
	sim_lock(&cq->lock);
	for (head = queue->head, tail = queue->tail; head != tail && found < count; head++) {
		const struct sim_cqe *cqe = &queue->entries[head % (uint32_t)cq->ibv.cqe];

		if (found && sim_session.spec->short_polls && sim_random(&cq->random) % 2)
			break;
		if (accept_completion(cqe))
			wc[found++] = cqe->wc;
	}
	queue->head = head;
	if (head == tail && cq->flush_due)
		found = flush_listed(cq, found, count, wc);
	sim_unlock(&cq->lock);
	return found;
}
