/*
 * What the connections made by one thread share: CQs, loopback QPs, control memory and the data
 * path's lock.
 *
 * Ownership: counted, under the loop's lock, by connections, listeners and work in progress.
 * Threading: the pool's lock guards all that the data path touches. It is taken after the loop's
 *            lock, and never held across a slow verb.
 */
#ifndef RW_TRANSPORT_QUEUE_POOL_H
#define RW_TRANSPORT_QUEUE_POOL_H

#include <pthread.h>

#include "base/assert.h"
#include "base/cpus.h"
#include "base/locking.h"
#include "base/spin.h"
#include "control/loop.h"
#include "memory/slab.h"
#include "transport/queue/queue.h"

#define RW_NO_MEMORY "out of host memory. Free some, or see whether ulimit -v limits it."
#define RW_REPORT_BUG "This is a bug in Railweave or the NIC's driver; please report it."

#define RW_SCRATCH_BYTES 4096U /* the largest MTU */
#define RW_LONG_SCRATCH_BYTES (RW_MIB + 64 * RW_KIB)

extern struct rw_capability rw_pool_capability;
#define RW_POOL_GUARDED RW_GUARDED_BY(rw_pool_capability)
#define RW_POOL_LOCKED RW_REQUIRES(rw_pool_capability)
#define RW_LOCKS_POOL RW_ACQUIRES(rw_pool_capability)
#define RW_TRIES_POOL RW_ACQUIRES_IF_TRUE(rw_pool_capability)
#define RW_UNLOCKS_POOL RW_RELEASES(rw_pool_capability)

/* direct.h: a BlueFlame register, which the QPs of a thread domain share. */
struct rw_doorbell {
	uintptr_t half;       /* whose turn it is. 0: no QP has shown the register yet */
	uintptr_t half_bytes; /* 0: it takes only eight-byte doorbells */
	bool takes_wqes[2];   /* whole, by BlueFlame: those with a pointer, and inline ones */
};

/* A pool has one for each port, and another each time that the port's NIC is opened anew. */
struct rw_pool_domain {
	struct rw_domain verbs;
	struct rw_doorbell doorbell;
	bool has_direct_cq; /* settled before it has any other CQ */
	struct rw_pool_domain *next;
};

#define RW_DIRECT_BUCKETS 256

/* direct.h: a CQ's ring. */
struct rw_direct_cq {
	const struct mlx5_cqe64 *next;
	uint8_t owner; /* the bit that marks the entries of this lap */
	uint32_t consumed;
	const struct mlx5_cqe64 *first;
	const struct mlx5_cqe64 *end;
	__be32 *record;
	struct rw_queue *queues[RW_DIRECT_BUCKETS]; /* by QP number, the newest first */
};

/* plain.h: room for the WRs that one of a CQ's queues is posting. */
struct rw_plain_cq {
	struct ibv_recv_wr recvs[RW_MAX_RECV_CHAIN];
	struct ibv_send_wr wr[RW_MAX_CHAIN];
	struct ibv_sge sge[RW_MAX_CHAIN];
};

struct rw_cq {
	enum rw_way way;    /* if direct, so are all its queues; otherwise none is */
	atomic_uint room;   /* entries that no queue has reserved */
	atomic_bool broken; /* the completions that it held are lost */
	struct ibv_cq *cq;
	struct ibv_cq_ex *extended;
	int editors;     /* slow verbs that may be editing it; under the pool's lock */
	int short_polls; /* extended.h: how many more may stop at their first completion */
	struct rw_pool *pool;
	struct rw_pool_domain *domain;
	struct rw_cq *next;
	union {
		struct rw_direct_cq direct;
		struct rw_plain_cq plain;
	};
};

/* Leads from a wr_id to its queue. */
struct rw_queue_entry {
	uint64_t id; /* wr_id >> RW_WR_QUEUE_SHIFT */
	union {
		struct rw_queue *queue;
		unsigned next_free;
	};
};

struct rw_loopback;

struct rw_pool_port {
	/* cq.c. The lock is held across slow verbs, on this port alone. */
	pthread_mutex_t lock;
	struct rw_pool_domain *domains;
	struct rw_cq *cqs;
	unsigned last_cq_entries;

	/* loopback.c: the last trial against GPU memory, likewise. */
	struct rw_gpu_trial {
		pthread_mutex_t lock;
		uint64_t ended_at; /* 0: there has been none */
		rw_pci_id gpu;
		enum ibv_wc_status status;
		bool warned;
	} trial;

