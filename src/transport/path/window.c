#include "transport/path/window.h"

#include <errno.h>
#include <string.h>

/* Writes into the ring are signalled only to free the send queue. It keeps a place for a credit
 * and one for a probe. */
#define MAX_WRITES_QUEUED (RW_SEND_DEPTH - 2)
#define WRITES_PER_SIGNAL 48

#define REFILL_BATCH 16

/* With this little credit left at a refill, the sender is told without waiting for an offer. */
#define LOW_CREDIT 32

_Static_assert(RW_RECV_DEPTH <= RW_MAX_RECV_CHAIN, "one call fills a receive queue");

static RW_POOL_LOCKED void fault_happened(struct rw_path *path)
{
	path->window.fault.happened = true;
	rw_schedule_refresh(path->conn);
	rw_conn_wake(path->conn);
}

void rw_window_refused(struct rw_path *path, int err)
{
	if (path->window.fault.happened)
		return;
	path->window.fault.err = abs(err);
	fault_happened(path);
}

/* The sender's. */

void rw_window_read_credit(struct rw_path *path)
{
	const struct rw_ring *ring = &path->conn->ring;
	uint64_t word = rw_word_read(rw_ring_credit(ring, path->slot));

	if (word == rw_credit_word(ring->seed, path->id, (uint32_t)word))
		rw_window_take_credit(path, (uint32_t)word);
}

/* The receiver has taken the last chunk that had this entry, or it would have given no credit. */
static RW_POOL_LOCKED struct rw_span note_extent(const struct rw_path *path)
{
	uint32_t position = path->window.posted - 1;
	const struct rw_chunk *chunk = &path->chunks[position % RW_SEND_DEPTH];
	const struct rw_path_ends *ends = &path->ends;
	struct rw_extent *entry = (struct rw_extent *)ends->extents.data + position % RW_RECV_DEPTH;

	*entry = (struct rw_extent){ rw_chunk_offset(*chunk), chunk->length };
	return (struct rw_span){ (uintptr_t)entry,
				 ends->remote_extents + position % RW_RECV_DEPTH * sizeof(*entry),
				 ends->extent_keys.local, ends->remote_extents_key,
				 sizeof(*entry) };
}

/* Adaptive routing may place a plain write out of order. The second signals it, and may be empty.
 */
int rw_window_post_in_two(struct rw_path *path, const struct rw_span *span, uint32_t imm,
			  bool on_gpu)
{
	struct rw_queue *queue = &path->queue;
	struct rw_span second = *span;
	struct rw_chain chain;

	second.length = 0;
	if (rw_unlikely(path->ends.extents.data))
		second = note_extent(path);
	rw_chain_begin(&chain, queue);
	rw_window_chain(path, &chain, *span, on_gpu);
	rw_chain_write_imm(&chain, path->window.usual_wr_id, second,
			   RW_SIGNALLED | rw_inline_flag(queue, second.length, false), imm);
	return rw_chain_commit(&chain);
}

static RW_POOL_LOCKED void deliver_oldest(struct rw_path *path, uint64_t *now)
{
	struct rw_chunk chunk = rw_window_take_chunk(path);

	path->conn->ops->delivered(chunk);
	rw_schedule_delivered(path->conn, path, chunk.length, now);
}

uint32_t rw_window_oldest_length(const struct rw_path *path)
{
	const struct rw_chunk *chunk = rw_window_oldest(path);

	if (!chunk)
		return 0;
	return rw_chunk_listed_writes(*chunk) ? RW_MIN(rw_chunk_longest(*chunk), RW_CHUNK_BYTES)
					      : chunk->length;
}

/* The receiver posts a receive for each chunk that it takes, so its credit counts them. */
void rw_window_confirm(struct rw_path *path)
{
	struct rw_window *window = &path->window;
	uint64_t now = 0;

	if (window->proof != RW_PROOF_CREDIT || window->completed == window->acknowledged)
		return;
	rw_window_read_credit(path);
	while (window->completed != window->acknowledged &&
	       rw_before(window->completed, window->credit - RW_RECV_DEPTH))
		deliver_oldest(path, &now);
}

void rw_window_settle(struct rw_path *path, uint32_t arrived)
{
	while (rw_before(path->window.completed, arrived) && !rw_window_is_empty(path))
		path->conn->ops->delivered(rw_window_take_chunk(path));
	/* Their WRs still fill the send queue, so it takes no more. */
	path->window.proof = RW_PROOF_COUNT;
	rw_schedule_refresh(path->conn);
}

