#include "transport/net/sender.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

static unsigned batch_size(const struct rw_send *send)
{
	unsigned count = 1;

	while ((send = send->batch_next))
		count++;
	return count;
}

/* Under adaptive routing the queue is twice as deep, as a chunk may be two requests. */
static uint32_t max_chunks(const struct rw_path *path, uint32_t extra_writes)
{
	uint32_t taken = path->port->adaptive_routing ? RW_DIV_UP(extra_writes, 2) : extra_writes;

	return RW_MAX_CHUNKS - RW_MIN(taken, RW_MAX_CHUNKS);
}

static bool has_room(const struct rw_path *path, unsigned messages)
{
	return rw_before(path->posted, path->credit) &&
	       path->posted - path->completed < max_chunks(path, path->extra_writes + messages - 1);
}

static void set_extra_writes(struct rw_path *path, uint32_t count)
{
	path->extra_writes = count;
	path->max_chunks = max_chunks(path, count);
}

void rw_sender_more_than_one(struct rw_path *path, struct rw_send *send, uint32_t length)
{
	send->others--;
	if (!send->batch_next)
		return;

	path->bytes += (uint64_t)length * (batch_size(send) - 1);
	set_extra_writes(path, path->extra_writes - (batch_size(send) - 1));
	for (struct rw_send *next; send; send = next) {
		next = send->batch_next;
		send->batch_next = NULL;
		rw_request_set(&send->request, RW_REQUEST_DONE);
	}
}

/* Under adaptive routing, only a write without an immediate may be spread over several routes. */
int rw_sender_post_in_two(struct rw_path *path)
{
	struct ibv_send_wr body = path->wr, *bad;

	body.wr_id = rw_wr_id(path->berth.owner, 0, RW_WR_BODY);
	body.opcode = IBV_WR_RDMA_WRITE;
	body.send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
	body.next = &path->wr;
	path->wr.num_sge = 0;
	path->wr.send_flags = IBV_SEND_SIGNALED;
	return ibv_post_send(path->qp.qp, &body, &bad);
}

static RW_INLINE void take_credit(struct rw_path *path, uint32_t credit)
{
	if (rw_before(path->credit, credit))
		path->credit = credit;
}

static RW_INLINE void take_offered_credit(struct rw_path *path, struct rw_offer *offer)
{
	if (rw_likely(offer->head.path == (uint16_t)path->id))
		take_credit(path, *rw_offer_credit(offer, offer->head.count));
}

/* Credit comes in a word of its own, or in offers, which may be ahead of the sends. */
static void look_for_credit(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	uint64_t word = rw_word_read((char *)conn->ring.data + rw_credit_offset(path));

	if (word == rw_credit_word(conn->seed, path->id, (uint32_t)word))
		take_credit(path, (uint32_t)word);

	for (uint32_t seq = conn->seq; !rw_before(path->posted, path->credit); seq++) {
		struct rw_offer *offer = rw_conn_offer(conn, seq);

		if (!rw_offer_valid(offer, seq, conn->seed, conn->stride))
			break;
		take_offered_credit(path, offer);
	}
}

static bool uses_early_keys(const struct rw_path *path, const struct rw_send *send)
{
	return path->early_keys && rw_before(send->seq, path->early_keys->until);
}

static bool denied_here(const struct rw_send *send, unsigned spare)
{
	return send->mr->denied[spare] ||
	       (send->batch_next && denied_here(send->batch_next, spare));
}

/* Whether both ends let this message use the path's ports. */
static bool may_use(const struct rw_path *path, const struct rw_send *send)
{
	const struct rw_conn *conn = path->conn;
	int spare = path->remote_lane - conn->sender.remote_members;

	if (path->lane >= conn->members && denied_here(send, path->lane - conn->members))
		return false;
	if (spare < 0)
		return true;
	if (uses_early_keys(path, send))
		return path->early_keys->granted >> send->seq % RW_RING_SLOTS & 1;
	return rw_conn_offer(conn, send->seq)->head.lanes >> (RW_OFFER_GRANT_SHIFT + spare) & 1;
}