	struct rw_loopback *loopback; /* set with the loop's lock and the pool's */
};

struct rw_pool {
	struct rw_spin lock;

	/* cq.c. They change with the growth mutex and the pool's lock; an id, with the latter. */
	struct rw_queue_entry *queues;
	unsigned queue_count;
	unsigned first_free_queue;

	/* Lists of the pool's users. */
	struct rw_list busy RW_POOL_GUARDED;  /* the watchdog visits these */
	struct rw_list woken RW_POOL_GUARDED; /* these need the service thread now */

	struct rw_list node;
	pthread_t thread;
	unsigned refs RW_LOOP_GUARDED;
	struct rw_work destruction;
	struct rw_slab *slab;
	struct rw_block scratch; /* source and target of probes, target of flushes */

	pthread_mutex_t growth; /* the table of queues, and the long scratch */
	struct rw_slab *long_slab;
	struct rw_block long_scratch;

	/* The thread's, which NCCL's progress thread shares. Queues are made there. */
	struct rw_cpus cpus;
	struct rw_pool_port ports[];
};

/* NULL: it has been muted or destroyed. */
static RW_INLINE RW_POOL_LOCKED struct rw_queue *rw_pool_queue(const struct rw_pool *pool,
							       uint64_t wr_id)
{
	uint64_t id = wr_id >> RW_WR_QUEUE_SHIFT;
	const struct rw_queue_entry *entry = &pool->queues[id & RW_WR_INDEX_MASK];

	return rw_likely(entry->id == id) ? entry->queue : NULL;
}

/* The same, but false too unless the WR is of that kind, at position 0. */
static RW_INLINE RW_POOL_LOCKED bool rw_pool_queue_if(const struct rw_pool *pool, uint64_t wr_id,
						      enum rw_wr_kind kind, struct rw_queue **queue)
{
	const struct rw_queue_entry *entry =
		&pool->queues[wr_id >> RW_WR_QUEUE_SHIFT & RW_WR_INDEX_MASK];

	*queue = entry->queue;
	return (entry->id << RW_WR_QUEUE_SHIFT) + kind == wr_id;
}

/* For work on that port's NIC. Lane 0 is for work on no one NIC. */
static inline uint8_t rw_nic_lane(const struct rw_port *port)
{
	return (uint8_t)(1 + port->nic->index);
}

static inline RW_LOCKS_POOL RW_UNCHECKED_LOCKING void rw_pool_lock(struct rw_pool *pool)
{
	rw_spin_lock(&pool->lock);
}

/* For the data path, which answers "not yet" rather than wait for a holder that is not running. */
static RW_INLINE RW_TRIES_POOL RW_UNCHECKED_LOCKING bool rw_pool_try_lock(struct rw_pool *pool)
{
	return rw_spin_try_lock(&pool->lock);
}

/* Its first try alone. That calls nothing, so the caller need not save its arguments. */
static RW_INLINE RW_TRIES_POOL RW_UNCHECKED_LOCKING bool rw_pool_lock_if_free(struct rw_pool *pool)
{
	return rw_spin_lock_if_free(&pool->lock);
}

static RW_INLINE RW_UNLOCKS_POOL RW_UNCHECKED_LOCKING void rw_pool_unlock(struct rw_pool *pool)
{
	rw_spin_unlock(&pool->lock);
}

extern struct rw_list rw_pools RW_LOOP_GUARDED;

RW_LOOP_LOCKED int rw_pool_of_thread(struct rw_port *near, struct rw_pool **pool,
				     struct rw_why *why);
RW_LOOP_LOCKED void rw_pool_hold(struct rw_pool *pool);
RW_LOOP_LOCKED void rw_pool_release(struct rw_pool *pool);

/* With no lock. If that was the last reference, the pool is gone when this returns. */
void rw_pool_release_now(struct rw_pool *pool);

/* With no lock. Made when a probe first needs it. NULL: out of memory. */
const struct rw_block *rw_pool_long_scratch(struct rw_pool *pool);

/* Starts making the loopback's QP if it has none that works. NULL: out of memory. */
RW_LOOP_LOCKED struct rw_loopback *rw_pool_provide_loopback(struct rw_pool *pool,
							    struct rw_port *port,
							    const struct rw_port_status *status);

/* The port is up and has changed, so reads that it may have swallowed are not waited for. */
RW_LOOP_LOCKED void rw_pools_restart_loopbacks(const struct rw_port *port);

#endif
