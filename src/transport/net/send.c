/*
 * Each function that takes `single` is compiled twice. With true, the connection has one path, one
 * key and one CQ, nothing waits, and the message is one chunk: the compiler drops the rest.
 */
#include "transport/net/send.h"

#include "transport/path/window.h"

#define MAX_SENDS (NCCL_MAX_REQUESTS * RW_MAX_RECVS)

/* A free send has extra_chunks and batch_next at 0. */
struct rw_send {
	struct rw_request request;
	struct rw_mr *mr;
	char *data;
	uint32_t seq; /* its offer stays in the ring until all of it has arrived */
	uint32_t buffer;
	uint32_t extra_chunks; /* not known to have arrived, less one; uncut bytes count as one */
	struct rw_send *batch_next; /* the first of a batch has extra_chunks at 1 */
	uint32_t cut_bytes;
	uint32_t cut_chunks; /* before the last */
};

struct rw_send_comm {
	struct rw_comm comm;

	/* Sends that are not yet cut to the end, oldest first. */
	struct rw_send *backlog RW_POOL_GUARDED;
	struct rw_send *backlog_tail RW_POOL_GUARDED;

	/* The progress thread's. It changes matched under the pool's lock. */
	uint8_t matched; /* a bit for each buffer of the current offer that has its send */
	bool warned_of_cut;
	_Atomic uint64_t refused_at; /* position() when isend last took no send */
};

/* A send and its offer, as they are needed to post a chunk. */
struct message {
	struct rw_send *send;
	const struct rw_mr *mr;
	char *data;
	uint32_t size;
	uint32_t seq;
	unsigned buffer;
	struct rw_offer *offer;
	struct rw_shape shape;
};

static RW_INLINE struct rw_send_comm *sender_of(const struct rw_conn *conn)
{
	return rw_container_of(conn, struct rw_send_comm, comm.conn);
}

static RW_INLINE struct message message_of(struct rw_send *send)
{
	struct rw_offer *offer = rw_comm_offer(send->request.comm, send->seq);

	return (struct message){ send,       send->mr,
				 send->data, (uint32_t)send->request.sizes[0],
				 send->seq,  send->buffer,
				 offer,      rw_head_shape(offer->head) };
}

/* Whether anything waits for a path, a credit or room in a send queue. */
static RW_INLINE RW_POOL_LOCKED bool is_behind(const struct rw_send_comm *sender)
{
	return sender->backlog || rw_resend_peek(&sender->comm.conn);
}

static unsigned batch_size(const struct rw_send *send)
{
	unsigned count = 1;

	while ((send = send->batch_next))
		count++;
	return count;
}

/* Choosing a path. */

/* The receiver will not give this credit again, so a path that is out of use must get it too. */
static RW_INLINE RW_POOL_LOCKED void take_credit(struct rw_conn *conn, uint64_t head,
						 uint32_t credit)
{
	rw_for_each_path(path, conn) {
		if (rw_head_credits(head, path->id)) {
			rw_window_take_credit(path, credit);
			return;
		}
	}
}

/* Credit comes in a word of its own, or in offers, which may be ahead of the sends. */
static RW_NOINLINE RW_POOL_LOCKED bool look_for_credit(struct rw_comm *comm, struct rw_path *path)
{
	rw_window_read_credit(path);
	for (uint32_t seq = comm->seq; !rw_window_has_credit(path); seq++) {
		struct rw_offer *offer = rw_comm_offer(comm, seq);

		if (!rw_offer_valid(offer, seq, &comm->conn.ring))
			return false;
		if (rw_head_credits(offer->head, path->id))
			rw_window_take_credit(path,
					      *rw_offer_credit(offer, rw_head_shape(offer->head)));
	}
	return true;
}

static RW_INLINE RW_POOL_LOCKED bool uses_early_keys(const struct rw_path *path, uint32_t seq)
{
	return rw_unlikely(path->keys.early) && rw_before(seq, path->keys.early->until);
}