int rw_window_take_back(struct rw_path *path)
{
	struct rw_resend_queue *queue = &path->conn->resend;
	struct rw_window *window = &path->window;
	unsigned count = queue->end - queue->first;
	struct rw_chunk *chunks;

	rw_assert(window->proof == RW_PROOF_COUNT && rw_path_in(path, RW_PATH_RESENDING));
	if (rw_window_is_empty(path))
		return 0;
	chunks = malloc((count + window->posted - window->completed + window->extra_writes) *
			sizeof(*chunks));
	if (!chunks)
		return -ENOMEM;

	if (count)
		memcpy(chunks, queue->chunks + queue->first, count * sizeof(*chunks));
	for (uint32_t at = window->completed; at != window->posted; at++) {
		struct rw_chunk chunk = path->chunks[at % RW_SEND_DEPTH];

		if (rw_chunk_listed_writes(chunk) > 1)
			count += path->conn->ops->unbatch(chunk, chunks + count);
		else
			chunks[count++] = chunk;
	}
	window->posted = window->completed;

	free(queue->chunks);
	*queue = (struct rw_resend_queue){ chunks, 0, count };
	return 0;
}

/* The receiver's. */

static RW_POOL_LOCKED void plan_next_signal(struct rw_window *window)
{
	uint32_t signal_at = window->signalled + WRITES_PER_SIGNAL - 1;
	uint32_t full_at = window->completed + MAX_WRITES_QUEUED;

	window->unsignalled_until = rw_before(signal_at, full_at) ? signal_at : full_at;
}

bool rw_window_has_room_to_write(const struct rw_path *path)
{
	return path->window.posted - path->window.completed < MAX_WRITES_QUEUED;
}

void rw_window_write_signalled(struct rw_path *path, const void *source, uint32_t bytes,
			       enum rw_wr_kind kind)
{
	struct rw_window *window = &path->window;
	struct rw_span span = { (uintptr_t)source, (uintptr_t)source + window->ring_distance,
				path->ends.ring_keys.local, path->ends.probe.rkey, bytes };
	struct rw_chain chain;

	window->signalled = ++window->posted;
	plan_next_signal(window);
	rw_assert(window->posted - window->completed <= RW_SEND_DEPTH);
	rw_chain_begin(&chain, &path->queue);
	rw_chain_write(&chain, rw_wr_id(&path->queue, window->posted, kind), span,
		       RW_SIGNALLED | rw_inline_flag(&path->queue, bytes, false));
	rw_window_commit(path, &chain);
}

/*
 * One credit at a time, so that an older one cannot land on a newer. On a borrowed port the sender
 * waits for each, and NCCL may not poll again soon, so there they overlap and the last is repeated.
 */
static RW_POOL_LOCKED bool credit_is_due(const struct rw_path *path)
{
	const struct rw_window *window = &path->window;

	if (!rw_path_borrows(path))
		return !window->crediting && window->credit - window->arrived <= LOW_CREDIT;
	if (window->crediting)
		return window->confirmed != window->recvs_posted &&
		       window->posted - window->completed < MAX_WRITES_QUEUED / 2;
	return window->confirmed != window->recvs_posted || window->credits_crossed;
}

void rw_window_replenish(struct rw_path *path)
{
	struct rw_window *window = &path->window;
	const struct rw_ring *ring = &path->conn->ring;
	unsigned missing = RW_RECV_DEPTH - (window->recvs_posted - window->arrived);
	unsigned batch = rw_path_borrows(path) ? 1 : REFILL_BATCH;

	if (missing >= batch && rw_window_may_post(path)) {
		int err = rw_queue_post_recvs(&path->queue, &missing);

		window->recvs_posted += missing;
		if (err)
			rw_window_refused(path, err);
	}
	window->replenish_at = window->recvs_posted - (RW_RECV_DEPTH - batch);

	if (credit_is_due(path) && rw_window_may_post(path)) {
		rw_word *word = rw_ring_credit(ring, path->slot);

		window->credits_crossed = window->crediting++;
		window->confirmed = rw_window_give_credit(path);
		*word = rw_credit_word(ring->seed, path->id, window->confirmed);
		rw_window_write_signalled(path, word, sizeof(*word), RW_WR_CREDIT);
	}
}

void rw_window_repeat_credit(struct rw_path *path)
{
	path->window.credits_crossed = true;
	rw_window_replenish(path);
}

static RW_POOL_LOCKED void acknowledged(struct rw_path *path, enum rw_wr_kind kind,
					uint8_t position)
{
	path->window.completed += (uint8_t)(position - path->window.completed);
	plan_next_signal(&path->window);
	path->conn->ops->acknowledged(path, kind);
	if (kind == RW_WR_CREDIT) {
		path->window.crediting--;
		rw_window_replenish(path);
	}
}

/* Both ends'. */

