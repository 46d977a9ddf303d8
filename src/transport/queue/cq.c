#include "transport/queue/cq.h"

#include <errno.h>
#include <string.h>

#include "transport/queue/direct_open.h"

#define FIRST_CQ_ENTRIES 1024U
#define MAX_CQ_ENTRIES 4096U
#define FIRST_QUEUES 16U
#define MAX_FAILED_POLLS (MAX_CQ_ENTRIES / 32) /* in a row: more than a CQ has QPs */

/*
 * ionic gives EIO once for each QP whose flush it gives up, and the CQ is none the worse. With
 * other errors, providers drop the completions that they had already taken.
 */
static RW_COLD RW_POOL_LOCKED int poll_again(struct rw_cq *cq, struct rw_completion *batch,
					     int count)
{
	for (unsigned i = 0; i < MAX_FAILED_POLLS && count == -EIO && !cq->broken; i++)
		count = rw_cq_next_completions(cq, batch);
	if (count < 0)
		rw_cq_mark_broken(cq); /* the watchdog fails its paths */
	return count;
}

int rw_cq_dispatch(struct rw_pool *pool, struct rw_cq *cq, const struct rw_completion *batch,
		   int count)
{
	struct rw_completion again[RW_POLL_BATCH];

	if (rw_unlikely(count < 0)) {
		count = poll_again(cq, again, count);
		batch = again;
	}
	for (int i = 0; i < count; i++) {
		struct rw_queue *queue = rw_completion_queue(pool, &batch[i]);

		if (queue)
			queue->completed(queue, &batch[i]);
	}
	return count;
}

int rw_cq_poll(struct rw_pool *pool, struct rw_cq *cq)
{
	struct rw_completion batch[RW_POLL_BATCH];
	int count = rw_cq_next_completions(cq, batch);

	return rw_cq_dispatch(pool, cq, batch, count);
}

void rw_cq_drain(struct rw_pool *pool, struct rw_cq *cq)
{
	int left = cq->cq->cqe;
	int count;

	do {
		count = rw_cq_poll(pool, cq);
		left -= count;
	} while (count > 0 && left >= 0);
}

/* NULL: out of memory. */
static struct rw_pool_domain *provide_domain(struct rw_pool_port *at, struct rw_nic *nic)
{
	struct rw_pool_domain *domain = at->domains;

	while (domain && domain->verbs.nic != nic)
		domain = domain->next;
	if (domain)
		return domain;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return NULL;
	rw_domain_open(nic, &domain->verbs);
	domain->next = at->domains;
	at->domains = domain;
	return domain;
}

static int open_cq(struct rw_cq *cq, struct rw_why *why)
{
	struct rw_domain *domain = &cq->domain->verbs;
	int err = rw_cq_create(domain, cq->room, &cq->cq, &cq->extended, why);

	if (!err && domain->direct) {
		cq->way = RW_WAY_DIRECT;
		if (rw_direct_open_cq(cq)) {
			cq->domain->has_direct_cq = true;
			return 0;
		}
		/* libmlx5 no longer looks after one that it has shown. */
		rw_cq_destroy(cq->cq);
		err = rw_cq_create(domain, cq->room, &cq->cq, &cq->extended, why);
	}
	cq->way = cq->extended ? RW_WAY_EXTENDED : RW_WAY_PLAIN;
	rw_plain_open_cq(cq);
	return err;
}

/* Each CQ is larger than the last, so few connections pin little and many need few CQs. */
static int add_cq(struct rw_pool *pool, struct rw_pool_port *at, struct rw_pool_domain *domain,
		  unsigned entries, struct rw_why *why)
{
	unsigned size = RW_MIN(RW_MAX(2 * at->last_cq_entries, FIRST_CQ_ENTRIES), MAX_CQ_ENTRIES);
	struct rw_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);

	cq->pool = pool;
	cq->domain = domain;
	/* Providers add one entry, then round up to a power of two. */
	cq->room = RW_MAX(RW_MIN(size - 1, (unsigned)domain->verbs.nic->max_cqe), entries);
	err = open_cq(cq, why);
	if (err) {
		free(cq);
		return err;
	}
	cq->next = at->cqs;
	at->cqs = cq;
	at->last_cq_entries = size;
	return 0;
}