/* Whether both ends let this message, and the rest of its batch, use the path's ports. */
static RW_POOL_LOCKED bool may_use(const struct rw_path *path, const struct rw_send *send)
{
	const struct rw_conn *conn = path->conn;

	for (const struct rw_send *each = send; each && rw_path_borrows(path);
	     each = each->batch_next)
		if (each->mr->denied[path->keys.local - conn->members])
			return false;
	if (!rw_path_peer_borrows(path))
		return true;
	if (uses_early_keys(path, send->seq))
		return path->keys.early->granted >> send->seq % RW_RING_SLOTS & 1;
	return rw_head_grants(rw_comm_offer(send->request.comm, send->seq)->head,
			      path->keys.remote - conn->terms.remote_members);
}

/* Returns how many of the usable paths it put in allowed. */
static RW_NOINLINE RW_POOL_LOCKED unsigned
find_allowed(struct rw_conn *conn, const struct rw_send *send, struct rw_path **allowed)
{
	unsigned count = 0;

	for (unsigned i = 0; i < conn->schedule.usable_count; i++)
		if (may_use(conn->schedule.usable[i], send))
			allowed[count++] = conn->schedule.usable[i];
	if (!count)
		rw_keys_deny_usable(conn);
	return count;
}

struct choices {
	struct rw_path *const *paths;
	unsigned count;
};

static RW_INLINE RW_POOL_LOCKED struct choices
choices_for(struct rw_conn *conn, const struct rw_send *send, struct rw_path **storage)
{
	if (rw_unlikely(conn->schedule.borrows))
		return (struct choices){ storage, find_allowed(conn, send, storage) };
	return (struct choices){ conn->schedule.usable, conn->schedule.usable_count };
}

/* The path for the next *length bytes, which it may shorten if asked to. NULL: wait. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *choose(struct rw_comm *comm, struct choices choices,
						       uint32_t *length, bool may_cut)
{
	struct rw_path *path;

	if (rw_unlikely(!choices.count))
		return NULL;
	path = rw_schedule(choices.paths, choices.count, length, may_cut);
	if (rw_unlikely(!path || !rw_window_has_room(path)))
		return NULL;
	return rw_likely(rw_window_has_credit(path)) || look_for_credit(comm, path) ? path : NULL;
}

/* Posting. */

static RW_INLINE RW_POOL_LOCKED struct rw_span span_of(const struct rw_path *path,
						       const struct message *message,
						       uint32_t offset, uint32_t length,
						       bool single)
{
	const rw_half_word *rkeys = rw_offer_rkeys(message->offer, message->shape, message->buffer);
	struct rw_span span = {
		.local = (uintptr_t)message->data + offset,
		.remote = message->offer->buffers[message->buffer].address + offset,
		.lkey = message->mr->keys[single ? 0 : path->keys.local],
		.length = length,
	};

	if (!single && uses_early_keys(path, message->seq))
		span.rkey = path->keys.early->keys[message->seq % RW_RING_SLOTS][message->buffer];
	else
		span.rkey = rkeys[single ? 0 : path->keys.remote];
	return span;
}

static RW_INLINE uint32_t imm_of(const struct message *message, uint32_t offset, uint32_t length)
{
	uint32_t seq = message->seq, size = message->size;

	if (length == size)
		return rw_imm(seq, message->buffer, RW_CHUNK_WHOLE, size);
	if (offset + length < size)
		return rw_imm(seq, message->buffer, RW_CHUNK_PART, size & RW_IMM_VALUE_MASK);
	return rw_imm(seq, message->buffer, RW_CHUNK_LAST,
		      rw_last_value(size, message->send->cut_chunks + 1));
}

static RW_INLINE RW_POOL_LOCKED void post_chunk(struct rw_conn *conn, struct rw_path *path,
						const struct message *message, uint32_t offset,
						uint32_t length, bool single)
{
	if (!single)
		rw_schedule_posting(conn, path, length);
	rw_window_post(path, (struct rw_chunk){ message->send, offset, length },
		       span_of(path, message, offset, length, single),
		       imm_of(message, offset, length), message->mr->on_gpu);
}

