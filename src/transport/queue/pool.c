#include "transport/queue/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/qp.h"
#include "transport/net/deliver.h"
#include "transport/queue/completion.h"

#define FIRST_CQ_ENTRIES 512U
#define MAX_CQ_ENTRIES 4096U
#define FIRST_OWNERS 16U

struct rw_list rw_pools = RW_LIST_INIT(rw_pools);

static void destroy(struct rw_pool *pool)
{
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_loopback_destroy(pool->ports[i].loopback);

	for (unsigned i = 0; i < rw_port_count(); i++) {
		while (pool->ports[i].cqs) {
			struct rw_cq *cq = pool->ports[i].cqs;

			pool->ports[i].cqs = cq->next;
			rw_cq_destroy(rw_port_at(i), cq->cq);
			free(cq);
		}
	}
	rw_block_free(&pool->scratch);
	rw_slab_destroy(pool->slab);
	pthread_mutex_destroy(&pool->growth);
	free(pool->owners);
}

static void destroy_on_worker(struct rw_work *work)
{
	destroy(rw_container_of(work, struct rw_pool, destruction));
}

static void destroyed(struct rw_work *work)
{
	free(rw_container_of(work, struct rw_pool, destruction));
}

static struct rw_pool *create(struct rw_port *near)
{
	size_t size =
		RW_ROUND_UP(sizeof(struct rw_pool) + rw_port_count() * sizeof(struct rw_pool_port),
			    RW_CACHE_LINE);
	struct rw_pool *pool = aligned_alloc(RW_CACHE_LINE, size);

	if (!pool)
		return NULL;
	memset(pool, 0, size);
	if (rw_slab_create(near, &pool->slab))
		goto free_pool;
	if (rw_block_alloc(pool->slab, RW_SCRATCH_BYTES, &pool->scratch))
		goto destroy_slab;

	pool->thread = pthread_self();
	pool->destruction = (struct rw_work){ .run = destroy_on_worker, .done = destroyed };
	pthread_mutex_init(&pool->growth, NULL);
	rw_list_init(&pool->busy);
	rw_list_init(&pool->attention);
	rw_list_append(&rw_pools, &pool->node);
	return pool;

destroy_slab:
	rw_slab_destroy(pool->slab);
free_pool:
	free(pool);
	return NULL;
}

int rw_pool_of_thread(struct rw_port *near, struct rw_pool **out, struct rw_why *why)
{
	struct rw_pool *pool = NULL;

	rw_list_for_each(node, &rw_pools) {
		struct rw_pool *other = rw_container_of(node, struct rw_pool, node);

		if (pthread_equal(other->thread, pthread_self()))
			pool = other;
	}
	if (!pool)
		pool = create(near);
	if (!pool)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	pool->refs++;
	*out = pool;
	return 0;
}

static bool last_hold_dropped(struct rw_pool *pool)
{
	if (--pool->refs)
		return false;
	rw_list_remove(&pool->node);
	return true;
}

void rw_pool_release(struct rw_pool *pool)
{
	if (last_hold_dropped(pool))
		rw_work_submit(&pool->destruction);
}

void rw_pool_release_now(struct rw_pool *pool)
{
	bool last;

	rw_loop_lock();
	last = last_hold_dropped(pool);
	rw_loop_unlock();
	if (last) {
		destroy(pool);
		free(pool);
	}
}

/* Each queue is larger than the last, so few connections pin little and many need few queues. */
static int add_cq(struct rw_pool_port *at, struct rw_port *port, unsigned entries,
		  struct rw_why *why)
{
	unsigned size = RW_MIN(RW_MAX(2 * at->last_cq_entries, FIRST_CQ_ENTRIES), MAX_CQ_ENTRIES);
	struct rw_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);

	/* Providers add one entry, then round up to a power of two. */
	cq->room = RW_MAX(RW_MIN(size - 1, (unsigned)port->nic->max_cqe), entries);
	err = rw_cq_create(port, cq->room, &cq->cq, why);
	if (err) {
		free(cq);
		return err;
	}
	cq->next = at->cqs;
	at->cqs = cq;
	at->last_cq_entries = size;
	return 0;
}

static struct rw_cq *cq_with_room(const struct rw_pool_port *at, unsigned entries)
{
	struct rw_cq *cq = at->cqs;

	while (cq && (cq->room < entries || cq->broken))
		cq = cq->next;
	return cq;
}

static int add_owners(struct rw_pool *pool, struct rw_why *why)
{
	unsigned count = RW_MAX(2 * pool->owner_count, FIRST_OWNERS);
	struct rw_owner *owners = count <= RW_WR_INDEX_MASK ? calloc(count, sizeof(*owners)) : NULL;
	struct rw_owner *old = pool->owners;

	if (!owners)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	if (old)
		memcpy(owners, old, pool->owner_count * sizeof(*owners));
	for (unsigned i = pool->owner_count; i < count; i++)
		owners[i] = (struct rw_owner){ .id = i, .next_free = i + 1 };

	rw_spin_lock(&pool->lock);
	pool->owners = owners;
	pool->owner_count = count;
	rw_spin_unlock(&pool->lock);
	free(old);
	return 0;
}

static void next_generation(struct rw_owner *owner)
{
	owner->id = (owner->id + RW_WR_INDEX_MASK + 1) & UINT64_MAX >> RW_WR_OWNER_SHIFT;
}

static uint64_t take_owner(struct rw_pool *pool, void *object)
{
	struct rw_owner *owner = &pool->owners[pool->first_free_owner];

	rw_spin_lock(&pool->lock);
	pool->first_free_owner = owner->next_free;
	owner->object = object;
	next_generation(owner);
	rw_spin_unlock(&pool->lock);
	return owner->id << RW_WR_OWNER_SHIFT;
}

int rw_berth_take(struct rw_pool *pool, struct rw_port *port, unsigned entries, void *object,
		  struct rw_berth *berth, struct rw_why *why)
{
	struct rw_pool_port *at = &pool->ports[port->index];
	struct rw_cq *cq;
	int err = 0;

	pthread_mutex_lock(&pool->growth);
	cq = cq_with_room(at, entries);
	if (!cq) {
		err = add_cq(at, port, entries, why);
		cq = at->cqs;
	}
	if (!err && pool->first_free_owner == pool->owner_count)
		err = add_owners(pool, why);
	if (!err) {
		cq->room -= entries;
		*berth = (struct rw_berth){ cq, entries, take_owner(pool, object) };
	}
	pthread_mutex_unlock(&pool->growth);
	return err;
}

void rw_berth_leave(struct rw_pool *pool, struct rw_berth *berth)
{
	unsigned index = (unsigned)(berth->owner >> RW_WR_OWNER_SHIFT) & RW_WR_INDEX_MASK;

	if (!berth->cq)
		return;

	pthread_mutex_lock(&pool->growth);
	rw_spin_lock(&pool->lock);
	next_generation(&pool->owners[index]);
	pool->owners[index].next_free = pool->first_free_owner;
	pool->first_free_owner = index;
	/* On some providers completions outlive their queue pair, and would take the next one's
	 * room. */
	rw_poll_all(pool, berth->cq);
	rw_spin_unlock(&pool->lock);

	berth->cq->room += berth->entries;
	berth->cq = NULL;
	pthread_mutex_unlock(&pool->growth);
}
