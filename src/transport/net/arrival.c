/* With `single` true, only the completions of one path, on a home port, are taken inline. */
#include "transport/net/arrival.h"

#include "transport/net/deliver.h"
#include "transport/net/staging.h"
#include "transport/path/window.h"

/*
 * Returns whether the buffer is now complete. The length of a chunk in two WRs is not known
 * exactly, so the path that ends a message is credited with the rest.
 */
static RW_INLINE RW_POOL_LOCKED bool add_piece(struct rw_recv *recv, struct rw_path *path,
					       struct rw_piece piece, uint32_t length)
{
	struct rw_recv_buffer *buffer = &recv->buffers[piece.buffer];

	buffer->size |= piece.size;
	buffer->balance += piece.balance;
	buffer->last_seen |= piece.last;
	if (!buffer->last_seen || buffer->balance & RW_IMM_COUNT_MASK) {
		rw_window_count_bytes(path, length);
		buffer->counted += length;
		return false;
	}
	rw_window_count_bytes(path, buffer->size - buffer->counted);
	recv->request.sizes[piece.buffer] = (int)buffer->size;
	*buffer = (struct rw_recv_buffer){ .mr = buffer->mr };
	return true;
}

static RW_COLD RW_NOINLINE RW_POOL_LOCKED void stray_chunk(struct rw_conn *conn, uint32_t imm)
{
	rw_conn_violated(conn, RW_CAUSE(STRAY_CHUNK),
			 "a chunk (immediate %#x) arrived for no open receive. " RW_REPORT_BUG,
			 imm);
}

static RW_INLINE bool awaits(const struct rw_recv *recv, unsigned buffer)
{
	return buffer < recv->request.count && !(recv->arrived >> buffer & 1);
}

static RW_INLINE RW_POOL_LOCKED void note_port(struct rw_recv_comm *receiver, struct rw_recv *recv,
					       const struct rw_path *path, unsigned slot,
					       bool has_data)
{
	if (has_data) {
		rw_deliver_note_port(receiver, recv, path);
		if (rw_unlikely(path->keys.local >= receiver->comm.conn.members || recv->in_doubt))
			rw_deliver_note_unusual(recv, slot, path);
	} else if (rw_unlikely(recv->in_doubt)) {
		recv->to_flush |= path->keys.local_bit;
	}
}

/* Those buffers, a bit for each, are complete. */
static RW_INLINE RW_POOL_LOCKED void complete(struct rw_recv_comm *receiver, struct rw_recv *recv,
					      unsigned slot, unsigned buffers)
{
	if (rw_unlikely(recv->request.count > 1)) {
		recv->arrived |= (uint8_t)buffers;
		if (recv->arrived != (1U << recv->request.count) - 1)
			return;
		recv->arrived = 0;
	}
	recv->intricate = recv->in_doubt = false;
	receiver->open[slot] = NULL;
	rw_deliver(recv, slot);
}

static RW_INLINE RW_POOL_LOCKED bool take_piece(struct rw_recv_comm *receiver, struct rw_recv *recv,
						struct rw_path *path, unsigned slot,
						struct rw_piece piece, uint32_t length)
{
	if (rw_unlikely(!awaits(recv, piece.buffer)))
		return false;
	note_port(receiver, recv, path, slot, piece.size || piece.balance);
	if (add_piece(recv, path, piece, length))
		complete(receiver, recv, slot, 1U << piece.buffer);
	return true;
}

static RW_INLINE RW_POOL_LOCKED bool take_whole_messages(struct rw_recv_comm *receiver,
							 struct rw_recv *recv, struct rw_path *path,
							 uint32_t imm)
{
	unsigned slot = rw_imm_slot(imm), first = rw_imm_buffer(imm);
	unsigned end = first + rw_imm_amount(imm);
	const uint32_t *entries = rw_ring_list(&receiver->comm.conn.ring, slot);
	uint32_t buffers = 0, bytes = 0;

	if (rw_unlikely(end > RW_MAX_RECVS))
		return false;
	for (unsigned i = first; i < end; i++) {
		struct rw_piece piece = rw_listed_piece(0, entries[i]);

		buffers |= 1U << piece.buffer;
		bytes += piece.size;
		recv->request.sizes[piece.buffer] = (int)piece.size;
	}
	if (rw_unlikely(buffers >> recv->request.count || buffers & recv->arrived))
		return false;
	note_port(receiver, recv, path, slot, bytes);
	rw_window_count_bytes(path, bytes);
	complete(receiver, recv, slot, buffers);
	return true;
}

/* Unless it is the last, it is as long as the chunks that it counts as. */
static RW_NOINLINE RW_POOL_LOCKED bool take_long_piece(struct rw_recv_comm *receiver,
						       struct rw_recv *recv, struct rw_path *path,
						       uint32_t imm)
{
	unsigned slot = rw_imm_slot(imm);
	struct rw_piece piece = rw_listed_piece(
		imm, rw_ring_list(&receiver->comm.conn.ring, slot)[rw_imm_buffer(imm)]);
	uint32_t weight = (0U - piece.balance) & RW_IMM_COUNT_MASK;

	return take_piece(receiver, recv, path, slot, piece,
			  piece.last ? rw_imm_amount(imm) * RW_IMM_LENGTH_UNIT
				     : weight * RW_CHUNK_BYTES);
}