static uint32_t remote_key(const struct rw_path *path, const struct rw_send *send,
			   struct rw_offer *offer)
{
	if (uses_early_keys(path, send))
		return path->early_keys->keys[send->seq % RW_RING_SLOTS][send->buffer];
	return rw_offer_keys(offer, offer->head.count, rw_offer_lanes(offer->head),
			     send->buffer)[path->remote_lane];
}

static RW_COLD void note_unfit_paths(struct rw_conn *conn)
{
	for (unsigned i = 0; i < conn->sender.usable_count; i++) {
		if (!conn->sender.usable[i]->unfit)
			rw_conn_wake(conn);
		conn->sender.usable[i]->unfit = true;
	}
}

/* The path for the next *length bytes, which it may shorten if asked to. NULL: wait. */
static struct rw_path *choose(struct rw_conn *conn, const struct rw_send *send, uint32_t *length,
			      bool may_cut)
{
	struct rw_sender *sender = &conn->sender;
	struct rw_path *paths[RW_MAX_PATHS], *path;
	unsigned count = 0;

	for (unsigned i = 0; i < sender->usable_count; i++)
		if (may_use(sender->usable[i], send))
			paths[count++] = sender->usable[i];
	if (!count) {
		note_unfit_paths(conn);
		return NULL;
	}

	path = rw_schedule(paths, count, length, may_cut);
	if (path && !rw_before(path->posted, path->credit))
		look_for_credit(path);
	return path && has_room(path, batch_size(send)) ? path : NULL;
}

static uint32_t imm_of(struct rw_chunk chunk)
{
	const struct rw_send *send = chunk.send;
	uint32_t size = (uint32_t)send->request.sizes[0];

	if (chunk.length == size)
		return rw_imm(send->seq, send->buffer, RW_CHUNK_WHOLE, size);
	if (chunk.offset + chunk.length < size)
		return rw_imm(send->seq, send->buffer, RW_CHUNK_PART, size & RW_IMM_VALUE_MASK);
	return rw_imm(send->seq, send->buffer, RW_CHUNK_LAST,
		      rw_last_value(size, send->cut_chunks));
}

static void address(const struct rw_path *path, const struct rw_send *send, uint32_t offset,
		    struct ibv_send_wr *wr)
{
	struct rw_offer *offer = rw_conn_offer(path->conn, send->seq);

	wr->sg_list->addr = (uintptr_t)send->data + offset;
	wr->sg_list->lkey = send->mr->keys[path->lane];
	wr->wr.rdma.remote_addr = offer->buffers[send->buffer].address + offset;
	wr->wr.rdma.rkey = remote_key(path, send, offer);
}

/* One doorbell, and one completion at each end: it vouches for the writes before it. */
static void post_batch(struct rw_path *path, struct rw_chunk chunk)
{
	struct ibv_send_wr wr[RW_MAX_RECVS], *last, *bad;
	const struct rw_send *send = chunk.send;
	struct ibv_sge sge[RW_MAX_RECVS];
	unsigned count = 0, buffers = 0;
	int err;

	do {
		last = &wr[count];
		*last = (struct ibv_send_wr){
			.wr_id = rw_wr_id(path->berth.owner, 0, RW_WR_BODY),
			.next = last + 1,
			.sg_list = &sge[count],
			.num_sge = chunk.length != 0,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags =
				rw_goes_inline(path, send->mr, chunk.length) ? IBV_SEND_INLINE : 0,
		};
		sge[count++].length = chunk.length;
		address(path, send, 0, last);
		buffers |= 1U << send->buffer;
	} while ((send = send->batch_next));
	last->wr_id = path->usual_wr_id;
	last->next = NULL;
	last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	last->send_flags |= IBV_SEND_SIGNALED;
	last->imm_data = htobe32(rw_imm(chunk.send->seq, 0, RW_CHUNK_BATCH,
					buffers << RW_IMM_BATCH_BITS | chunk.length));

	path->chunks[path->posted++ % RW_SEND_DEPTH] = chunk;
	set_extra_writes(path, path->extra_writes + count - 1);
	err = ibv_post_send(path->qp.qp, wr, &bad);
	if (err)
		rw_path_refused(path, err);
}

