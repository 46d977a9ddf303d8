/* A pool's flush queue pair on one port. For flush.c and loopback.c alone. */
#ifndef RW_TRANSPORT_QUEUE_LOOPBACK_H
#define RW_TRANSPORT_QUEUE_LOOPBACK_H

#include "transport/net/deliver.h"

#define RW_FLUSH_DEPTH 64

struct rw_loopback {
	/* Under the pool's lock. Tickets number the reads, across all the queue pairs it has had.
	 */
	bool ready;
	uint64_t posted;
	uint64_t answered;
	uint64_t live_from; /* the first ticket of this queue pair */
	uint64_t good_from; /* the last unbroken run of tickets that succeeded */
	uint64_t good_until;
	enum ibv_wc_status last_failure;

	/* The worker's, while it is being opened. */
	struct rw_qp qp;
	struct rw_berth berth;
	struct rw_keys scratch_keys;
	struct rw_port_status status;
	int err;
	struct rw_why why;

	/* Under the loop's lock. */
	struct rw_pool *pool;
	struct rw_port *port;
	struct rw_work work;
	bool opening;
	bool outdated; /* its port changed after it began to open */
	uint64_t opened_at;
};

/* With the loop's lock. Starts making the queue pair if need be. NULL: out of memory. */
struct rw_loopback *rw_loopback_provide(struct rw_pool *pool, struct rw_port *port);

/* With the pool's lock. Returns the read's ticket; 0 if it cannot be posted now. */
uint64_t rw_loopback_read(struct rw_loopback *loopback, uint64_t address, uint32_t key);

#endif
