/*
 * What is in flight on a path: chunks and credits, the receiver's writes into the ring, and probes.
 * The sender never has more chunks in flight than receives are posted, so there is no RNR.
 *
 * A WR that the NIC refuses still counts as posted, and gives the path a fault.
 */
#ifndef RW_TRANSPORT_PATH_WINDOW_H
#define RW_TRANSPORT_PATH_WINDOW_H

#include "transport/path/scheduler.h"
#include "transport/queue/cq.h"

/* For its queue. */
RW_POOL_LOCKED void rw_window_completed(struct rw_queue *queue,
					const struct rw_completion *completion);

/* Once its QP is connected. The receiver posts its receives. */
RW_POOL_LOCKED void rw_window_open(struct rw_path *path);

/* Gives it a fault, unless it has one. */
RW_COLD RW_POOL_LOCKED void rw_window_refused(struct rw_path *path, int err);

static RW_INLINE RW_POOL_LOCKED void rw_window_commit(struct rw_path *path, struct rw_chain *chain)
{
	int err = rw_chain_commit(chain);

	if (rw_unlikely(err))
		rw_window_refused(path, err);
}

/* The sender makes a short read, then a write of that many bytes. The receiver only writes 0. */
RW_POOL_LOCKED void rw_window_probe(struct rw_path *path, uint32_t bytes);

static inline RW_POOL_LOCKED uint32_t rw_window_progress(const struct rw_path *path)
{
	return path->window.completed + path->window.arrived + path->window.probes_answered;
}

static inline RW_POOL_LOCKED bool rw_window_is_empty(const struct rw_path *path)
{
	return path->window.posted == path->window.completed;
}

/* At the sender. */
static inline RW_POOL_LOCKED bool rw_window_is_acknowledged(const struct rw_path *path)
{
	return path->window.proof == RW_PROOF_CREDIT
		       ? path->window.posted == path->window.acknowledged
		       : rw_window_is_empty(path);
}

/* The path of a chunk or a receive that has succeeded, if it is this connection's. Else NULL. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *
rw_window_usual_path(const struct rw_conn *conn, const struct rw_completion *completion,
		     enum rw_wr_kind kind)
{
	struct rw_queue *queue;
	struct rw_path *path;

	if (rw_unlikely(
		    !rw_pool_queue_if(conn->pool, rw_completion_wr_id(completion), kind, &queue) ||
		    rw_completion_status(completion) != IBV_WC_SUCCESS))
		return NULL;
	path = rw_container_of(queue, struct rw_path, queue);
	return rw_likely(path->conn == conn) ? path : NULL;
}

static RW_INLINE RW_POOL_LOCKED bool rw_window_is_usual(const struct rw_path *path,
							const struct rw_completion *completion)
{
	return rw_completion_wr_id(completion) == path->window.usual_wr_id &&
	       rw_completion_status(completion) == IBV_WC_SUCCESS;
}

/* At either end. */
static inline bool rw_window_has_extents(const struct rw_path *path)
{
	return rw_conn_sends(path->conn) ? rw_path_peer_borrows(path) : rw_path_borrows(path);
}

/* The sender's. */

static RW_INLINE RW_POOL_LOCKED void rw_window_take_credit(struct rw_path *path, uint32_t credit)
{
	if (rw_likely(!rw_before(credit, path->window.credit)))
		path->window.credit = credit;
}

/* From the path's own word in the ring. */
RW_POOL_LOCKED void rw_window_read_credit(struct rw_path *path);

static RW_INLINE RW_POOL_LOCKED bool rw_window_has_credit(const struct rw_path *path)
{
	return rw_before(path->window.posted, path->window.credit);
}

static RW_INLINE RW_POOL_LOCKED bool rw_window_has_room(const struct rw_path *path)
{
	return path->window.posted - path->window.completed < path->window.max_chunks;
}

static RW_INLINE RW_POOL_LOCKED uint32_t rw_window_max_chunks(const struct rw_path *path,
							      uint32_t extra_writes)
{
	return (RW_MAX_CHUNKS - RW_MIN(extra_writes, RW_MAX_CHUNKS)) >> path->window.splits;
}