static void post_scheduled(struct rw_path *path, struct rw_chunk chunk)
{
	rw_schedule_posting(path, chunk.length);
	if (chunk.send->batch_next) {
		post_batch(path, chunk);
		return;
	}
	address(path, chunk.send, chunk.offset, &path->wr);
	path->wr.imm_data = htobe32(imm_of(chunk));
	rw_sender_post(path, chunk, chunk.send->mr);
}

static bool post_owed(struct rw_conn *conn)
{
	struct rw_chunk chunk = conn->sender.owed[conn->sender.owed_first];
	struct rw_path *path = choose(conn, chunk.send, &chunk.length, false);

	if (!path)
		return false;
	conn->sender.owed_first++;
	post_scheduled(path, chunk);
	return true;
}

static bool post_backlog(struct rw_conn *conn)
{
	struct rw_send *send = (struct rw_send *)conn->sender.backlog;
	uint32_t left = (uint32_t)send->request.sizes[0] - send->cut_bytes, length = left;
	struct rw_path *path = choose(conn, send, &length, true);

	if (!path)
		return false;
	send->cut_chunks++;
	post_scheduled(path, (struct rw_chunk){ send, send->cut_bytes, length });
	send->cut_bytes += length;
	if (length < left)
		send->others++;
	else
		conn->sender.backlog = send->request.next;
	return true;
}

static void choose_single(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;
	struct rw_path *path = sender->usable[0];
	bool alone = sender->usable_count == 1 && conn->cq_count == 1 && !sender->measuring;

	conn->single = NULL;
	if (alone && !rw_sender_behind(sender) && !path->lane && !path->remote_lane &&
	    !path->settled)
		conn->single = path;
}

void rw_sender_pump(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;

	while (rw_sender_behind(sender) && !conn->error)
		if (!(sender->owed_first != sender->owed_end ? post_owed(conn)
							     : post_backlog(conn)))
			break;

	choose_single(conn);
	if (rw_sender_behind(sender))
		rw_conn_disturb(conn); /* NCCL may spin on isend alone */
}

static unsigned collect_usable(struct rw_conn *conn, bool suspect)
{
	unsigned count = 0;

	rw_for_each_path(path, conn)
		if (path->state == RW_PATH_LIVE && !path->fault.happened && !path->leaving &&
		    !path->settled && path->suspect == suspect)
			conn->sender.usable[count++] = path;
	return count;
}

void rw_sender_paths_changed(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;

	sender->usable_count = collect_usable(conn, false);
	if (!sender->usable_count)
		sender->usable_count = collect_usable(conn, true); /* never worse than waiting */
	rw_schedule_paths_changed(conn);
	choose_single(conn);
}

void rw_sender_settle(struct rw_path *path, uint32_t arrived)
{
	while (rw_before(path->completed, arrived) && path->completed != path->posted)
		rw_sender_chunk_done(path);
	/* Their requests still fill the send queue, so it takes no more. */
	path->settled = true;
	rw_sender_paths_changed(path->conn);
}

int rw_sender_take_back(struct rw_path *path)
{
	struct rw_sender *sender = &path->conn->sender;
	unsigned count = sender->owed_end - sender->owed_first;
	struct rw_chunk *owed;

	if (path->posted == path->completed)
		return 0;
	owed = malloc((count + path->posted - path->completed) * sizeof(*owed));
	if (!owed)
		return -ENOMEM;

	if (count)
		memcpy(owed, sender->owed + sender->owed_first, count * sizeof(*owed));
	for (uint32_t at = path->completed; at != path->posted; at++)
		owed[count++] = path->chunks[at % RW_SEND_DEPTH];
	path->posted = path->completed;

	free(sender->owed);
	sender->owed = owed;
	sender->owed_first = 0;
	sender->owed_end = count;
	return 0;
}

/* The receiver will not give this credit again, so a path that is out of use must get it too. */
void rw_sender_take_credit(struct rw_conn *conn, struct rw_offer *offer)
{
	rw_for_each_path(path, conn) {
		if (offer->head.path == (uint16_t)path->id) {
			take_offered_credit(path, offer);
			return;
		}
	}
}
