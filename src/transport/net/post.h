/*
 * Cuts a matched send into chunks, gives each a path, and posts it. What cannot go at once waits in
 * the backlog.
 *
 * With `single` true the connection has one path, one key and one CQ, nothing waits, and the
 * message is one chunk.
 */
#ifndef RW_TRANSPORT_NET_POST_H
#define RW_TRANSPORT_NET_POST_H

#include "transport/net/send.h"

/* Credit comes in a word of its own, or in offers, which may be ahead of the sends. */
RW_POOL_LOCKED bool rw_post_look_for_credit(struct rw_comm *comm, struct rw_path *path);

/* Returns how many of the usable paths it put in allowed. */
RW_POOL_LOCKED unsigned rw_post_find_allowed(struct rw_conn *conn, const struct rw_send *send,
					     struct rw_path **allowed);

/* After a change to the paths, or to what waits. */
RW_POOL_LOCKED void rw_post_choose_single(struct rw_conn *conn);

/* Posts as much as it can of what waits or is held. */
RW_POOL_LOCKED void rw_post_backlog(struct rw_send_comm *sender);

static RW_INLINE RW_POOL_LOCKED void rw_post_enqueue(struct rw_send_comm *sender,
						     struct rw_send *send)
{
	send->request.next = NULL;
	if (sender->backlog)
		sender->backlog_tail->request.next = &send->request;
	else
		sender->backlog = send;
	sender->backlog_tail = send;
}

/* Puts the members that are held into the backlog. */
static RW_INLINE RW_POOL_LOCKED void rw_post_release(struct rw_send_comm *sender)
{
	unsigned count = rw_sender_group_size(sender);

	for (unsigned i = sender->group.released; i < count; i++)
		rw_post_enqueue(sender, sender->group.sends[i]);
	sender->group.released = (uint8_t)count;
}

/* For the connection. */
RW_POOL_LOCKED unsigned rw_post_unbatch(struct rw_chunk batch, struct rw_chunk *chunks);

/* A send and its offer, as they are needed to post a chunk. */
struct rw_outgoing {
	struct rw_send *send;
	const struct rw_mr *mr;
	char *data;
	uint32_t size;
	uint32_t seq;
	unsigned buffer;
	unsigned turn;
	struct rw_offer *offer;
	struct rw_shape shape;
};

static RW_INLINE RW_POOL_LOCKED bool rw_post_uses_early_keys(const struct rw_path *path,
							     uint32_t seq)
{
	return rw_unlikely(path->keys.early) && rw_before(seq, path->keys.early->until);
}

static RW_INLINE RW_POOL_LOCKED struct rw_choices
rw_post_choices(struct rw_conn *conn, const struct rw_send *send, struct rw_path **storage)
{
	if (rw_unlikely(conn->schedule.borrows))
		return (struct rw_choices){ storage, rw_post_find_allowed(conn, send, storage), 0,
					    0 };
	return rw_schedule_choices(&conn->schedule);
}

