#include "connectx/nic/inspect.h"

#include "connectx/nic/uverbs.h"

#define MAX_RECORD_PAGES 1024

struct record_pages {
	struct {
		const struct object *context;
		uintptr_t page;
	} seen[MAX_RECORD_PAGES];
	size_t count;
};

static uint64_t pinned(const void *start, uint64_t length)
{
	return howmany((uintptr_t)start % PAGE_BYTES + length, PAGE_BYTES) * PAGE_BYTES;
}

/* The records of many queues share a page, which is pinned once. */
static void note_record(struct record_pages *pages, const struct object *object, const void *record)
{
	const uintptr_t page = (uintptr_t)record / PAGE_BYTES;

	for (size_t i = 0; i < pages->count; i++) {
		if (pages->seen[i].context == object->context && pages->seen[i].page == page)
			return;
	}
	if (pages->count == MAX_RECORD_PAGES)
		die("too many pages of doorbell records to count");
	pages->seen[pages->count].context = object->context;
	pages->seen[pages->count++].page = page;
}

static uint64_t count_objects(const struct nic *nic, enum kind kind)
{
	uint64_t count = 0;

	for (uint32_t handle = 0; object_next(nic, kind, &handle);)
		count++;
	return count;
}

static void add_pinned(const struct nic *nic, struct connectx_counters *sum)
{
	struct record_pages pages;
	const struct mr *mr;
	const struct cq *cq;
	const struct qp *qp;

	pages.count = 0;
	for (uint32_t handle = 0; (mr = object_next(nic, KIND_MR, &handle));)
		sum->mr_bytes += pinned(mr->start, mr->length);
	for (uint32_t handle = 0; (cq = object_next(nic, KIND_CQ, &handle));) {
		sum->cq_bytes += pinned(cq->ring, (uint64_t)cq->entries * cq->entry_bytes);
		note_record(&pages, &cq->object, cq->record);
	}
	for (uint32_t handle = 0; (qp = object_next(nic, KIND_QP, &handle));) {
		sum->qp_bytes += pinned(qp->rq, (uint64_t)(qp->sq - qp->rq) +
							(uint64_t)qp->sq_blocks * MLX5_SEND_WQE_BB);
		note_record(&pages, &qp->object, qp->record);
	}
	sum->record_bytes += pages.count * PAGE_BYTES;
}

static void add_nic(struct nic *nic, struct connectx_counters *sum)
{
	const uint64_t *from = (const uint64_t *)&nic->counters;

	uverbs_reap(nic);
	for (size_t i = 0; i < sizeof(*sum) / sizeof(*from); i++)
		((uint64_t *)sum)[i] += from[i];
	sum->contexts += count_objects(nic, KIND_CONTEXT);
	sum->pds += count_objects(nic, KIND_PD);
	sum->mrs += count_objects(nic, KIND_MR);
	sum->cqs += count_objects(nic, KIND_CQ);
	sum->qps += count_objects(nic, KIND_QP);
	sum->uar_pages += count_objects(nic, KIND_UAR);
	add_pinned(nic, sum);
}

struct connectx_counters inspect_counters(int nic)
{
	struct connectx_counters sum = { 0 };

	fabric_lock();
	for (unsigned i = 0; i < FABRIC_NICS; i++) {
		if (is_chosen(i, nic))
			add_nic(fabric_nic(i), &sum);
	}
	fabric_unlock();
	return sum;
}

static struct connectx_qp describe(const struct qp *qp)
{
	return (struct connectx_qp){
		.nic = (int)qp->object.nic->number,
		.peer_nic = qp->peer_nic ? (int)qp->peer_nic->number : -1,
		.number = qp_number(qp),
		.process = qp->object.process,
		.state = (int)qp->state,
		.uar_page = qp->uar->object.handle,
		.send_blocks = qp->sq_blocks,
		.traffic_class = qp->traffic_class,
		.service_level = qp->service_level,
		.wqes = qp->wqes,
		.reads = qp->reads,
		.bytes_written = qp->bytes_written,
	};
}

bool inspect_next_qp(uint32_t *cursor, struct connectx_qp *out)
{
	uint32_t handle = *cursor % (MAX_OBJECTS + 1);
	const struct qp *qp = NULL;

	fabric_lock();
	for (unsigned nic = *cursor / (MAX_OBJECTS + 1); !qp && nic < FABRIC_NICS; nic++) {
		qp = object_next(fabric_nic(nic), KIND_QP, &handle);
		*cursor = nic * (MAX_OBJECTS + 1) + handle;
		handle = 0;
	}
	if (qp)
		*out = describe(qp);
	fabric_unlock();
	return qp;
}
