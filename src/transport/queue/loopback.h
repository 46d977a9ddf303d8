/*
 * A QP that is connected to itself, to reach GPU memory through one port. It is made again whenever
 * it fails. Tickets number its reads, across all the QPs that it has had.
 */
#ifndef RW_TRANSPORT_QUEUE_LOOPBACK_H
#define RW_TRANSPORT_QUEUE_LOOPBACK_H

#include "transport/queue/cq.h"

struct rw_loopback {
	struct rw_pool *pool;
	struct rw_port *port;
	void (*opened)(struct rw_pool *pool);

	struct {
		bool ready;
		uint64_t posted;
		uint64_t answered;
		uint64_t live_from; /* the first ticket of this QP */
		uint64_t good_from; /* the last unbroken run of tickets that succeeded */
		uint64_t good_until;
		enum ibv_wc_status last_failure;
	} reads RW_POOL_GUARDED;

	/* A worker's, while it is opening. */
	struct rw_queue queue;
	struct rw_keys scratch_keys;
	struct rw_port_status status;
	int err;
	struct rw_why why;

	struct rw_work work;
	bool opening RW_LOOP_GUARDED;
	bool outdated RW_LOOP_GUARDED; /* its port changed after it began to open */
	uint64_t opened_at RW_LOOP_GUARDED;
};

enum rw_read_fate {
	RW_READ_DONE,
	RW_READ_PENDING,
	RW_READ_LOST, /* with its QP; reads.last_failure says how */
};

/* It has no QP yet. NULL: out of memory. */
struct rw_loopback *rw_loopback_create(struct rw_pool *pool, struct rw_port *port,
				       void (*opened)(struct rw_pool *pool));

/* Slow; as its owner goes. NULL is allowed. */
void rw_loopback_destroy(struct rw_loopback *loopback);

/* True: a worker is making a new QP, and its owner must stay until opened() is called. */
RW_LOOP_LOCKED bool rw_loopback_repair(struct rw_loopback *loopback,
				       const struct rw_port_status *status);

/* Gives up on the present QP and its reads. */
RW_LOOP_LOCKED void rw_loopback_restart(struct rw_loopback *loopback);

/* For an owner that has its own rules. The first is slow, and leaves the queue to be destroyed. */
int rw_loopback_open(struct rw_loopback *loopback);
RW_POOL_LOCKED void rw_loopback_start(struct rw_loopback *loopback, bool ready);

/* It must be ready. Returns the read's ticket; 0 if it cannot be posted now. */
RW_POOL_LOCKED uint64_t rw_loopback_read(struct rw_loopback *loopback, uint64_t address,
					 uint32_t rkey);

/* Likewise, with a write in front of the read unless it is empty. A QP takes one kind alone. */
RW_POOL_LOCKED uint64_t rw_loopback_copy(struct rw_loopback *loopback, struct rw_span span);

RW_POOL_LOCKED void rw_loopback_poll(struct rw_loopback *loopback);
RW_POOL_LOCKED enum rw_read_fate rw_loopback_fate(const struct rw_loopback *loopback,
						  uint64_t ticket);

struct rw_gpu_target {
	rw_pci_id gpu;
	uint64_t address;
	uint32_t rkey;
};

/* Slow, with no lock. Reads a byte, unless the pool knows whether the port reaches that GPU. */
int rw_loopback_try(struct rw_pool *pool, struct rw_port *port, const struct rw_port_status *status,
		    struct rw_gpu_target target, struct rw_why *why);

#endif