void rw_window_open(struct rw_path *path)
{
	struct rw_window *window = &path->window;
	struct rw_queue *queue = &path->queue;

	window->credit = RW_RECV_DEPTH;
	if (rw_conn_sends(path->conn)) {
		window->usual_wr_id = rw_wr_id(queue, 0, RW_WR_CHUNK);
		window->proof = rw_path_peer_borrows(path) ? RW_PROOF_CREDIT : RW_PROOF_COMPLETION;
		window->split_above = path->spec.port->adaptive_routing
					      ? (uint32_t)rw_settings.ar_threshold
					      : UINT32_MAX;
		if (rw_window_has_extents(path))
			window->split_above = 0;
		window->splits = window->split_above != UINT32_MAX;
		rw_window_set_extra_writes(path, 0);
		rw_queue_prepare_write_imm(queue, RW_WR_CHUNK);
		return;
	}
	window->usual_wr_id = rw_wr_id(queue, 0, RW_WR_RECV);
	window->ring_distance = path->ends.probe.remote - (uintptr_t)path->conn->ring.block.data;
	window->confirmed = RW_RECV_DEPTH;
	plan_next_signal(window);
	rw_queue_prepare_write(queue, RW_WR_OFFER, path->ends.ring_keys.local,
			       path->ends.probe.rkey);
	rw_window_replenish(path);
}

/*
 * The read's response tests the way back, at the length of the longest offer and no more. The write
 * comes last, so that it needs an ACK of its own: a read's response acknowledges what went before.
 */
void rw_window_probe(struct rw_path *path, uint32_t bytes)
{
	struct rw_queue *queue = &path->queue;
	struct rw_span span = path->ends.probe;
	struct rw_chain chain;

	if (path->window.probing || !rw_window_may_post(path))
		return;
	path->window.probing = true;
	if (!rw_conn_sends(path->conn)) {
		rw_window_write_signalled(path, path->conn->ring.block.data, 0, RW_WR_PROBE);
		return;
	}

	rw_assert(bytes <= span.length && path->conn->ring.stride <= span.length);
	rw_chain_begin(&chain, queue);
	span.length = path->conn->ring.stride;
	rw_chain_read(&chain, rw_wr_id(queue, 0, RW_WR_BODY), span, 0);
	span.length = bytes;
	rw_chain_write(&chain, rw_wr_id(queue, 0, RW_WR_PROBE), span, RW_SIGNALLED);
	rw_window_commit(path, &chain);
}

static RW_POOL_LOCKED bool involves_gpu(const struct rw_path *path, enum rw_wr_kind kind)
{
	if (rw_path_in(path, RW_PATH_CLOSED) || rw_conn_in(path->conn, RW_CONNS_ABANDONED))
		return false;
	return (kind == RW_WR_RECV || kind == RW_WR_CHUNK || kind == RW_WR_BODY) &&
	       path->conn->ops->on_gpu(path);
}

/* A WR_FLUSH_ERR may be polled before the error that caused it. */
static RW_COLD RW_POOL_LOCKED void failed(struct rw_path *path,
					  const struct rw_completion *completion)
{
	enum rw_wr_kind kind = rw_completion_kind(completion);
	struct rw_fault *fault = &path->window.fault;
	bool flushed = rw_completion_status(completion) == IBV_WC_WR_FLUSH_ERR;

	path->window.recvs_failed += kind == RW_WR_RECV;
	fault->flushes += flushed;
	if (fault->happened && (flushed || fault->status != IBV_WC_WR_FLUSH_ERR))
		return;

	fault->status = rw_completion_status(completion);
	fault->vendor_error = rw_completion_vendor_error(completion);
	fault->on_gpu = involves_gpu(path, kind);
	fault_happened(path);
}

static RW_POOL_LOCKED void chunk_completed(struct rw_path *path)
{
	uint64_t now = 0;

	path->window.acknowledged++;
	if (path->window.proof == RW_PROOF_COMPLETION)
		deliver_oldest(path, &now);
	else
		rw_window_confirm(path);
}

void rw_window_completed(struct rw_queue *queue, const struct rw_completion *completion)
{
	struct rw_path *path = rw_container_of(queue, struct rw_path, queue);
	enum rw_wr_kind kind = rw_completion_kind(completion);

	if (rw_completion_status(completion) != IBV_WC_SUCCESS) {
		failed(path, completion);
	} else if (kind == RW_WR_CHUNK) {
		chunk_completed(path);
	} else if (kind == RW_WR_RECV) {
		path->conn->ops->arrived(path, completion);
	} else {
		if (kind == RW_WR_PROBE) {
			path->window.probing = false;
			path->window.probes_answered++;
		}
		if (!rw_conn_sends(path->conn))
			acknowledged(path, kind, rw_completion_position(completion));
	}
}