static struct rw_cq *cq_with_room(const struct rw_pool_port *at,
				  const struct rw_pool_domain *domain, unsigned entries)
{
	struct rw_cq *cq = at->cqs;

	while (cq && (cq->room < entries || cq->broken || cq->domain != domain ||
		      (cq->way == RW_WAY_DIRECT && !domain->verbs.direct)))
		cq = cq->next;
	return cq;
}

static int grow_table(struct rw_pool *pool, struct rw_why *why)
{
	unsigned count = RW_MAX(2 * pool->queue_count, FIRST_QUEUES);
	struct rw_queue_entry *table =
		count <= RW_WR_INDEX_MASK ? calloc(count, sizeof(*table)) : NULL;
	struct rw_queue_entry *old = pool->queues;

	if (!table)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	for (unsigned i = pool->queue_count; i < count; i++)
		table[i] = (struct rw_queue_entry){ .id = i, .next_free = i + 1 };

	rw_pool_lock(pool);
	if (old)
		memcpy(table, old, pool->queue_count * sizeof(*table));
	pool->queues = table;
	pool->queue_count = count;
	rw_pool_unlock(pool);
	free(old);
	return 0;
}

static void next_generation(struct rw_queue_entry *entry)
{
	entry->id = (entry->id + RW_WR_INDEX_MASK + 1) & RW_WR_ID_MASK >> RW_WR_QUEUE_SHIFT;
}

static int enter_in_table(struct rw_pool *pool, struct rw_queue *queue, struct rw_why *why)
{
	int err = 0;

	pthread_mutex_lock(&pool->growth);
	if (pool->first_free_queue == pool->queue_count)
		err = grow_table(pool, why);
	if (!err) {
		struct rw_queue_entry *entry = &pool->queues[pool->first_free_queue];

		rw_pool_lock(pool);
		pool->first_free_queue = entry->next_free;
		entry->queue = queue;
		next_generation(entry);
		queue->wr_id_base = entry->id << RW_WR_QUEUE_SHIFT;
		rw_pool_unlock(pool);
	}
	pthread_mutex_unlock(&pool->growth);
	return err;
}

static int reserve(struct rw_pool *pool, struct rw_port *port, unsigned entries,
		   struct rw_queue *queue, struct rw_why *why)
{
	struct rw_pool_port *at = &pool->ports[port->index];
	struct rw_pool_domain *domain;
	struct rw_cq *cq;
	int err = 0;

	pthread_mutex_lock(&at->lock);
	domain = provide_domain(at, port->nic);
	cq = domain ? cq_with_room(at, domain, entries) : NULL;
	if (!cq) {
		err = domain ? add_cq(pool, at, domain, entries, why)
			     : rw_explain(why, -ENOMEM, RW_NO_MEMORY);
		cq = at->cqs;
	}
	if (!err)
		err = enter_in_table(pool, queue, why);
	if (!err) {
		cq->room -= entries;
		queue->cq = cq;
		queue->cq_entries = entries;
	}
	pthread_mutex_unlock(&at->lock);
	return err;
}

/* libmlx5 takes a QP's completions out of the CQ as it resets or destroys it; see extended.h. */
static void count_editors(struct rw_cq *cq, int change)
{
	if (!cq || cq->way != RW_WAY_EXTENDED)
		return;
	rw_pool_lock(cq->pool);
	cq->editors += change;
	rw_pool_unlock(cq->pool);
}

int rw_queue_reset_qp(struct rw_queue *queue)
{
	int err;

	count_editors(queue->cq, 1);
	err = rw_qp_reset(&queue->qp);
	count_editors(queue->cq, -1);
	return err;
}

void rw_queue_destroy_qp(struct rw_queue *queue)
{
	count_editors(queue->cq, 1);
	rw_qp_destroy(&queue->qp);
	count_editors(queue->cq, -1);
}