/* Cuts and posts the message from that offset on. False: the rest must wait. */
static RW_INLINE RW_POOL_LOCKED bool
post_message(struct rw_comm *comm, const struct message *message, uint32_t offset, bool single)
{
	struct rw_path *storage[RW_MAX_PATHS], *path = comm->single;
	struct rw_send *send = message->send;
	struct choices choices;

	if (single) {
		if (rw_unlikely(!rw_window_has_room(path) || !rw_window_has_credit(path)))
			return false;
		post_chunk(&comm->conn, path, message, 0, message->size, true);
		return true;
	}

	choices = choices_for(&comm->conn, send, storage);
	for (;;) {
		uint32_t left = message->size - offset, length = left;

		path = choose(comm, choices, &length, true);
		if (rw_unlikely(!path))
			return false;
		post_chunk(&comm->conn, path, message, offset, length, false);
		if (length == left)
			return true;
		send->cut_bytes = offset += length;
		send->cut_chunks++;
		send->extra_chunks++;
		if (rw_unlikely(path->window.fault.happened))
			return false; /* the choices have changed */
	}
}

/* Whole messages of one size and one offer, as one chunk. */
static RW_POOL_LOCKED void post_batch(struct rw_conn *conn, struct rw_path *path,
				      struct rw_chunk chunk)
{
	struct rw_send *first = chunk.owner;
	struct rw_batch batch;
	unsigned buffers = 0;

	batch.count = batch.on_gpu = 0;
	for (struct rw_send *send = first; send; send = send->batch_next) {
		struct message message = message_of(send);

		batch.on_gpu |= (uint32_t)send->mr->on_gpu << batch.count;
		batch.spans[batch.count++] = span_of(path, &message, 0, chunk.length, false);
		buffers |= 1U << send->buffer;
	}
	rw_schedule_posting(conn, path, chunk.length);
	rw_window_post_batch(
		path, chunk, &batch,
		rw_imm(first->seq, 0, RW_CHUNK_BATCH, buffers << RW_IMM_BATCH_BITS | chunk.length));
}

/* For a chunk that is sent again, or a batch. False: it must wait. */
static RW_POOL_LOCKED bool post_as_it_is(struct rw_comm *comm, struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;
	struct rw_path *storage[RW_MAX_PATHS];
	struct rw_path *path =
		choose(comm, choices_for(&comm->conn, send, storage), &chunk.length, false);
	struct message message = message_of(send);

	if (!path || !rw_window_has_room_for_batch(path, batch_size(send)))
		return false;
	if (send->batch_next)
		post_batch(&comm->conn, path, chunk);
	else
		post_chunk(&comm->conn, path, &message, chunk.offset, chunk.length, false);
	return true;
}

static RW_POOL_LOCKED bool post_oldest(struct rw_send_comm *sender)
{
	struct rw_comm *comm = &sender->comm;
	const struct rw_chunk *again = rw_resend_peek(&comm->conn);
	struct rw_send *send = sender->backlog;
	struct message message;

	if (again) {
		if (!post_as_it_is(comm, *again))
			return false;
		rw_resend_pop(&comm->conn);
		return true;
	}

	message = message_of(send);
	if (send->batch_next ? !post_as_it_is(comm, (struct rw_chunk){ send, 0, message.size })
			     : !post_message(comm, &message, send->cut_bytes, false))
		return false;
	sender->backlog = (struct rw_send *)send->request.next;
	return true;
}

static RW_POOL_LOCKED void paths_changed(struct rw_conn *conn)
{
	struct rw_send_comm *sender = sender_of(conn);

	rw_comm_set_single(&sender->comm,
			   is_behind(sender) || conn->error ? NULL : rw_schedule_single(conn));
}

/* Posts as much as it can of what waits. */
static RW_NOINLINE RW_POOL_LOCKED void pump(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;

	while (is_behind(sender) && !conn->error && post_oldest(sender))
		continue;
	paths_changed(conn);
	if (is_behind(sender))
		rw_conn_set_slow_path(conn, true); /* NCCL may spin on isend alone */
}

/* isend. */

