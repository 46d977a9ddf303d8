/* Each function that takes `single` is compiled for true and for false; see post.h. */
#include "transport/net/send.h"

#include "transport/net/post.h"

#define MAX_SENDS (NCCL_MAX_REQUESTS * RW_MAX_RECVS)

/* isend. */

/* The receiver will not give this credit again, so a path that is out of use must get it too. */
static RW_INLINE RW_POOL_LOCKED void take_credit(struct rw_send_comm *sender, uint64_t head,
						 uint32_t credit)
{
	unsigned slot = sender->credited;

	do {
		struct rw_path *path = sender->comm.conn.paths[slot];

		if (rw_likely(path && rw_head_credits(head, path->id))) {
			rw_window_take_credit(path, credit);
			sender->credited = slot;
			return;
		}
		slot = (slot + 1) % RW_MAX_PATHS;
	} while (slot != sender->credited);
}

/* Under v8 alone, NCCL sends a registered buffer whole, and learns from test how much fitted. */
static RW_COLD RW_NOINLINE RW_POOL_LOCKED bool may_cut(struct rw_conn *conn, size_t size,
						       uint32_t room)
{
	if (rw_host.abi_version == 8)
		return true;
	rw_conn_violated(
		conn, RW_CAUSE(OVERSIZE),
		"a send of %zu bytes does not fit its receive of %u. The ranks disagree on "
		"a count, a data type or the order of their calls; check those, and that "
		"NCCL_PROTO and NCCL_ALGO are the same everywhere.",
		size, room);
	return false;
}

/* The first buffer with that tag that has no send yet; -1 if there is none. */
static RW_INLINE int match(const struct rw_send_comm *sender, const struct rw_offer *offer,
			   unsigned count, int tag)
{
	if (rw_likely(count == 1))
		return rw_likely(offer->buffers[0].tag == tag) ? 0 : -1;

	for (unsigned i = (unsigned)__builtin_ctz(~sender->group.matched); i < count; i++)
		if (offer->buffers[i].tag == tag && !(sender->group.matched >> i & 1))
			return (int)i;
	return -1;
}

/* The arguments of isend. */
struct call {
	void *data;
	size_t size;
	int tag;
	struct rw_mr *mr;
	void **request;
};

/* A request is free. */
static RW_INLINE struct rw_send *start(struct rw_comm *comm, struct call call, unsigned buffer,
				       unsigned turn, bool single)
{
	struct rw_send *send = (struct rw_send *)rw_request_take(comm);

	*call.request = send;
	send->request.sizes[0] = (int)call.size;
	send->mr = call.mr;
	send->data = call.data;
	send->seq = comm->seq;
	send->buffer = (uint8_t)buffer;
	send->turn = (uint8_t)turn;
	if (!single)
		send->cut_bytes = send->cut_chunks = 0;
	rw_request_set(&send->request, RW_REQUEST_SENDING);
	return send;
}

/* The offer has landed whole, and has one buffer. */
static RW_INLINE RW_POOL_LOCKED void send_alone(struct rw_send_comm *sender, struct rw_offer *offer,
						uint64_t head, struct rw_shape shape,
						struct call call, bool single)
{
	struct rw_comm *comm = &sender->comm;
	struct rw_outgoing message = { .send = start(comm, call, 0, 0, single),
				       .mr = call.mr,
				       .data = call.data,
				       .size = (uint32_t)call.size,
				       .seq = (uint32_t)head,
				       .offer = offer,
				       .shape = shape };

	comm->seq = message.seq + 1;
	if (single)
		rw_window_take_credit(comm->single, *rw_offer_credit(offer, shape));
	else
		take_credit(sender, head, *rw_offer_credit(offer, shape));
	if ((!single && (rw_sender_is_behind(sender) || comm->conn.error)) ||
	    !rw_post_message(comm, &message, 0, single)) {
		if (single)
			message.send->cut_bytes = message.send->cut_chunks = 0;
		rw_post_enqueue(sender, message.send);
		rw_post_backlog(sender);
	}
}

