#include "transport/net/post.h"

static RW_INLINE struct rw_outgoing message_of(struct rw_send *send)
{
	struct rw_offer *offer = rw_comm_offer(send->request.comm, send->seq);

	return (struct rw_outgoing){ .send = send,
				     .mr = send->mr,
				     .data = send->data,
				     .size = rw_send_size(send),
				     .seq = send->seq,
				     .buffer = send->buffer,
				     .turn = send->turn,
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

/* Whether both ends let this message use the path's ports. */
static RW_POOL_LOCKED enum rw_loan_state check_keys(const struct rw_path *path,
						    const struct rw_send *send)
{
	struct rw_conn *conn = path->conn;

	if (!receiver_grants(path, send))
		return RW_LOAN_DENIED;
	return rw_path_borrows(path)
		       ? rw_loan_want(conn, send->mr, path->keys.local - conn->members)
		       : RW_LOAN_READY;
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

void rw_post_long_piece(struct rw_path *path, struct rw_send *send, uint32_t offset,
			uint32_t length)
{
	struct rw_outgoing message = message_of(send);

	rw_post_long_chunk(path, &message, offset, length, false);
}

_Static_assert(RW_LONGEST_CHUNK + RW_SMALLEST_PIECE <= RW_ENTRY_SIZE_MASK,
	       "an entry holds its size");

/* A batch is whole messages that are next to each other in the backlog, and have one offer. */
struct batch {
	unsigned count;
	uint32_t length;
};

static RW_INLINE struct rw_send *next_in_backlog(const struct rw_send *send)
{
	return (struct rw_send *)send->request.next;
}

/* If path is given, each must be allowed on it. */
static RW_INLINE RW_POOL_LOCKED struct batch gather(const struct rw_send *send, uint32_t most,
						    const struct rw_path *path)
{
	struct batch batch = { 0, 0 };

	for (uint32_t seq = send->seq; send && send->seq == seq; send = next_in_backlog(send)) {
		if (rw_send_size(send) > most - batch.length ||
		    (path && path->spec.borrows && check_keys(path, send) != RW_LOAN_READY))
			break;
		batch.count++;
		batch.length += rw_send_size(send);
	}
	return batch;
}

static RW_INLINE RW_POOL_LOCKED void post_batch(struct rw_send_comm *sender, struct rw_path *path,
						struct batch batch)
{
	struct rw_send *first = sender->backlog, *send = first, *last = first;
	struct rw_outgoing message = message_of(first);
	uint32_t *entries = rw_ring_list(&path->conn->ring, first->seq) + first->turn;
	uint32_t longest = 0;
	struct rw_chain chain;

	rw_chain_begin(&chain, &path->queue);
	for (unsigned i = 0; i < batch.count; i++) {
		message.mr = send->mr;
		message.data = send->data;
		message.buffer = send->buffer;
		entries[i] = rw_list_entry(send->buffer, rw_send_size(send));
		rw_window_chain(path, &chain,
				rw_post_span(path, &message, 0, rw_send_size(send), false),
				send->mr->on_gpu);
		longest = RW_MAX(longest, rw_send_size(send));
		last = send;
		send = send->batch_next = next_in_backlog(send);
	}
	last->batch_next = NULL;
	first->extra_chunks = 1;
	sender->backlog = send;
	rw_window_post_listed(path, &chain, (struct rw_chunk){ first, longest, batch.length },
			      entries, batch.count,
			      rw_imm_whole(first->seq, first->turn, batch.count));
}

/* These return false if it must wait. */

static RW_NOINLINE RW_POOL_LOCKED bool post_alone(struct rw_send_comm *sender)
{
	struct rw_send *send = sender->backlog;
	struct rw_outgoing message = message_of(send);

	if (!rw_post_message(&sender->comm, &message, send->cut_bytes, false))
		return false;
	sender->backlog = next_in_backlog(send);
	return true;
}

/* A batch is scheduled as one message. If that is cut, the members that fit the cut best go. */
static RW_POOL_LOCKED bool post_oldest(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;
	struct rw_send *send = sender->backlog;
	struct batch batch = gather(send, conn->schedule.longest_chunk, NULL);
	struct rw_path *storage[RW_MAX_PATHS], *path;
	uint32_t length = batch.length;
	struct rw_choices choices;

	if (batch.count < 2 || send->cut_bytes)
		return post_alone(sender);
	choices = rw_post_choices(conn, send, storage);
	path = rw_post_choose(&sender->comm, &choices, &length, true);
	if (!path)
		return false;
	if (length < batch.length || path->spec.borrows)
		batch = gather(send, RW_MIN(length + batch.length / batch.count / 2, batch.length),
			       path);
	if (batch.count < 2)
		return post_alone(sender);
	if (!rw_window_has_room_to_list(path, batch.count))
		return false;
	post_batch(sender, path, batch);
	rw_schedule_posting(conn, path, batch.length, &(uint64_t){ 0 });
	return true;
}

/* It keeps its length, so that its arrival shows the loss to be over, unless it is long. */
static RW_COLD RW_POOL_LOCKED bool post_again(struct rw_comm *comm, struct rw_chunk chunk)
{
	struct rw_send *send = chunk.owner;
	struct rw_outgoing message = message_of(send);
	uint32_t length = rw_schedule_cut(chunk.length, RW_CHUNK_BYTES);
	struct rw_path *storage[RW_MAX_PATHS];
	struct rw_choices choices = rw_post_choices(&comm->conn, send, storage);
	struct rw_path *path = rw_post_choose(comm, &choices, &length, false);

	if (!path)
		return false;
	send->extra_chunks += length < chunk.length;
	rw_resend_advance(&comm->conn, length);
	rw_post_chunk(path, &message, rw_chunk_offset(chunk), length, false);
	rw_schedule_posting(&comm->conn, path, length, &(uint64_t){ 0 });
	return true;
}

unsigned rw_post_unbatch(struct rw_chunk batch, struct rw_chunk *chunks)
{
	unsigned count = 0;

	for (struct rw_send *send = batch.owner, *next; send; send = next) {
		next = send->batch_next;
		send->batch_next = NULL;
		send->extra_chunks = 0;
		send->cut_chunks = rw_chunk_weight(rw_send_size(send)) - 1;
		chunks[count++] = (struct rw_chunk){ send, 0, rw_send_size(send) };
	}
	return count;
}

void rw_post_choose_single(struct rw_conn *conn)
{
	struct rw_send_comm *sender = rw_sender_of(conn);
	bool waits = rw_sender_is_behind(sender) || rw_sender_group_size(sender);
	struct rw_path *path = waits || conn->error ? NULL : rw_schedule_single(conn);

	sender->comm.single = path;
	if (path)
		sender->comm.usual_head = rw_head(0, 1, 1, 0, path->id);
}

void rw_post_backlog(struct rw_send_comm *sender)
{
	struct rw_conn *conn = &sender->comm.conn;

	rw_post_release(sender);
	while (rw_sender_is_behind(sender) && !conn->error) {
		const struct rw_chunk *again = rw_resend_peek(conn);

		if (again ? !post_again(&sender->comm, *again) : !post_oldest(sender))
			break;
	}
	rw_post_choose_single(conn);
	if (rw_sender_is_behind(sender))
		rw_conn_set_slow_path(conn, true); /* NCCL may spin on isend alone */
}