static RW_POOL_LOCKED bool join_batch(struct rw_send_comm *sender, struct rw_send *send)
{
	struct rw_send *first = sender->backlog ? sender->backlog_tail : NULL;

	if (!first || first->seq != send->seq || first->request.sizes[0] != send->request.sizes[0])
		return false;
	send->batch_next = first->batch_next;
	first->batch_next = send;
	first->extra_chunks = 1;
	return true;
}

/* The rest of a group often follows at once. If not, the next call posts what is held. */
static RW_NOINLINE RW_POOL_LOCKED void enqueue(struct rw_send_comm *sender, struct rw_send *send)
{
	bool small = (uint32_t)send->request.sizes[0] <= RW_MAX_BATCHED;

	send->request.next = NULL;
	if (!small || !join_batch(sender, send)) {
		if (sender->backlog)
			sender->backlog_tail->request.next = &send->request;
		else
			sender->backlog = send;
		sender->backlog_tail = send;
	}
	if (sender->matched && small)
		rw_comm_set_single(&sender->comm, NULL);
	else
		pump(sender);
}

static RW_COLD RW_NOINLINE void warn_of_cut(struct rw_send_comm *sender, size_t size, uint32_t room)
{
	if (!sender->warned_of_cut)
		rw_warn("a send of %zu bytes was cut to fit a receive of %u. The ranks disagree on "
			"a count, a data type or the order of their calls; check those, and that "
			"NCCL_PROTO and NCCL_ALGO are the same everywhere.",
			size, room);
	sender->warned_of_cut = true;
}

/* The first buffer with that tag that has no send yet; -1 if there is none. */
static RW_INLINE int match(const struct rw_send_comm *sender, const struct rw_offer *offer,
			   unsigned count, int tag)
{
	if (rw_likely(count == 1))
		return rw_likely(offer->buffers[0].tag == tag) ? 0 : -1;

	for (unsigned i = 0; i < count; i++)
		if (offer->buffers[i].tag == tag && !(sender->matched >> i & 1))
			return (int)i;
	return -1;
}

static RW_INLINE void consume(struct rw_send_comm *sender, unsigned count, unsigned buffer)
{
	if (rw_unlikely(count > 1)) {
		sender->matched |= (uint8_t)(1U << buffer);
		if (sender->matched != (1U << count) - 1)
			return;
		sender->matched = 0;
	}
	sender->comm.seq++;
}

/* The arguments of isend. */
struct call {
	void *data;
	size_t size;
	int tag;
	struct rw_mr *mr;
	void **request;
};

/* The offer has landed whole, and a request is free. */
static RW_INLINE RW_POOL_LOCKED void send_to(struct rw_send_comm *sender, struct rw_offer *offer,
					     uint64_t head, struct rw_shape shape, unsigned buffer,
					     struct call call, bool single)
{
	struct rw_comm *comm = &sender->comm;
	struct rw_send *send = (struct rw_send *)rw_request_take(comm);
	struct message message = { send,           call.mr, call.data, (uint32_t)call.size,
				   (uint32_t)head, buffer,  offer,     shape };
	uint32_t credit = *rw_offer_credit(offer, shape);
	bool may_batch = shape.count > 1 && message.size <= RW_MAX_BATCHED;

	*call.request = send;
	send->request.sizes[0] = (int)message.size;
	send->mr = call.mr;
	send->data = call.data;
	send->seq = message.seq;
	send->buffer = buffer;
	rw_request_set(&send->request, RW_REQUEST_SENDING);
	consume(sender, shape.count, buffer);

	if (single) {
		rw_window_take_credit(comm->single, credit);
	} else {
		take_credit(&comm->conn, head, credit);
		send->cut_bytes = send->cut_chunks = 0;
	}
	if ((!single && (may_batch || is_behind(sender) || comm->conn.error)) ||
	    !post_message(comm, &message, 0, single)) {
		if (single)
			send->cut_bytes = send->cut_chunks = 0;
		enqueue(sender, send);
	}
}