static RW_INLINE RW_POOL_LOCKED void rw_window_set_extra_writes(struct rw_path *path,
								uint32_t count)
{
	path->window.extra_writes = count;
	path->window.max_chunks = rw_window_max_chunks(path, count);
}

static RW_INLINE RW_POOL_LOCKED bool rw_window_has_room_to_list(const struct rw_path *path,
								unsigned writes)
{
	return path->window.posted - path->window.completed <
	       rw_window_max_chunks(path, path->window.extra_writes + writes);
}

RW_POOL_LOCKED int rw_window_post_in_two(struct rw_path *path, const struct rw_span *span,
					 uint32_t imm, bool on_gpu);

static RW_INLINE RW_POOL_LOCKED void rw_window_post(struct rw_path *path, struct rw_chunk chunk,
						    struct rw_span span, uint32_t imm, bool on_gpu)
{
	int err;

	path->chunks[path->window.posted++ % RW_SEND_DEPTH] = chunk;
	if (span.length > path->window.split_above) {
		struct rw_span copy = span; /* keeps the other branch in registers */

		err = rw_window_post_in_two(path, &copy, imm, on_gpu);
	} else {
		err = rw_queue_write_imm(&path->queue, span, imm, on_gpu);
	}
	if (rw_unlikely(err))
		rw_window_refused(path, err);
}

/* A write that the chain's last one signals. A listed chunk is some of these, and then its list. */
static RW_INLINE RW_POOL_LOCKED void rw_window_chain(struct rw_path *path, struct rw_chain *chain,
						     struct rw_span span, bool on_gpu)
{
	rw_chain_write(chain, rw_wr_id(&path->queue, 0, RW_WR_BODY), span,
		       rw_inline_flag(&path->queue, span.length, on_gpu));
}

/* The entries are in our ring, and go to the same place in the receiver's. */
static RW_INLINE RW_POOL_LOCKED void
rw_window_post_listed(struct rw_path *path, struct rw_chain *chain, struct rw_chunk chunk,
		      const uint32_t *entries, unsigned count, uint32_t imm)
{
	uint64_t offset = (uintptr_t)entries - (uintptr_t)path->conn->ring.lists;
	struct rw_span list = { (uintptr_t)entries, path->ends.remote_lists + offset,
				path->ends.ring_keys.local, path->ends.remote_lists_key,
				count * (uint32_t)sizeof(*entries) };

	rw_chain_write_imm(chain, path->window.usual_wr_id, list,
			   RW_SIGNALLED | rw_inline_flag(&path->queue, list.length, false), imm);
	chunk.place = rw_chunk_offset(chunk) | count;
	path->chunks[path->window.posted++ % RW_SEND_DEPTH] = chunk;
	rw_window_set_extra_writes(path, path->window.extra_writes + count);
	rw_window_commit(path, chain);
}

/* Takes the oldest chunk, which has arrived. */
static RW_INLINE RW_POOL_LOCKED struct rw_chunk rw_window_take_chunk(struct rw_path *path)
{
	struct rw_chunk chunk = path->chunks[path->window.completed++ % RW_SEND_DEPTH];

	path->window.bytes += chunk.length;
	if (rw_unlikely(rw_chunk_listed_writes(chunk)))
		rw_window_set_extra_writes(path, path->window.extra_writes -
							 rw_chunk_listed_writes(chunk));
	if (rw_unlikely(chunk.length > path->conn->longest_delivered))
		path->conn->longest_delivered =
			RW_MAX(path->conn->longest_delivered, rw_chunk_longest(chunk));
	return chunk;
}

static inline RW_POOL_LOCKED void rw_window_forget_longest(struct rw_conn *conn)
{
	conn->longest_delivered = 0;
}

/* NULL: none is in flight. */
static inline RW_POOL_LOCKED const struct rw_chunk *rw_window_oldest(const struct rw_path *path)
{
	return rw_window_is_empty(path) ? NULL
					: &path->chunks[path->window.completed % RW_SEND_DEPTH];
}