static RW_INLINE void hold(struct rw_send_comm *sender, struct call call, unsigned buffer,
			   unsigned turn)
{
	sender->group.matched |= (uint8_t)(1U << buffer);
	sender->group.sends[turn] = start(&sender->comm, call, buffer, turn, false);
	atomic_store_explicit(&sender->group.count, (uint8_t)(turn + 1), memory_order_release);
}

/* The offer has landed whole, and is a group. */
static RW_INLINE RW_POOL_LOCKED void send_in_group(struct rw_send_comm *sender,
						   struct rw_offer *offer, uint64_t head,
						   unsigned buffer, struct call call)
{
	unsigned turn = rw_sender_group_size(sender);

	hold(sender, call, buffer, turn);
	if (!turn) {
		take_credit(sender, head, *rw_offer_credit(offer, rw_head_shape(head)));
		sender->group.head = head;
		sender->comm.single = NULL;
	} else if (turn + 1 == rw_head_count(head)) {
		rw_post_release(sender);
		sender->group.matched = sender->group.released = 0;
		atomic_store_explicit(&sender->group.count, 0, memory_order_relaxed);
		sender->comm.seq++;
		rw_post_backlog(sender);
	}
}

/* From here on, a function that is entered with the pool's lock lets go of it. */

static RW_INLINE RW_UNLOCKS_POOL nccl_result_t match_and_send(struct rw_send_comm *sender,
							      struct rw_offer *offer, uint64_t head,
							      struct rw_shape shape,
							      struct call call)
{
	struct rw_comm *comm = &sender->comm;
	int buffer = -1;

	if ((shape.count > 1 && sender->group.matched) ||
	    (rw_head_valid(head, shape, comm->seq, &comm->conn.ring) &&
	     rw_offer_whole(offer, &comm->conn.ring, head, shape)))
		buffer = match(sender, offer, shape.count, call.tag);

	if (rw_likely(buffer >= 0 && (comm->free_requests || rw_request_make(comm, 0)) &&
		      (call.size <= offer->buffers[buffer].size ||
		       may_cut(&comm->conn, call.size, offer->buffers[buffer].size)))) {
		call.size = RW_MIN(call.size, offer->buffers[buffer].size);
		if (shape.count == 1)
			send_alone(sender, offer, head, shape, call, false);
		else
			send_in_group(sender, offer, head, (unsigned)buffer, call);
		rw_pool_unlock(comm->conn.pool);
		return NCCL_SUCCESS;
	}
	*call.request = NULL;
	if (sender->group.matched)
		rw_post_backlog(sender);
	rw_pool_unlock(comm->conn.pool);
	return comm->conn.violation ? rw_conn_error(&comm->conn) : NCCL_SUCCESS;
}

static RW_NOINLINE RW_UNLOCKS_POOL nccl_result_t send_member(struct rw_send_comm *sender,
							     void *data, size_t size, int tag,
							     struct rw_mr *mr, void **request)
{
	struct rw_offer *offer = rw_comm_offer(&sender->comm, sender->comm.seq);
	uint64_t head = sender->group.matched ? sender->group.head : rw_word_read(&offer->head);

	return match_and_send(sender, offer, head, rw_head_shape(head),
			      (struct call){ data, size, tag, mr, request });
}

static RW_NOINLINE RW_UNLOCKS_POOL nccl_result_t send_any(struct rw_send_comm *sender, void *data,
							  size_t size, int tag, struct rw_mr *mr,
							  void **request)
{
	struct rw_offer *offer = rw_comm_offer(&sender->comm, sender->comm.seq);
	uint64_t head = rw_word_read(&offer->head);

	if (rw_unlikely(rw_head_count(head) != 1))
		return send_member(sender, data, size, tag, mr, request);
	return match_and_send(sender, offer, head, (struct rw_shape){ 1, rw_head_rkeys(head) },
			      (struct call){ data, size, tag, mr, request });
}

/* The connection is single, and the message fits its offer and one chunk. */
static RW_INLINE RW_UNLOCKS_POOL nccl_result_t send_single(struct rw_send_comm *sender,
							   struct rw_offer *offer, uint64_t head,
							   struct call call)
{
	send_alone(sender, offer, head, RW_SINGLE_SHAPE, call, true);
	rw_pool_unlock(sender->comm.conn.pool);
	return NCCL_SUCCESS;
}

