/*
 * What the connections made by one thread share: completion queues, flush queue pairs, control
 * memory and the data path's lock.
 *
 * Ownership: counted, under the loop's lock, by connections, listeners and work in progress.
 * Threading: pool->lock guards all that the data path touches. It is taken after the loop's lock,
 *            and never held across a slow verb.
 */
#ifndef RW_TRANSPORT_QUEUE_POOL_H
#define RW_TRANSPORT_QUEUE_POOL_H

#include <pthread.h>

#include "base/spin.h"
#include "control/loop.h"
#include "memory/slab.h"

#define RW_NO_MEMORY "out of host memory. Free some, or raise this process's limit."
#define RW_REPORT_BUG "This is a bug in Railweave or the NIC's driver; please report it."

#define RW_SCRATCH_BYTES 4096 /* the largest MTU */

/*
 * A wr_id is: generation (24 bits), index of its owner (24), position in the queue (8), kind (8).
 * The generation makes a completion harmless when it outlives its queue pair.
 */
enum rw_wr_kind {
	RW_WR_CHUNK,
	RW_WR_RECV,
	RW_WR_BODY, /* the plain write before an empty write-with-immediate */
	RW_WR_PROBE,
	RW_WR_OFFER,
	RW_WR_LAST_REOFFER,
	RW_WR_CREDIT,
	RW_WR_FLUSH,
};

#define RW_WR_OWNER_SHIFT 16
#define RW_WR_INDEX_MASK 0xffffffU

static RW_INLINE uint64_t rw_wr_id(uint64_t owner, uint32_t position, enum rw_wr_kind kind)
{
	return owner | (position & 0xff) << 8 | kind;
}

struct rw_owner {
	uint64_t id; /* wr_id >> RW_WR_OWNER_SHIFT */
	union {
		void *object;
		unsigned next_free;
	};
};

struct rw_cq {
	struct ibv_cq *cq;
	struct rw_cq *next;
	unsigned room;      /* entries that no queue pair has reserved */
	atomic_bool broken; /* what it held is lost */
};

struct rw_loopback;

struct rw_pool_port {
	struct rw_cq *cqs;
	unsigned last_cq_entries;
	struct rw_loopback *loopback;
};

struct rw_pool {
	struct rw_spin lock;
	struct rw_owner *owners;
	unsigned owner_count;
	unsigned first_free_owner;
	struct rw_list busy;      /* connections that the watchdog visits */
	struct rw_list attention; /* connections that need the service thread now */

	struct rw_list node;
	pthread_t thread;
	unsigned refs;
	struct rw_work destruction;
	struct rw_slab *slab;
	struct rw_block scratch; /* source and target of probes, target of flushes */
	pthread_mutex_t growth;  /* the lists of queues and the size of owners; may be slow */
	struct rw_pool_port ports[];
};

/* These need the loop's lock. */
extern struct rw_list rw_pools;
int rw_pool_of_thread(struct rw_port *near, struct rw_pool **pool, struct rw_why *why);
void rw_pool_release(struct rw_pool *pool);

/* With no lock. If that was the last hold, the pool is gone when this returns. */
void rw_pool_release_now(struct rw_pool *pool);

/* A queue pair's place in its pool. */
struct rw_berth {
	struct rw_cq *cq; /* NULL: it has none */
	unsigned entries;
	uint64_t owner; /* for rw_wr_id() */
};

/* Slow, with no lock. Completions reach the object from one call until the other. */
int rw_berth_take(struct rw_pool *pool, struct rw_port *port, unsigned entries, void *object,
		  struct rw_berth *berth, struct rw_why *why);
void rw_berth_leave(struct rw_pool *pool, struct rw_berth *berth);

#endif