/*
 * A CQE names only a QP number, which may have been another QP's a moment ago. All that one's CQEs
 * are in the CQ by now, and this one can have none yet, so a drain parts the two.
 */
static int open_direct(struct rw_pool *pool, struct rw_queue *queue, unsigned depth,
		       struct rw_why *why)
{
	int err = rw_direct_open_queue(queue, depth, why);

	if (err)
		return err;
	rw_pool_lock(pool);
	rw_cq_drain(pool, queue->cq);
	rw_direct_enter(queue);
	rw_pool_unlock(pool);
	return 0;
}

static int create(struct rw_pool *pool, struct rw_port *port, struct rw_qp_spec *spec,
		  struct rw_queue *queue, struct rw_why *why)
{
	int err = reserve(pool, port, spec->send_depth + spec->recv_depth, queue, why);

	if (err)
		return err;
	spec->domain = &queue->cq->domain->verbs;
	spec->cq = queue->cq->cq;
	/* libmlx5 and direct.h each keep their own turn of a register's halves, so they share none.
	 */
	spec->in_common_domain =
		queue->cq->way != RW_WAY_DIRECT && queue->cq->domain->has_direct_cq;
	count_editors(queue->cq, 1); /* it destroys a QP that it cannot finish */
	err = rw_qp_create(port, spec, &queue->qp, why);
	count_editors(queue->cq, -1);
	if (err)
		return err;
	if (queue->cq->way == RW_WAY_DIRECT)
		return open_direct(pool, queue, spec->send_depth, why);
	rw_extended_open(queue, spec->send_depth);
	return 0;
}

int rw_queue_create(struct rw_pool *pool, struct rw_port *port, struct rw_qp_spec *spec,
		    struct rw_queue *queue, struct rw_why *why)
{
	struct rw_cpus own;
	int err;

	/* Providers touch a queue's memory as they create it, which decides its NUMA node. */
	rw_cpus_visit(&pool->cpus, &own);
	err = create(pool, port, spec, queue, why);
	if (err && queue->cq && queue->cq->way == RW_WAY_DIRECT && !spec->domain->direct) {
		rw_queue_destroy(pool, queue);
		err = create(pool, port, spec, queue, why);
	}
	rw_cpus_leave(&own);
	if (!err)
		rw_nic_log_way(queue->qp.nic, queue->way);
	return err;
}

static unsigned index_of(const struct rw_queue *queue)
{
	return (unsigned)(queue->wr_id_base >> RW_WR_QUEUE_SHIFT) & RW_WR_INDEX_MASK;
}

void rw_queue_mute(struct rw_pool *pool, const struct rw_queue *queue)
{
	next_generation(&pool->queues[index_of(queue)]);
}

void rw_queue_destroy(struct rw_pool *pool, struct rw_queue *queue)
{
	rw_queue_destroy_qp(queue);
	if (!queue->cq)
		return;

	pthread_mutex_lock(&pool->growth);
	rw_pool_lock(pool);
	rw_queue_mute(pool, queue);
	pool->queues[index_of(queue)].next_free = pool->first_free_queue;
	pool->first_free_queue = index_of(queue);
	/* On some providers CQEs outlive their QP, and would take the next one's room. */
	rw_cq_drain(pool, queue->cq);
	if (queue->way == RW_WAY_DIRECT)
		rw_direct_leave(queue);
	queue->way = RW_WAY_PLAIN;
	rw_pool_unlock(pool);
	pthread_mutex_unlock(&pool->growth);
	rw_direct_close_queue(queue);
	queue->cq->room += queue->cq_entries;
	queue->cq = NULL;
}

void rw_cqs_destroy(struct rw_pool *pool)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		while (pool->ports[i].cqs) {
			struct rw_cq *cq = pool->ports[i].cqs;

			pool->ports[i].cqs = cq->next;
			rw_cq_destroy(cq->cq);
			free(cq);
		}
		while (pool->ports[i].domains) {
			struct rw_pool_domain *domain = pool->ports[i].domains;

			pool->ports[i].domains = domain->next;
			rw_domain_close(&domain->verbs);
			free(domain);
		}
	}
	free(pool->queues);
}