static RW_NOINLINE RW_UNLOCKS_POOL nccl_result_t send_long(struct rw_send_comm *sender, void *data,
							   size_t size, int tag, struct rw_mr *mr,
							   void **request)
{
	struct rw_comm *comm = &sender->comm;

	if (size > comm->conn.schedule.longest_chunk)
		return send_any(sender, data, size, tag, mr, request);
	rw_assume((uint32_t)size >= RW_LONG_CHUNK);
	return send_single(sender, rw_comm_offer(comm, comm->seq), comm->seq,
			   (struct call){ data, size, tag, mr, request });
}

static RW_NOINLINE RW_UNLOCKS_POOL nccl_result_t send_if_single(struct rw_send_comm *sender,
								void *data, size_t size, int tag,
								struct rw_mr *mr, void **request)
{
	struct rw_comm *comm = &sender->comm;
	struct rw_offer *offer = rw_comm_offer(comm, comm->seq);
	uint64_t head = rw_word_read(&offer->head);

	if (rw_unlikely(head != (comm->usual_head | comm->seq) ||
			!rw_offer_whole(offer, &comm->conn.ring, head, RW_SINGLE_SHAPE) ||
			match(sender, offer, 1, tag) || size > offer->buffers[0].size ||
			!comm->free_requests))
		return send_any(sender, data, size, tag, mr, request);
	if (rw_unlikely((uint32_t)size >= RW_LONG_CHUNK))
		return send_long(sender, data, size, tag, mr, request);
	return send_single(sender, offer, head, (struct call){ data, size, tag, mr, request });
}

static RW_INLINE RW_UNLOCKS_POOL nccl_result_t send_locked(struct rw_send_comm *sender, void *data,
							   size_t size, int tag, struct rw_mr *mr,
							   void **request)
{
	if (rw_likely(sender->comm.single))
		return send_if_single(sender, data, size, tag, mr, request);
	return send_any(sender, data, size, tag, mr, request);
}

static RW_NOINLINE nccl_result_t send_if_lock_comes(struct rw_send_comm *sender, void *data,
						    size_t size, int tag, struct rw_mr *mr,
						    void **request)
{
	if (rw_pool_try_lock(sender->comm.conn.pool))
		return send_locked(sender, data, size, tag, mr, request);
	*request = NULL;
	return NCCL_SUCCESS;
}

/* With no lock, when a group has its first send. */
static RW_NOINLINE nccl_result_t send_next_member(struct rw_send_comm *sender, void *data,
						  size_t size, int tag, struct rw_mr *mr,
						  void **request)
{
	const struct rw_offer *offer = rw_comm_offer(&sender->comm, sender->comm.seq);
	unsigned count = rw_head_count(sender->group.head), turn = rw_sender_group_size(sender);
	int buffer = turn + 1 < count ? match(sender, offer, count, tag) : -1;

	if (buffer < 0 || size > offer->buffers[buffer].size || !sender->comm.free_requests)
		return send_if_lock_comes(sender, data, size, tag, mr, request);
	hold(sender, (struct call){ data, size, tag, mr, request }, (unsigned)buffer, turn);
	return NCCL_SUCCESS;
}

static RW_INLINE nccl_result_t send_if_offered(struct rw_send_comm *sender, void *data, size_t size,
					       int tag, struct rw_mr *mr, void **request)
{
	struct rw_comm *comm = &sender->comm;

	if ((uint32_t)rw_word_read(&rw_comm_offer(comm, comm->seq)->head) != comm->seq) {
		*request = NULL;
		return NCCL_SUCCESS;
	}
	if (sender->group.matched)
		return send_next_member(sender, data, size, tag, mr, request);
	if (rw_likely(rw_pool_lock_if_free(comm->conn.pool)))
		return send_locked(sender, data, size, tag, mr, request);
	return send_if_lock_comes(sender, data, size, tag, mr, request);
}

/* Never 0, and changes with every send that is taken. */
static uint64_t position(const struct rw_send_comm *sender)
{
	return (uint64_t)sender->comm.seq << 32 | (uint64_t)rw_sender_group_size(sender) << 1 | 1;
}

