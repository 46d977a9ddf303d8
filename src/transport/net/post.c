#include "transport/net/post.h"

static RW_INLINE struct rw_outgoing message_of(struct rw_send *send)
{
	struct rw_offer *offer = rw_comm_offer(send->request.comm, send->seq);

	return (struct rw_outgoing){ .send = send,
				     .mr = send->mr,
				     .data = send->data,
				     .size = (uint32_t)send->request.sizes[0],
				     .seq = send->seq,
				     .buffer = send->buffer,
				     .offer = offer,
				     .shape = rw_head_shape(offer->head) };
}

bool rw_post_look_for_credit(struct rw_comm *comm, struct rw_path *path)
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

static RW_POOL_LOCKED bool receiver_grants(const struct rw_path *path, const struct rw_send *send)
{
	if (!rw_path_peer_borrows(path))
		return true;
	if (rw_post_uses_early_keys(path, send->seq))
		return path->keys.early->granted >> send->seq % RW_RING_SLOTS & 1;
	return rw_head_grants(rw_comm_offer(send->request.comm, send->seq)->head,
			      path->keys.remote - path->conn->terms.remote_members);
}

/* Whether both ends let this message, and the rest of its batch, use the path's ports. */
static RW_POOL_LOCKED enum rw_loan_state check_keys(const struct rw_path *path,
						    const struct rw_send *send)
{
	struct rw_conn *conn = path->conn;
	enum rw_loan_state worst = RW_LOAN_READY;

	if (!receiver_grants(path, send))
		return RW_LOAN_DENIED;
	for (; send && rw_path_borrows(path); send = send->batch_next)
		worst = rw_worse_loan(
			worst, rw_loan_want(conn, send->mr, path->keys.local - conn->members));
	return worst;
}

unsigned rw_post_find_allowed(struct rw_conn *conn, const struct rw_send *send,
			      struct rw_path **allowed)
{
	unsigned count = 0;
	bool hope = false;

	for (unsigned i = 0; i < conn->schedule.usable_count; i++) {
		enum rw_loan_state state = check_keys(conn->schedule.usable[i], send);

		if (state == RW_LOAN_READY)
			allowed[count++] = conn->schedule.usable[i];
		hope |= state != RW_LOAN_DENIED;
	}
	if (!hope)
		rw_keys_deny_usable(conn);
	return count;
}

/* Whole messages of one size and one offer, as one chunk. */
static RW_POOL_LOCKED void post_batch(struct rw_conn *conn, struct rw_path *path,
				      struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;
	uint32_t seq = send->seq, buffers = 0;
	struct rw_batch batch;

	batch.count = batch.on_gpu = 0;
	for (; send; send = send->batch_next) {
		struct rw_outgoing message = message_of(send);

		batch.on_gpu |= (uint32_t)send->mr->on_gpu << batch.count;
		batch.spans[batch.count++] = rw_post_span(path, &message, 0, chunk.length, false);
		buffers |= 1U << send->buffer;
	}
	rw_schedule_posting(conn, path, chunk.length);
	rw_window_post_batch(
		path, chunk, &batch,
		rw_imm(seq, 0, RW_CHUNK_BATCH, buffers << RW_IMM_BATCH_BITS | chunk.length));
}

/* For a chunk that is sent again, or a batch. False: it must wait. */
static RW_POOL_LOCKED bool post_as_it_is(struct rw_comm *comm, struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;
	struct rw_path *storage[RW_MAX_PATHS];
	struct rw_path *path = rw_post_choose(comm, rw_post_choices(&comm->conn, send, storage),
					      &chunk.length, false);
	struct rw_outgoing message = message_of(send);

	if (!path || !rw_window_has_room_for_batch(path, rw_batch_size(send)))
		return false;
	if (send->batch_next)
		post_batch(&comm->conn, path, chunk);
	else
		rw_post_chunk(&comm->conn, path, &message, chunk.offset, chunk.length, false);
	return true;
}

static RW_POOL_LOCKED bool post_oldest(struct rw_send_comm *sender)
{
	struct rw_comm *comm = &sender->comm;
	const struct rw_chunk *again = rw_resend_peek(&comm->conn);
	struct rw_send *send = sender->backlog;
	struct rw_outgoing message;

	if (again) {
		if (!post_as_it_is(comm, *again))
			return false;
		rw_resend_pop(&comm->conn);
		return true;
	}

	message = message_of(send);
	if (send->batch_next ? !post_as_it_is(comm, (struct rw_chunk){ send, 0, message.size })
			     : !rw_post_message(comm, &message, send->cut_bytes, false))
		return false;
	sender->backlog = (struct rw_send *)send->request.next;
	return true;
}

void rw_post_choose_single(struct rw_conn *conn)
{
	struct rw_send_comm *sender = rw_sender_of(conn);

	rw_comm_set_single(&sender->comm, rw_sender_is_behind(sender) || conn->error
						  ? NULL
						  : rw_schedule_single(conn));
}

void rw_post_backlog(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;

	while (rw_sender_is_behind(sender) && !conn->error && post_oldest(sender))
		continue;
	rw_post_choose_single(conn);
	if (rw_sender_is_behind(sender))
		rw_conn_set_slow_path(conn, true); /* NCCL may spin on isend alone */
}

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

void rw_post_enqueue(struct rw_send_comm *sender, struct rw_send *send)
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
		rw_post_backlog(sender);
}