void rw_arrival_take_chunk(struct rw_path *path, uint32_t imm, uint32_t length)
{
	struct rw_recv_comm *receiver = rw_receiver_of(path->conn);
	unsigned slot = rw_imm_slot(imm);
	struct rw_recv *recv = receiver->open[slot];
	bool awaited;

	if (rw_unlikely(!recv))
		awaited = false;
	else if (rw_imm_kind(imm) != RW_CHUNK_LISTED)
		awaited = take_piece(receiver, recv, path, slot, rw_imm_piece(imm), length);
	else if (!(imm & RW_IMM_LONG_PIECE))
		awaited = take_whole_messages(receiver, recv, path, imm);
	else
		awaited = take_long_piece(receiver, recv, path, imm);
	if (rw_unlikely(!awaited))
		stray_chunk(path->conn, imm);
}

/* The next offer gives the credit, whichever path it takes. That saves a write of its own. */
static RW_NOINLINE RW_POOL_LOCKED void replenish(struct rw_recv_comm *receiver,
						 struct rw_path *path)
{
	rw_window_replenish(path);
	if (path != receiver->offer_path && rw_window_owes_credit(path)) {
		receiver->uncredited |= 1U << path->slot;
		receiver->plain_path = NULL;
	}
}

static RW_INLINE RW_POOL_LOCKED void take_arrival(struct rw_recv_comm *receiver,
						  struct rw_path *path,
						  const struct rw_completion *completion,
						  bool single)
{
	uint32_t imm = rw_completion_imm(completion), size = imm & RW_IMM_VALUE_MASK;
	unsigned slot = rw_imm_slot(imm);
	struct rw_recv *recv = receiver->open[slot];
	bool plain = recv && !recv->intricate &&
		     (single || path->keys.local < receiver->comm.conn.members);

	if (rw_likely(plain && !(imm & RW_IMM_PIECE_MASK))) {
		recv->request.sizes[0] = (int)size;
		rw_window_count_bytes(path, size);
		receiver->open[slot] = NULL;
		if (size)
			rw_deliver_note_port(receiver, recv, path);
		rw_request_set(&recv->request, RW_REQUEST_DONE);
	} else if (!single && plain && !rw_imm_buffer(imm) && rw_imm_kind(imm) != RW_CHUNK_LISTED) {
		rw_deliver_note_port(receiver, recv, path);
		if (add_piece(recv, path, rw_imm_piece(imm), rw_completion_length(completion))) {
			receiver->open[slot] = NULL;
			rw_deliver(recv, slot);
		}
	} else {
		rw_arrival_take_chunk(path, imm, rw_completion_length(completion));
	}
	if (rw_unlikely(rw_window_count_arrival(path)))
		replenish(receiver, path);
}

/* Takes the connection's own chunks, until a completion is anything else. Returns how many are
 * left. */
static RW_INLINE RW_POOL_LOCKED int take_own(struct rw_recv_comm *receiver, struct rw_path *path,
					     const struct rw_completion **next, int count,
					     bool single)
{
	for (; count > 0; ++*next, count--) {
		if (!single)
			path = rw_window_usual_path(&receiver->comm.conn, *next, RW_WR_RECV);
		if (rw_unlikely(single ? !rw_window_is_usual(path, *next) : !path))
			break;
		take_arrival(receiver, path, *next, single);
	}
	return count;
}

static RW_INLINE RW_POOL_LOCKED void poll_cq(struct rw_recv_comm *receiver, struct rw_cq *cq,
					     struct rw_path *path, bool single)
{
	struct rw_completion batch[RW_POLL_BATCH];
	const struct rw_completion *next = batch;
	int count = rw_cq_next_completions(cq, batch);

	count = take_own(receiver, path, &next, count, single);
	if (rw_unlikely(count))
		rw_cq_dispatch(receiver->comm.conn.pool, cq, next, count);
}

static RW_INLINE RW_POOL_LOCKED void poll_cqs(struct rw_recv_comm *receiver)
{
	rw_for_each_cq(cq, &receiver->comm.conn)
		poll_cq(receiver, *cq, NULL, false);
}

void rw_arrival_poll(struct rw_recv_comm *receiver)
{
	poll_cqs(receiver);
}

nccl_result_t rw_arrival_test_single(struct rw_request *request, int *done, int *sizes)
{
	struct rw_comm *comm = request->comm;

	poll_cq(rw_receiver_of(&comm->conn), comm->single->queue.cq, comm->single, true);
	rw_pool_unlock(comm->conn.pool);
	return rw_request_test(request, done, sizes);
}

nccl_result_t rw_arrival_test_any(struct rw_request *request, int *done, int *sizes)
{
	struct rw_recv_comm *receiver = rw_receiver_of(&request->comm->conn);

	if (rw_unlikely(rw_staging_has_chunks(receiver))) {
		rw_pool_unlock(receiver->comm.conn.pool);
		rw_staging_advance(receiver);
	} else {
		poll_cqs(receiver);
		rw_pool_unlock(receiver->comm.conn.pool);
	}
	return rw_request_test(request, done, sizes);
}

void rw_arrival_take(struct rw_path *path, const struct rw_completion *completion)
{
	take_arrival(rw_receiver_of(path->conn), path, completion, false);
}
