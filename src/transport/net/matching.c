/* isend in every case: matches a send with an offer, and queues it. */
#include "transport/net/progress.h"
#include "transport/net/sender.h"

static bool is_small(const struct rw_send *send)
{
	return (uint32_t)send->request.sizes[0] <= RW_MAX_BATCHED;
}

static bool join_batch(struct rw_sender *sender, struct rw_send *send)
{
	struct rw_send *first = sender->backlog ? (struct rw_send *)sender->backlog_tail : NULL;

	if (!first || first->seq != send->seq || !is_small(send) ||
	    first->request.sizes[0] != send->request.sizes[0])
		return false;
	send->batch_next = first->batch_next;
	first->batch_next = send;
	first->others = 1;
	return true;
}

static void queue(struct rw_conn *conn, struct rw_send *send, struct rw_offer *offer)
{
	struct rw_sender *sender = &conn->sender;

	rw_sender_take_credit(conn, offer);

	send->cut_bytes = 0;
	send->cut_chunks = 0;
	send->request.next = NULL;
	if (!join_batch(sender, send)) {
		if (sender->backlog)
			sender->backlog_tail->next = &send->request;
		else
			sender->backlog = &send->request;
		sender->backlog_tail = &send->request;
	}

	/* The rest of a group often follows at once. If not, the next call of any kind posts this.
	 */
	if (sender->matched && is_small(send))
		conn->single = NULL;
	else
		rw_sender_pump(conn);
}

static RW_COLD RW_NOINLINE size_t cut_to_fit(struct rw_conn *conn, size_t size, uint32_t room)
{
	if (!conn->sender.warned_of_cut)
		rw_warn("a send of %zu bytes was cut to fit a receive of %u. The ranks disagree on "
			"a count, a data type or the order of their calls; check those, and that "
			"NCCL_PROTO and NCCL_ALGO are the same everywhere.",
			size, room);
	conn->sender.warned_of_cut = true;
	return room;
}

/* The first buffer with that tag that has no send yet; -1 if there is none. */
static RW_INLINE int match(const struct rw_conn *conn, const struct rw_offer *offer, int tag)
{
	if (rw_likely(offer->head.count == 1))
		return offer->buffers[0].tag == tag ? 0 : -1;

	for (int i = 0; i < offer->head.count; i++)
		if (offer->buffers[i].tag == tag && !(conn->sender.matched >> i & 1))
			return i;
	return -1;
}

static RW_INLINE void consume(struct rw_conn *conn, const struct rw_offer *offer, unsigned buffer)
{
	if (rw_unlikely(offer->head.count > 1)) {
		conn->sender.matched |= (uint8_t)(1U << buffer);
		if (conn->sender.matched != (1U << offer->head.count) - 1)
			return;
		conn->sender.matched = 0;
	}
	conn->seq++;
}

static void start(struct rw_conn *conn, struct rw_send *send, struct rw_offer *offer,
		  unsigned buffer, uint32_t size)
{
	send->request.sizes[0] = (int)size;
	send->request.special = buffer;
	send->seq = conn->seq;
	send->buffer = buffer;
	rw_request_set(&send->request, RW_REQUEST_SENDING);
	consume(conn, offer, buffer);
	queue(conn, send, offer);
}

static nccl_result_t post_held(struct rw_conn *conn)
{
	if (conn->sender.matched) {
		rw_conn_lock(conn);
		rw_sender_pump(conn);
		rw_conn_unlock(conn);
	}
	return NCCL_SUCCESS;
}

static nccl_result_t send_if_offered(struct rw_conn *conn, void *data, size_t size, int tag,
				     struct rw_mr *mr, void **request)
{
	struct rw_offer *offer = rw_conn_offer(conn, conn->seq);
	struct rw_send *send;
	int buffer;

	if (!conn->sender.matched && !rw_offer_valid(offer, conn->seq, conn->seed, conn->stride))
		return NCCL_SUCCESS;
	buffer = match(conn, offer, tag);
	if (buffer < 0)
		return post_held(conn);
	if (rw_unlikely(!mr))
		mr = rw_absent_mr(size);
	if (rw_unlikely(!mr))
		return NCCL_INVALID_ARGUMENT;
	if (rw_unlikely(size > offer->buffers[buffer].size))
		size = cut_to_fit(conn, size, offer->buffers[buffer].size);

	rw_conn_lock(conn);
	if (rw_likely(conn->free_requests) || rw_conn_make_request(conn)) {
		send = (struct rw_send *)rw_conn_take_request(conn);
		send->mr = mr;
		send->data = data;
		*request = send;
		start(conn, send, offer, (unsigned)buffer, (uint32_t)size);
	}
	rw_conn_unlock(conn);
	return NCCL_SUCCESS;
}

nccl_result_t rw_send_any(struct rw_conn *conn, void *data, size_t size, int tag, struct rw_mr *mr,
			  void *phandle, void **request)
{
	bool calm = rw_conn_calm(conn);
	nccl_result_t result = calm ? NCCL_SUCCESS : rw_conn_enter(conn);

	*request = NULL;
	if (!result)
		result = send_if_offered(conn, data, size, tag, mr, request);
	if (!calm && !*request)
		atomic_store_explicit(&conn->sender.refused_at, rw_send_position(conn),
				      memory_order_relaxed);
	if (*request && !calm)
		rw_request_started(*request, phandle, size);
	return result;
}