static RW_INLINE RW_POOL_LOCKED void match_and_send(struct rw_send_comm *sender,
						    struct rw_offer *offer, uint64_t head,
						    struct rw_shape shape, struct call call)
{
	struct rw_comm *comm = &sender->comm;
	int buffer = -1;

	if (rw_head_valid(head, shape, comm->seq, &comm->conn.ring) &&
	    ((shape.count > 1 && sender->matched) ||
	     rw_offer_whole(offer, &comm->conn.ring, head, shape)))
		buffer = match(sender, offer, shape.count, call.tag);

	if (rw_unlikely(buffer < 0)) {
		if (sender->matched)
			pump(sender);
	} else if (rw_likely(comm->free_requests) || rw_request_make(comm, 0)) {
		if (rw_unlikely(call.size > offer->buffers[buffer].size)) {
			warn_of_cut(sender, call.size, offer->buffers[buffer].size);
			call.size = offer->buffers[buffer].size;
		}
		send_to(sender, offer, head, shape, (unsigned)buffer, call, false);
	}
}

/* Takes the pool's lock from its caller. A count of one is usual, so it gets its own copy. */
static RW_NOINLINE RW_RELEASES(rw_pool_capability)
nccl_result_t send_any(struct rw_send_comm *sender, void *data, size_t size, int tag,
		       struct rw_mr *mr, void **request)
{
	struct rw_offer *offer = rw_comm_offer(&sender->comm, sender->comm.seq);
	uint64_t head = rw_word_read(&offer->head);
	struct call call = { data, size, tag, mr, request };

	*request = NULL;
	if (rw_likely(rw_head_count(head) == 1))
		match_and_send(sender, offer, head, (struct rw_shape){ 1, rw_head_rkeys(head) },
			       call);
	else
		match_and_send(sender, offer, head, rw_head_shape(head), call);
	rw_pool_unlock(sender->comm.conn.pool);
	return NCCL_SUCCESS;
}

static RW_NOINLINE nccl_result_t send_offered(struct rw_send_comm *sender, void *data, size_t size,
					      int tag, struct rw_mr *mr, void **request)
{
	struct rw_comm *comm = &sender->comm;
	struct rw_offer *offer;
	uint64_t head;

	if (rw_unlikely(!rw_pool_try_lock(comm->conn.pool))) {
		*request = NULL;
		return NCCL_SUCCESS;
	}
	if (!comm->single)
		return send_any(sender, data, size, tag, mr, request);

	offer = rw_comm_offer(comm, comm->seq);
	head = rw_word_read(&offer->head);
	if (rw_unlikely(head != (comm->single_head | comm->seq) ||
			!rw_offer_whole(offer, &comm->conn.ring, head, RW_SINGLE_SHAPE) ||
			match(sender, offer, 1, tag) || size > offer->buffers[0].size ||
			size > RW_CHUNK_BYTES || !comm->free_requests))
		return send_any(sender, data, size, tag, mr, request);

	send_to(sender, offer, head, RW_SINGLE_SHAPE, 0,
		(struct call){ data, size, tag, mr, request }, true);
	rw_pool_unlock(comm->conn.pool);
	return NCCL_SUCCESS;
}

static RW_INLINE nccl_result_t send_if_offered(struct rw_send_comm *sender, void *data, size_t size,
					       int tag, struct rw_mr *mr, void **request)
{
	struct rw_comm *comm = &sender->comm;

	if ((uint32_t)rw_word_read(&rw_comm_offer(comm, comm->seq)->head) == comm->seq)
		return send_offered(sender, data, size, tag, mr, request);
	*request = NULL;
	return NCCL_SUCCESS;
}

/* Never 0, and changes with every send that is taken. */
static uint64_t position(const struct rw_send_comm *sender)
{
	return (uint64_t)sender->comm.seq << 32 | (uint64_t)sender->matched << 1 | 1;
}