/* The path for the next *length bytes, which it may shorten if asked to. NULL: wait. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *
rw_post_choose(struct rw_comm *comm, struct rw_choices *choices, uint32_t *length, bool may_cut)
{
	struct rw_path *path;

	if (rw_unlikely(!choices->count))
		return NULL;
	path = rw_schedule(&comm->conn.schedule, choices, length, may_cut);
	if (rw_unlikely(!path || !rw_window_has_room(path)))
		return NULL;
	return rw_likely(rw_window_has_credit(path)) || rw_post_look_for_credit(comm, path) ? path
											    : NULL;
}

static RW_INLINE RW_POOL_LOCKED struct rw_span rw_post_span(const struct rw_path *path,
							    const struct rw_outgoing *message,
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

	if (!single && rw_post_uses_early_keys(path, message->seq))
		span.rkey = path->keys.early->keys[message->seq % RW_RING_SLOTS][message->buffer];
	else
		span.rkey = rkeys[single ? 0 : path->keys.remote];
	return span;
}

static RW_INLINE uint32_t rw_post_imm(const struct rw_outgoing *message, uint32_t offset,
				      uint32_t length)
{
	uint32_t seq = message->seq, size = message->size;

	if (length == size)
		return rw_imm(seq, message->buffer, RW_CHUNK_WHOLE, size);
	if (offset + length < size)
		return rw_imm(seq, message->buffer, RW_CHUNK_PART, size & RW_IMM_VALUE_MASK);
	return rw_imm(seq, message->buffer, RW_CHUNK_LAST,
		      rw_last_value(size, message->send->cut_chunks + 1));
}

static RW_INLINE RW_POOL_LOCKED void rw_post_chunk(struct rw_path *path,
						   const struct rw_outgoing *message,
						   uint32_t offset, uint32_t length, bool single)
{
	rw_window_post(path, (struct rw_chunk){ message->send, offset, length },
		       rw_post_span(path, message, offset, length, single),
		       rw_post_imm(message, offset, length), message->mr->on_gpu);
}

/* One of RW_LONG_CHUNK or more. */
static RW_INLINE RW_POOL_LOCKED void rw_post_long_chunk(struct rw_path *path,
							const struct rw_outgoing *message,
							uint32_t offset, uint32_t length,
							bool single)
{
	struct rw_send *send = message->send;
	uint32_t *entry = rw_ring_list(&path->conn->ring, message->seq) + message->turn;
	uint32_t weight = rw_chunk_weight(length), earlier = single ? 0 : send->cut_chunks;
	bool last = offset + length == message->size;
	struct rw_piece piece = { message->buffer, message->size,
				  (uint16_t)(last ? earlier : -weight), last };
	struct rw_chain chain;

	rw_assert(!rw_window_has_extents(path));
	send->cut_chunks = earlier + weight - 1;
	*entry = rw_list_entry(message->buffer, message->size);
	rw_chain_begin(&chain, &path->queue);
	rw_window_chain(path, &chain, rw_post_span(path, message, offset, length, single), true);
	rw_window_post_listed(
		path, &chain, (struct rw_chunk){ send, offset, length }, entry, 1,
		length == message->size
			? rw_imm_whole(message->seq, message->turn, 1)
			: rw_imm_long_piece(message->seq, message->turn, piece, length));
}

/* The same, out of line. */
RW_POOL_LOCKED void rw_post_long_piece(struct rw_path *path, struct rw_send *send, uint32_t offset,
				       uint32_t length);

/* Cuts and posts the message from that offset on. False: the rest must wait. */
static RW_INLINE RW_POOL_LOCKED bool rw_post_message(struct rw_comm *comm,
						     const struct rw_outgoing *message,
						     uint32_t offset, bool single)
{
	struct rw_path *storage[RW_MAX_PATHS], *path = comm->single;
	struct rw_send *send = message->send;
	struct rw_choices choices;
	uint64_t now = 0;

	if (single) {
		if (rw_unlikely(!rw_window_has_room(path) || !rw_window_has_credit(path)))
			return false;
		if (message->size >= RW_LONG_CHUNK)
			rw_post_long_chunk(path, message, 0, message->size, true);
		else
			rw_post_chunk(path, message, 0, message->size, true);
		return true;
	}

	choices = rw_post_choices(&comm->conn, send, storage);
	for (;;) {
		uint32_t left = message->size - offset, length = left;

		path = rw_post_choose(comm, &choices, &length, true);
		if (rw_unlikely(!path))
			return false;
		if (rw_likely(length < RW_LONG_CHUNK))
			rw_post_chunk(path, message, offset, length, false);
		else
			rw_post_long_piece(path, send, offset, length);
		rw_schedule_posting(&comm->conn, path, length, &now);
		if (length == left)
			return true;
		send->cut_bytes = offset += length;
		send->cut_chunks++;
		send->extra_chunks++;
		if (rw_unlikely(path->window.fault.happened))
			return false; /* the choices have changed */
	}
}

#endif