/* If the oldest is sent again, one of the chunks that it becomes is at least this long. */
RW_POOL_LOCKED uint32_t rw_window_oldest_length(const struct rw_path *path);

/* Where the proof is the credit: takes the chunks that it now covers. */
RW_POOL_LOCKED void rw_window_confirm(struct rw_path *path);

/* Takes the receiver's word that this many chunks arrived, in place of any more completions. */
RW_POOL_LOCKED void rw_window_settle(struct rw_path *path, uint32_t arrived);

/* Queues a fenced and settled path's other chunks to be sent again. It allocates. */
RW_POOL_LOCKED int rw_window_take_back(struct rw_path *path);

/* NULL: there is none. */
static RW_INLINE RW_POOL_LOCKED const struct rw_chunk *rw_resend_peek(const struct rw_conn *conn)
{
	return conn->resend.first == conn->resend.end ? NULL
						      : &conn->resend.chunks[conn->resend.first];
}

/* That much of the first has been sent again. */
static inline RW_POOL_LOCKED void rw_resend_advance(struct rw_conn *conn, uint32_t length)
{
	struct rw_chunk *chunk = &conn->resend.chunks[conn->resend.first];

	chunk->place += length;
	chunk->length -= length;
	conn->resend.first += !chunk->length;
}

/* The receiver's. */

/* Posts receives, and gives credit, as far as either is due. */
RW_POOL_LOCKED void rw_window_replenish(struct rw_path *path);

/* On a borrowed port. */
RW_POOL_LOCKED void rw_window_repeat_credit(struct rw_path *path);

/* Likewise: of the chunk that is being taken, unless that is empty or listed. */
static inline RW_POOL_LOCKED struct rw_extent rw_window_extent(const struct rw_path *path)
{
	return ((const struct rw_extent *)
			path->ends.extents.data)[path->window.arrived % RW_RECV_DEPTH];
}

static RW_INLINE RW_POOL_LOCKED void rw_window_count_bytes(struct rw_path *path, uint32_t bytes)
{
	path->window.bytes += bytes;
}

/* True: it is time to replenish. */
static RW_INLINE RW_POOL_LOCKED bool rw_window_count_arrival(struct rw_path *path)
{
	return ++path->window.arrived == path->window.replenish_at;
}

static inline RW_POOL_LOCKED bool rw_window_owes_credit(const struct rw_path *path)
{
	return path->window.credit != path->window.recvs_posted;
}

/* The credit, for a slot that is about to be written. */
static RW_INLINE RW_POOL_LOCKED uint32_t rw_window_give_credit(struct rw_path *path)
{
	return path->window.credit = path->window.recvs_posted;
}

static RW_INLINE RW_POOL_LOCKED bool rw_window_may_post(const struct rw_path *path)
{
	return !rw_path_in(path, RW_PATHS_FENCED | RW_PATH_CLOSED) &&
	       !path->window.fault.happened && !path->conn->error;
}

/* Whether its send queue has room for a slot. */
RW_POOL_LOCKED bool rw_window_has_room_to_write(const struct rw_path *path);

/* Whether it has room, and the next write needs no signal. */
static RW_INLINE RW_POOL_LOCKED bool rw_window_writes_unsignalled(const struct rw_path *path)
{
	return rw_before(path->window.posted, path->window.unsignalled_until);
}

/* These write part of the ring to the same place in the sender's. */

RW_POOL_LOCKED void rw_window_write_signalled(struct rw_path *path, const void *source,
					      uint32_t bytes, enum rw_wr_kind kind);

static RW_INLINE RW_POOL_LOCKED void rw_window_write(struct rw_path *path, const void *source,
						     uint32_t bytes)
{
	int err;

	path->window.posted++;
	err = rw_queue_write(&path->queue, (uintptr_t)source,
			     (uintptr_t)source + path->window.ring_distance, bytes);
	if (rw_unlikely(err))
		rw_window_refused(path, err);
}

#endif