static RW_NOINLINE nccl_result_t send_slowly(void *comm, void *data, size_t size, int tag,
					     void *mhandle, void *phandle, void **request)
{
	struct rw_send_comm *sender = comm;
	struct rw_mr *mr = mhandle ? mhandle : rw_absent_mr(size);

	*request = NULL;
	if (!mr)
		return NCCL_INVALID_ARGUMENT;
	rw_comm_enter(&sender->comm);
	if (sender->comm.conn.error)
		return rw_conn_error(&sender->comm.conn);

	send_if_offered(sender, data, size, tag, mr, request);
	if (*request)
		rw_request_started(*request, phandle, size);
	else
		atomic_store_explicit(&sender->refused_at, position(sender), memory_order_relaxed);
	return NCCL_SUCCESS;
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

static RW_NOINLINE RW_POOL_LOCKED void batch_delivered(struct rw_path *path, struct rw_send *send,
						       uint32_t length)
{
	rw_window_take_batch(path, batch_size(send), length);
	for (struct rw_send *next; send; send = next) {
		next = send->batch_next;
		send->batch_next = NULL;
		rw_request_set(&send->request, RW_REQUEST_DONE);
	}
}

static RW_INLINE RW_POOL_LOCKED void delivered(struct rw_path *path, struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;

	if (rw_likely(!send->extra_chunks)) {
		rw_request_set(&send->request, RW_REQUEST_DONE);
		return;
	}
	send->extra_chunks--;
	if (send->batch_next)
		batch_delivered(path, send, chunk.length);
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
				       : !path || path->window.settled))
			break;
		chunk = rw_window_take_chunk(path);
		delivered(path, chunk);
		if (!single)
			rw_schedule_delivered(conn, path, chunk.length, now);
	}
	if (rw_unlikely(count))
		rw_cq_dispatch(conn->pool, cq, next, count);
}

static RW_NOINLINE RW_POOL_LOCKED bool progress(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;
	uint64_t now = 0;

	for (unsigned i = 0; i < conn->schedule.cq_count; i++)
		poll_cq(conn, conn->schedule.cqs[i], NULL, &now, false);
	if (rw_likely(!is_behind(sender)))
		return true;
	pump(sender);
	return !is_behind(sender);
}

nccl_result_t rw_send_test(struct rw_request *request, int *done, int *sizes)
{
	struct rw_comm *comm = request->comm;

	if (rw_pool_try_lock(comm->conn.pool)) {
		if (rw_likely(comm->single))
			poll_cq(&comm->conn, comm->single->queue.cq, comm->single, NULL, true);
		else
			progress(sender_of(&comm->conn));
		rw_pool_unlock(comm->conn.pool);
	}
	return rw_request_test(request, done, sizes);
}

/* For the connection. */

static RW_POOL_LOCKED bool catch_up(struct rw_comm *comm)
{
	struct rw_send_comm *sender = sender_of(&comm->conn);

	return !is_behind(sender) || progress(sender);
}

static RW_POOL_LOCKED void resume(struct rw_conn *conn)
{
	rw_comm_choose_profiled_qp(rw_comm_of(conn));
	pump(sender_of(conn));
}

/* Once the ring has turned over, every offer carries a borrowed port's rkeys itself. */
static RW_POOL_LOCKED void tick(struct rw_conn *conn)
{
	pump(sender_of(conn));
	rw_for_each_path(path, conn)
		if (path->keys.early &&
		    rw_before(path->keys.early->until + RW_RING_SLOTS, rw_comm_of(conn)->seq))
			rw_keys_forget_early(path);
}

static RW_POOL_LOCKED void chunk_delivered(struct rw_path *path, struct rw_chunk chunk)
{
	delivered(path, chunk);
}

static RW_POOL_LOCKED bool on_gpu(const struct rw_path *path)
{
	const struct rw_chunk *chunk = rw_window_oldest(path);

	return chunk && ((const struct rw_send *)chunk->owner)->mr->on_gpu;
}

static RW_POOL_LOCKED struct rw_workload workload(struct rw_conn *conn)
{
	struct rw_send_comm *sender = sender_of(conn);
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
		.paths_changed = paths_changed,
		.resume = resume,
		.delivered = chunk_delivered,
		.on_gpu = on_gpu,
		.workload = workload,
		.tick = tick,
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