/* No offer will come, and NCCL takes an error from test better than one from isend. */
static RW_COLD nccl_result_t send_to_nobody(struct rw_comm *comm, struct rw_mr *mr, void **request)
{
	struct rw_send *send;

	if (!rw_conn_in(&comm->conn, RW_CONN_LEFT) ||
	    (!comm->free_requests && !rw_request_make(comm, 0)))
		return rw_conn_error(&comm->conn);
	rw_pool_lock(comm->conn.pool);
	*request = send = (struct rw_send *)rw_request_take(comm);
	send->mr = mr;
	rw_request_set(&send->request, RW_REQUEST_SENDING);
	rw_pool_unlock(comm->conn.pool);
	return NCCL_SUCCESS;
}

static RW_NOINLINE nccl_result_t send_slowly(void *comm, void *data, size_t size, int tag,
					     void *mhandle, void *phandle, void **request)
{
	struct rw_send_comm *sender = comm;
	struct rw_mr *mr = mhandle ? mhandle : rw_absent_mr(size);
	nccl_result_t result;

	*request = NULL;
	if (!mr)
		return NCCL_INVALID_ARGUMENT;
	rw_comm_enter(&sender->comm);
	if (sender->comm.conn.error)
		return send_to_nobody(&sender->comm, mr, request);

	result = send_if_offered(sender, data, size, tag, mr, request);
	if (*request)
		rw_request_started(*request, phandle, size);
	else
		atomic_store_explicit(&sender->refused_at, position(sender), memory_order_relaxed);
	return result;
}

nccl_result_t rw_isend(void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle,
		       void **request)
{
	struct rw_send_comm *sender = comm;

	if (rw_unlikely(rw_conn_on_slow_path(&sender->comm.conn) || !mhandle))
		return send_slowly(comm, data, size, tag, mhandle, phandle, request);
	return send_if_offered(sender, data, size, tag, mhandle, request);
}

/* test. */

static RW_NOINLINE RW_POOL_LOCKED void batch_delivered(struct rw_send *send)
{
	for (struct rw_send *next; send; send = next) {
		next = send->batch_next;
		send->batch_next = NULL;
		rw_request_set(&send->request, RW_REQUEST_DONE);
	}
}

static RW_INLINE RW_POOL_LOCKED void delivered(struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;

	if (rw_likely(!send->extra_chunks)) {
		rw_request_set(&send->request, RW_REQUEST_DONE);
		return;
	}
	send->extra_chunks--;
	if (send->batch_next)
		batch_delivered(send);
}

/* Takes the connection's own chunks inline, until a completion is anything else. */
static RW_INLINE RW_POOL_LOCKED void poll_cq(struct rw_conn *conn, struct rw_cq *cq,
					     struct rw_path *path, uint64_t *now, bool single)
{
	struct rw_completion batch[RW_POLL_BATCH], *next = batch;
	int count = rw_cq_next_completions(cq, batch);

	for (; count > 0; next++, count--) {
		struct rw_chunk chunk;

		if (!single)
			path = rw_window_usual_path(conn, next, RW_WR_CHUNK);
		if (rw_unlikely(single ? !rw_window_is_usual(path, next)
				       : !path || path->window.proof))
			break;
		chunk = rw_window_take_chunk(path);
		delivered(chunk);
		if (!single)
			rw_schedule_delivered(conn, path, chunk.length, now);
	}
	if (rw_unlikely(count))
		rw_cq_dispatch(conn->pool, cq, next, count);
}

static RW_NOINLINE RW_POOL_LOCKED void confirm(struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		rw_window_confirm(path);
}

static RW_INLINE RW_POOL_LOCKED bool has_unposted(const struct rw_send_comm *sender)
{
	return rw_sender_is_behind(sender) ||
	       rw_sender_group_size(sender) != sender->group.released;
}

static RW_INLINE RW_POOL_LOCKED bool progress(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;
	uint64_t now = 0;

	rw_for_each_cq(cq, conn)
		poll_cq(conn, *cq, NULL, &now, false);
	if (rw_unlikely(conn->schedule.borrows))
		confirm(conn);
	if (rw_likely(!has_unposted(sender)))
		return true;
	rw_post_backlog(sender);
	return !rw_sender_is_behind(sender);
}

