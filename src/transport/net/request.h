/*
 * Requests, from isend, irecv or iflush until test reports them done.
 *
 * Threading: the pool's lock, but for the free list, which belongs to the thread that drives the
 *            connection, and for state, which that thread reads without it.
 */
#ifndef RW_TRANSPORT_NET_REQUEST_H
#define RW_TRANSPORT_NET_REQUEST_H

#include "transport/net/offer.h"

#define RW_MAX_SENDS (NCCL_MAX_REQUESTS * RW_MAX_RECVS)
#define RW_MAX_RECEIVES (3 * NCCL_MAX_REQUESTS) /* with flushes, and those done but not tested */

struct rw_conn;
struct rw_mr;

enum rw_request_state {
	RW_REQUEST_DONE, /* or free */
	RW_REQUEST_SENDING,
	RW_REQUEST_RECEIVING,
	RW_REQUEST_FLUSHING,
};

struct rw_request {
	_Atomic uint8_t state;
	uint8_t count; /* of sizes; 0 for iflush; 1 while it is free */
	bool special;  /* it needs more than that before it is used again */
	struct rw_conn *conn;
	struct rw_request *next; /* free, or in the sender's backlog */
	void *event;             /* the profiler's */
	int sizes[RW_MAX_RECVS];
};

/* A free one has buffer, others and batch_next at 0, as a message that goes straight out needs
 * them. */
struct rw_send {
	struct rw_request request;
	struct rw_mr *mr;
	char *data;
	uint32_t seq; /* its offer stays in the ring until all of it has arrived */
	uint32_t buffer;
	uint32_t others; /* chunks not known to have arrived, less one; uncut bytes count as one */
	struct rw_send *batch_next; /* the next in its batch, whose first has others at 1 */
	uint32_t cut_bytes;
	uint32_t cut_chunks;
};

struct rw_recv_buffer {
	struct rw_mr *mr;
	uint32_t counted; /* bytes already credited to a path */
	uint16_t balance; /* chunks announced, less those that arrived */
	bool cut;
	bool last_seen;
};

struct rw_flush {
	struct rw_mr *mr;
	uint64_t address;
	uint16_t lanes; /* still to be flushed */
	uint8_t refusals;
	bool asked;                     /* the service thread for a queue pair */
	uint64_t tickets[RW_MAX_LANES]; /* of the read on each; 0: none posted */
};

/* A free one has waiting at 1 and lanes_used at 0, as a plain receive needs them. */
struct rw_recv {
	struct rw_request request;
	void *hint;          /* what *request held on entry */
	uint8_t waiting;     /* a bit for each buffer that has not arrived */
	uint16_t lanes_used; /* a bit for each lane that carried data */
	struct rw_recv_buffer buffers[RW_MAX_RECVS];
	struct rw_flush flush;
};

static RW_INLINE enum rw_request_state rw_request_state(struct rw_request *request)
{
	return atomic_load_explicit(&request->state, memory_order_acquire);
}

static RW_INLINE void rw_request_set(struct rw_request *request, enum rw_request_state state)
{
	atomic_store_explicit(&request->state, (uint8_t)state, memory_order_release);
}

#endif
