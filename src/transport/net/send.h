/* The send comm: matches each send with an offer, and learns when it has arrived. */
#ifndef RW_TRANSPORT_NET_SEND_H
#define RW_TRANSPORT_NET_SEND_H

#include "transport/net/request.h"
#include "transport/path/window.h"

/* A free send has extra_chunks and batch_next at 0. */
struct rw_send {
	struct rw_request request;
	struct rw_mr *mr;
	char *data;
	uint32_t seq; /* its offer stays in the ring until all of it has arrived */
	uint8_t buffer;
	uint8_t turn;          /* among its offer's sends */
	uint32_t extra_chunks; /* not known to have arrived, less one; uncut bytes count as one */
	struct rw_send *batch_next; /* the first of a batch has extra_chunks at 1 */
	uint32_t cut_bytes;
	uint32_t cut_chunks; /* before the last, each long one counted by its weight */
};

struct rw_send_comm {
	struct rw_comm comm;

	/* Sends that are not yet cut to the end, oldest first. */
	struct rw_send *backlog RW_POOL_GUARDED;
	struct rw_send *backlog_tail RW_POOL_GUARDED;

	unsigned credited RW_POOL_GUARDED; /* the slot of the path that the last offer's credit was
					      for */

	/*
	 * The sends of the present offer, while it is a group that lacks some. They are held, as
	 * the rest often follows, until a test polls or an isend is refused. The progress thread
	 * adds the first and the last under the pool's lock, and the others without it.
	 */
	struct {
		uint64_t head;   /* the offer's */
		uint8_t matched; /* a bit for each buffer that has its send */
		_Atomic uint8_t count;
		uint8_t released RW_POOL_GUARDED; /* of those, to the backlog */
		struct rw_send *sends[RW_MAX_RECVS];
	} group;

	_Atomic uint64_t refused_at; /* position() when isend last took no send */
};

static RW_INLINE struct rw_send_comm *rw_sender_of(const struct rw_conn *conn)
{
	return rw_container_of(conn, struct rw_send_comm, comm.conn);
}

static RW_INLINE uint32_t rw_send_size(const struct rw_send *send)
{
	return (uint32_t)send->request.sizes[0];
}

static RW_INLINE unsigned rw_sender_group_size(const struct rw_send_comm *sender)
{
	return atomic_load_explicit(&sender->group.count, memory_order_acquire);
}

/* Whether anything waits for a path, a credit or room in a send queue. */
static RW_INLINE RW_POOL_LOCKED bool rw_sender_is_behind(const struct rw_send_comm *sender)
{
	return sender->backlog || rw_resend_peek(&sender->comm.conn);
}

extern const struct rw_comm_ops rw_send_ops;

/* test, for a request that is SENDING. They take the pool's lock from their caller. */
RW_UNLOCKS_POOL nccl_result_t rw_send_test_single(struct rw_request *request, int *done,
						  int *sizes);
RW_UNLOCKS_POOL nccl_result_t rw_send_test_any(struct rw_request *request, int *done, int *sizes);

#endif