nccl_result_t rw_send_test_single(struct rw_request *request, int *done, int *sizes)
{
	struct rw_comm *comm = request->comm;

	poll_cq(&comm->conn, comm->single->queue.cq, comm->single, NULL, true);
	rw_pool_unlock(comm->conn.pool);
	return rw_request_test(request, done, sizes);
}

nccl_result_t rw_send_test_any(struct rw_request *request, int *done, int *sizes)
{
	progress(rw_sender_of(&request->comm->conn));
	rw_pool_unlock(request->comm->conn.pool);
	return rw_request_test(request, done, sizes);
}

/* For the connection. */

static RW_POOL_LOCKED bool catch_up(struct rw_comm *comm)
{
	struct rw_send_comm *sender = rw_sender_of(&comm->conn);

	return !has_unposted(sender) || progress(sender);
}

static RW_POOL_LOCKED void resume(struct rw_conn *conn)
{
	rw_comm_choose_profiled_qp(rw_comm_of(conn));
	rw_post_backlog(rw_sender_of(conn));
}

/* Once the ring has turned over, every offer carries a borrowed port's rkeys itself. */
static RW_POOL_LOCKED void tick(struct rw_conn *conn)
{
	confirm(conn);
	rw_post_backlog(rw_sender_of(conn));
	rw_for_each_path(path, conn)
		if (path->keys.early && rw_path_in(path, RW_PATHS_CARRYING) &&
		    rw_before(path->keys.early->until + RW_RING_SLOTS, rw_comm_of(conn)->seq))
			rw_keys_forget_early(path);
}

/* Keys may have come, for which the backlog waits. */
static RW_LOOP_LOCKED void review(struct rw_conn *conn)
{
	rw_pool_lock(conn->pool);
	tick(conn);
	rw_pool_unlock(conn->pool);
}

static RW_POOL_LOCKED unsigned want_keys(struct rw_conn *conn, unsigned borrowed)
{
	struct rw_comm *comm = rw_comm_of(conn);
	unsigned worst = RW_LOAN_READY;

	for (unsigned i = 0; i < comm->requests_made; i++) {
		struct rw_send *send = (struct rw_send *)rw_comm_request(comm, i);

		if (rw_request_state(&send->request) == RW_REQUEST_SENDING)
			worst = rw_worse_loan(worst, rw_loan_want(conn, send->mr, borrowed));
	}
	return worst;
}

static RW_POOL_LOCKED bool on_gpu(const struct rw_path *path)
{
	const struct rw_chunk *chunk = rw_window_oldest(path);

	return chunk && ((const struct rw_send *)chunk->owner)->mr->on_gpu;
}

static RW_POOL_LOCKED struct rw_workload workload(struct rw_conn *conn)
{
	struct rw_send_comm *sender = rw_sender_of(conn);
	struct rw_workload load = rw_comm_workload(&sender->comm);

	load.awaits_offer = sender->refused_at == position(sender);
	return load;
}

static void conn_changed(struct rw_conn *conn)
{
	if (rw_conn_in(conn, RW_CONN_ESTABLISHED))
		rw_comm_of(conn)->connected = true;
}

static bool uses(struct rw_request *request, const struct rw_mr *mr)
{
	return ((struct rw_send *)request)->mr == mr;
}

const struct rw_comm_ops rw_send_ops = {
	.conn = {
		.role = RW_SENDER,
		.ring_stride = rw_ring_stride,
		.paths_changed = rw_post_choose_single,
		.resume = resume,
		.delivered = delivered,
		.unbatch = rw_post_unbatch,
		.on_gpu = on_gpu,
		.workload = workload,
		.want_keys = want_keys,
		.tick = tick,
		.review = review,
		.conn_changed = conn_changed,
		.free = rw_comm_free,
	},
	.comm_bytes = sizeof(struct rw_send_comm),
	.request_bytes = sizeof(struct rw_send),
	.max_requests = MAX_SENDS,
	.profiler_opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
	.uses = uses,
	.catch_up = catch_up,
};
