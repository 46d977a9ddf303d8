#include "transport/queue/pool.h"

#include <errno.h>
#include <string.h>

#include "transport/queue/loopback.h"

struct rw_list rw_pools = RW_LIST_INIT(rw_pools);

static void destroy(struct rw_pool *pool)
{
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_loopback_destroy(pool->ports[i].loopback);
	rw_cqs_destroy(pool);
	for (unsigned i = 0; i < rw_port_count(); i++) {
		pthread_mutex_destroy(&pool->ports[i].lock);
		pthread_mutex_destroy(&pool->ports[i].trial.lock);
	}
	rw_slab_destroy(pool->slab);
	rw_slab_destroy(pool->long_slab);
	pthread_mutex_destroy(&pool->growth);
}

static void destroy_on_worker(struct rw_work *work)
{
	destroy(rw_container_of(work, struct rw_pool, destruction));
}

static void destroyed(struct rw_work *work)
{
	free(rw_container_of(work, struct rw_pool, destruction));
}

static RW_LOOP_LOCKED struct rw_pool *create(struct rw_port *near, const struct rw_cpus *cpus)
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
	pool->cpus = *cpus;
	pool->destruction = (struct rw_work){ .run = destroy_on_worker, .done = destroyed };
	pthread_mutex_init(&pool->growth, NULL);
	for (unsigned i = 0; i < rw_port_count(); i++) {
		pthread_mutex_init(&pool->ports[i].lock, NULL);
		pthread_mutex_init(&pool->ports[i].trial.lock, NULL);
	}
	rw_list_init(&pool->busy);
	rw_list_init(&pool->woken);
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
	struct rw_cpus cpus;

	/* A thread may have moved, or have been given the id of one that has ended. */
	rw_cpus_get(&cpus);
	rw_list_for_each(node, &rw_pools) {
		struct rw_pool *other = rw_container_of(node, struct rw_pool, node);

		if (pthread_equal(other->thread, pthread_self()) &&
		    rw_cpus_equal(&other->cpus, &cpus))
			pool = other;
	}
	if (!pool)
		pool = create(near, &cpus);
	if (!pool)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	pool->refs++;
	*out = pool;
	return 0;
}

void rw_pool_hold(struct rw_pool *pool)
{
	pool->refs++;
}

static RW_LOOP_LOCKED bool last_ref_dropped(struct rw_pool *pool)
{
	if (--pool->refs)
		return false;
	rw_list_remove(&pool->node);
	return true;
}

void rw_pool_release(struct rw_pool *pool)
{
	if (last_ref_dropped(pool))
		rw_work_submit(&pool->destruction);
}

void rw_pool_release_now(struct rw_pool *pool)
{
	bool last;

	rw_loop_lock();
	last = last_ref_dropped(pool);
	rw_loop_unlock();
	if (last) {
		destroy(pool);
		free(pool);
	}
}

/* It has a slab of its own, so that no ring depends on so large a registration. */
const struct rw_block *rw_pool_long_scratch(struct rw_pool *pool)
{
	bool made;

	pthread_mutex_lock(&pool->growth);
	if (!pool->long_slab)
		rw_slab_create(NULL, &pool->long_slab);
	if (pool->long_slab && !pool->long_scratch.data)
		rw_block_alloc(pool->long_slab, RW_LONG_SCRATCH_BYTES, &pool->long_scratch);
	made = pool->long_scratch.data;
	pthread_mutex_unlock(&pool->growth);
	return made ? &pool->long_scratch : NULL;
}

struct rw_loopback *rw_pool_provide_loopback(struct rw_pool *pool, struct rw_port *port,
					     const struct rw_port_status *status)
{
	struct rw_loopback *loopback = pool->ports[port->index].loopback;

	if (!loopback) {
		loopback = rw_loopback_create(pool, port, rw_pool_release);
		rw_pool_lock(pool);
		pool->ports[port->index].loopback = loopback;
		rw_pool_unlock(pool);
	}
	if (loopback && rw_loopback_repair(loopback, status))
		pool->refs++;
	return loopback;
}

void rw_pools_restart_loopbacks(const struct rw_port *port)
{
	rw_list_for_each(node, &rw_pools) {
		struct rw_pool *pool = rw_container_of(node, struct rw_pool, node);

		if (pool->ports[port->index].loopback)
			rw_loopback_restart(pool->ports[port->index].loopback);
	}
}
