/*
 * What send and recv comms have in common: their requests, from isend, irecv or iflush until test
 * reports them done, and the slow path into each of those calls.
 *
 * Threading: the progress thread is the one that makes those calls. It alone has the free list, and
 *            reads a request's state without a lock. It opens a flush, and writes event and
 *            special, without one too. The rest of an open request is under the pool's lock.
 */
#ifndef RW_TRANSPORT_NET_REQUEST_H
#define RW_TRANSPORT_NET_REQUEST_H

#include "transport/net/host.h"
#include "transport/net/immediate.h"
#include "transport/net/offer.h"
#include "transport/path/keys.h"

enum rw_request_state {
	RW_REQUEST_DONE, /* or free */
	RW_REQUEST_SENDING,
	RW_REQUEST_RECEIVING,
	RW_REQUEST_FLUSH_ASKED, /* its ports are not yet chosen */
	RW_REQUEST_FLUSHING,
};

struct rw_request {
	_Atomic uint8_t state;
	uint8_t count; /* of sizes; 0 for iflush; 1 while it is free */
	bool special;  /* count is not 1, or it has an event */
	struct rw_comm *comm;
	struct rw_request *next; /* free, or in the sender's backlog */
	void *event;             /* the profiler's */
	int sizes[RW_MAX_RECVS];
};

struct rw_comm_ops {
	struct rw_conn_ops conn;
	size_t comm_bytes;
	size_t request_bytes;
	unsigned max_requests;
	int profiler_opcode;

	/* With the pool's lock. */
	bool (*uses)(struct rw_request *request, const struct rw_mr *mr); /* an open one */

	/* Optional: posts what waits. False: some still does. */
	bool (*catch_up)(struct rw_comm *comm);
};

struct rw_comm {
	struct rw_conn conn;

	/* The path that offers or chunks take, while the connection is single and nothing waits. */
	struct rw_path *single RW_POOL_GUARDED;

	/* Of an offer on that path, or on the receiver's plain one, but for the sequence number. */
	uint64_t usual_head RW_POOL_GUARDED;

	/* The progress thread's. It changes seq under the pool's lock. */
	uint32_t seq; /* of the offer to read, or to write, next */
	struct rw_request *free_requests;
	bool profiler_active;
	bool profiled; /* the profiler has taken a request, or has not been asked yet */

	char *requests;
	atomic_uint requests_made;
	_Atomic uint64_t profiled_qp; /* the index of a live path's port, above its QP number */

	unsigned forks;                                   /* rw_forks, as it was made */
	atomic_bool connected;                            /* it has been established */
	const struct rw_context *context RW_LOOP_GUARDED; /* until connect has returned it */
};

static RW_INLINE struct rw_comm *rw_comm_of(const struct rw_conn *conn)
{
	return rw_container_of(conn, struct rw_comm, conn);
}

static inline const struct rw_comm_ops *rw_comm_ops(const struct rw_comm *comm)
{
	return rw_container_of(comm->conn.ops, struct rw_comm_ops, conn);
}

static RW_INLINE struct rw_offer *rw_comm_offer(const struct rw_comm *comm, uint32_t seq)
{
	return rw_ring_slot(&comm->conn.ring, seq);
}

/* NULL: out of memory. */
RW_LOOP_LOCKED struct rw_comm *rw_comm_create(const struct rw_comm_ops *ops, struct rw_pool *pool,
					      struct rw_peer *peer, const struct rw_device *device);
void rw_comm_free(struct rw_conn *conn);

/* Once the ring has its seed. */
RW_LOOP_LOCKED void rw_comm_start_sequence(struct rw_comm *comm);

/* After a path has changed state. */
RW_POOL_LOCKED void rw_comm_choose_profiled_qp(struct rw_comm *comm);

/* Counts the requests that are open. */
RW_POOL_LOCKED struct rw_workload rw_comm_workload(struct rw_comm *comm);

static inline struct rw_request *rw_comm_request(const struct rw_comm *comm, unsigned index)
{
	return (struct rw_request *)(comm->requests + index * rw_comm_ops(comm)->request_bytes);
}

static RW_INLINE enum rw_request_state rw_request_state(struct rw_request *request)
{
	return atomic_load_explicit(&request->state, memory_order_acquire);
}

static RW_INLINE void rw_request_set(struct rw_request *request, enum rw_request_state state)
{
	atomic_store_explicit(&request->state, (uint8_t)state, memory_order_release);
}

/* The rest is for the progress thread. */

/* Adds one to the free list, zeroed. False: that would leave fewer than reserve to be made. */
RW_COLD bool rw_request_make(struct rw_comm *comm, unsigned reserve);

static RW_INLINE struct rw_request *rw_request_take(struct rw_comm *comm)
{
	struct rw_request *request = comm->free_requests;

	comm->free_requests = request->next;
	return request;
}

nccl_result_t rw_request_report_special(struct rw_request *request, int *sizes);

/* Frees it. */
static RW_INLINE nccl_result_t rw_request_report(struct rw_request *request, int *done, int *sizes)
{
	struct rw_comm *comm = request->comm;

	request->next = comm->free_requests;
	comm->free_requests = request;
	*done = 1;
	if (rw_unlikely(request->special))
		return rw_request_report_special(request, sizes);
	if (sizes)
		sizes[0] = request->sizes[0];
	return NCCL_SUCCESS;
}

/* With no lock. Tells the watchdog that it is in use, and posts what waits. */
void rw_comm_enter(struct rw_comm *comm);

/* With no lock, when a call on the slow path has made a request: tells the profiler. */
void rw_request_started(struct rw_request *request, void *phandle, size_t size);

/* With no lock: the rest of test, for a request that polling did not finish. */
nccl_result_t rw_request_test_slowly(struct rw_request *request, int *done, int *sizes);

static RW_INLINE nccl_result_t rw_request_test(struct rw_request *request, int *done, int *sizes)
{
	if (rw_request_state(request) == RW_REQUEST_DONE)
		return rw_request_report(request, done, sizes);
	if (rw_unlikely(rw_conn_on_slow_path(&request->comm->conn)))
		return rw_request_test_slowly(request, done, sizes);
	*done = 0;
	return NCCL_SUCCESS;
}

/* Stands for a NULL handle. Logs and returns NULL unless the size is 0. */
RW_COLD struct rw_mr *rw_absent_mr(size_t size);

#endif
