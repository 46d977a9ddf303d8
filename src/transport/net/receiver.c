#include "transport/net/receiver.h"

#include "base/settings.h"
#include "transport/net/context.h"
#include "transport/net/deliver.h"
#include "transport/net/progress.h"
#include "transport/queue/completion.h"

/* Offers are signalled only to free the send queue, which keeps a place for a credit and a probe.
 */
#define MAX_OFFERS_QUEUED (RW_SEND_DEPTH - 2)
#define OFFERS_PER_SIGNAL 48

#define REFILL_BATCH 16

/* With this little credit left at a refill, the sender is told without waiting for an offer. */
#define LOW_CREDIT 32

static void post_receives(struct rw_path *path, unsigned count)
{
	struct ibv_recv_wr wr[RW_RECV_DEPTH], *bad = wr;
	int err;

	for (unsigned i = 0; i < count; i++)
		wr[i] = (struct ibv_recv_wr){ .wr_id = path->usual_wr_id, .next = &wr[i + 1] };
	wr[count - 1].next = NULL;

	err = ibv_post_recv(path->qp.qp, wr, &bad);
	path->recvs_posted += err ? (uint32_t)(bad - wr) : count;
	if (err)
		rw_path_refused(path, err);
}

void rw_receiver_choose_single(struct rw_conn *conn)
{
	struct rw_receiver *receiver = &conn->receiver;
	struct rw_path *path = receiver->offer_path;
	uint32_t signal_at, full_at;

	conn->single = NULL;
	if (!path || path->fault.happened || path->lane || conn->cq_count != 1 ||
	    receiver->key_lanes != 1 || receiver->reoffering)
		return;
	signal_at = path->signalled + OFFERS_PER_SIGNAL - 1;
	full_at = path->completed + MAX_OFFERS_QUEUED;
	receiver->plain_until = rw_before(signal_at, full_at) ? signal_at : full_at;
	conn->single = path;
}

/* Writes part of the ring to the same place in the sender's. */
static void write_back(struct rw_path *path, const void *source, uint32_t bytes,
		       enum rw_wr_kind kind, bool signalled)
{
	struct ibv_sge sge = { (uintptr_t)source, bytes, path->ring_keys.local };
	struct ibv_send_wr *bad, wr = path->wr;
	int err;

	wr.wr_id = rw_wr_id(path->berth.owner, ++path->posted, kind);
	wr.sg_list = &sge;
	wr.wr.rdma.remote_addr = sge.addr + path->ring_distance;
	wr.send_flags = bytes <= path->qp.max_inline ? IBV_SEND_INLINE : 0;
	if (signalled) {
		wr.send_flags |= IBV_SEND_SIGNALED;
		path->signalled = path->posted;
		rw_receiver_choose_single(path->conn);
	}

	err = ibv_post_send(path->qp.qp, &wr, &bad);
	if (rw_unlikely(err))
		rw_path_refused(path, err);
}

static bool may_post(const struct rw_path *path)
{
	return path->state <= RW_PATH_LIVE && !path->fault.happened && !path->retired &&
	       !path->conn->error;
}

/* One credit at a time, so that an older one cannot land on a newer. */
void rw_receiver_replenish(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	unsigned missing = RW_RECV_DEPTH - (path->recvs_posted - path->arrived);

	if (missing >= REFILL_BATCH && may_post(path))
		post_receives(path, missing);
	path->replenish_at = path->recvs_posted - (RW_RECV_DEPTH - REFILL_BATCH);

	if (path->credit - path->arrived <= LOW_CREDIT && !path->crediting && may_post(path)) {
		rw_word *word = (rw_word *)((char *)conn->ring.data + rw_credit_offset(path));

		path->crediting = true;
		path->credit = path->recvs_posted;
		*word = rw_credit_word(conn->seed, path->id, path->credit);
		write_back(path, word, sizeof(*word), RW_WR_CREDIT, true);
	}
}

void rw_receiver_acknowledged(struct rw_path *path, enum rw_wr_kind kind, uint8_t position)
{
	path->completed += (uint8_t)(position - path->completed);
	if (kind == RW_WR_LAST_REOFFER && path == path->conn->receiver.offer_path)
		path->conn->receiver.reoffering = false;
	rw_receiver_choose_single(path->conn);
	if (kind == RW_WR_CREDIT) {
		path->crediting = false;
		rw_receiver_replenish(path);
	}
}

/* Returns whether the buffer is now complete. */
static bool add_piece(struct rw_recv_buffer *buffer, int *size, uint32_t imm)
{
	uint32_t value = imm & RW_IMM_VALUE_MASK;

	if (rw_imm_kind(imm) == RW_CHUNK_WHOLE) {
		*size = (int)value;
		return true;
	}

	if (!buffer->cut)
		*size = 0;
	buffer->cut = true;
	if (rw_imm_kind(imm) == RW_CHUNK_PART) {
		*size |= (int)value;
	} else {
		*size |= (int)(value >> RW_IMM_COUNT_BITS << RW_IMM_VALUE_BITS);
		buffer->balance += (uint16_t)value;
		buffer->last_seen = true;
	}
	buffer->balance--;
	return buffer->last_seen && !(buffer->balance & RW_IMM_COUNT_MASK);
}

/* NCCL decided against a flush for the home port's route, which says nothing of a borrowed one. */
static void all_arrived(struct rw_conn *conn, struct rw_recv *recv, unsigned slot)
{
	const struct rw_offer *offer = rw_conn_offer(conn, slot);
	uint16_t borrowed = (uint16_t)(recv->lanes_used >> conn->members << conn->members);

	conn->receiver.open[slot] = NULL;
	for (unsigned i = 0; borrowed && i < recv->request.count; i++) {
		if (recv->request.sizes[i] && recv->buffers[i].mr->on_gpu) {
			rw_flush_begin(recv, recv->buffers[i].mr, offer->buffers[i].address,
				       borrowed);
			return;
		}
	}
	rw_request_set(&recv->request, RW_REQUEST_DONE);
}

static void take_piece(struct rw_path *path, uint32_t imm, uint32_t byte_len)
{
	struct rw_conn *conn = path->conn;
	struct rw_recv *recv = conn->receiver.open[rw_imm_slot(imm)];
	unsigned index = rw_imm_buffer(imm);
	struct rw_recv_buffer *buffer;

	if (conn->abandoned)
		return;
	if (!recv || !(recv->waiting >> index & 1)) {
		rw_conn_violated(
			conn, "a chunk (immediate %#x) arrived for no open receive. " RW_REPORT_BUG,
			imm);
		return;
	}

	buffer = &recv->buffers[index];
	recv->request.special = true;
	if (rw_imm_kind(imm) != RW_CHUNK_WHOLE || imm & RW_IMM_VALUE_MASK) {
		recv->lanes_used |= path->lane_bit;
		rw_receiver_note_lane(conn, recv, path);
	}
	path->bytes += byte_len;
	buffer->counted += byte_len;
	if (!add_piece(buffer, &recv->request.sizes[index], imm))
		return;

	/* Under adaptive routing byte_len is 0: the path that ends a message is credited with it.
	 */
	path->bytes += (uint32_t)recv->request.sizes[index] - buffer->counted;
	*buffer = (struct rw_recv_buffer){ .mr = buffer->mr };
	recv->waiting &= (uint8_t) ~(1U << index);
	if (!recv->waiting)
		all_arrived(conn, recv, rw_imm_slot(imm));
}

void rw_receiver_chunk(struct rw_path *path, uint32_t imm, uint32_t byte_len)
{
	uint32_t size = imm & RW_MAX_BATCHED;

	if (rw_imm_kind(imm) != RW_CHUNK_BATCH) {
		take_piece(path, imm, byte_len);
		return;
	}
	for (unsigned buffer = 0; buffer < RW_MAX_RECVS; buffer++)
		if (imm >> (RW_IMM_BATCH_BITS + buffer) & 1)
			take_piece(path, rw_imm(rw_imm_slot(imm), buffer, RW_CHUNK_WHOLE, size),
				   size);
}

/* Each slot is written again byte for byte, so the sender may be reading it meanwhile. */
void rw_receiver_set_offer_path(struct rw_conn *conn, struct rw_path *path)
{
	struct rw_receiver *receiver = &conn->receiver;
	unsigned left = 0;

	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		left += receiver->open[slot] != NULL;
	receiver->offer_path = path;
	receiver->reoffering = path && left;
	rw_receiver_choose_single(conn);

	for (uint32_t seq = conn->seq; path && left && may_post(path); seq++) {
		const struct rw_offer *offer = rw_conn_offer(conn, seq);

		if (!receiver->open[seq % RW_RING_SLOTS])
			continue;
		left--;
		write_back(path, offer,
			   rw_offer_bytes(offer->head.count, rw_offer_lanes(offer->head)),
			   left ? RW_WR_OFFER : RW_WR_LAST_REOFFER, !left);
	}
}

/* Grouped receives are send/recv operations, which never use LL128. */
static bool may_be_ll128(const struct rw_recv *recv)
{
	bool hinted = rw_process.hints_protocol && rw_settings.optional_recv_completion;

	return rw_settings.ll128_possible && recv->request.count == 1 &&
	       (recv->hint == NCCL_OPTIONAL_RECV_COMPLETION || !hinted);
}

bool rw_receiver_grants(const struct rw_recv *recv, unsigned spare)
{
	for (unsigned i = 0; i < recv->request.count; i++) {
		const struct rw_mr *mr = recv->buffers[i].mr;

		if (mr->denied[spare] ||
		    (mr->far[spare] && may_be_ll128(recv) && !rw_settings.borrow_ll128))
			return false;
	}
	return true;
}

static RW_NOINLINE unsigned add_spare_keys(struct rw_conn *conn, const struct rw_recv *recv,
					   struct rw_offer *offer)
{
	unsigned count = recv->request.count, lanes = conn->receiver.key_lanes, granted = 0;

	for (unsigned spare = 0, lane = conn->members; lane < lanes; spare++, lane++) {
		if (!conn->spare[spare].offered || !rw_receiver_grants(recv, spare))
			continue;
		granted |= 1U << spare;
		for (unsigned i = 0; i < count; i++)
			rw_offer_keys(offer, count, lanes, i)[lane] =
				recv->buffers[i].mr->keys[lane];
	}
	return granted << RW_OFFER_GRANT_SHIFT;
}

/* The arguments of irecv. */
struct posting {
	void **data;
	const size_t *sizes;
	const int *tags;
	void **mhandles;
};

static void make_offer(struct rw_conn *conn, struct rw_recv *recv, unsigned count,
		       struct posting posting)
{
	unsigned members = conn->members, lanes = conn->receiver.key_lanes;
	struct rw_offer *offer = rw_conn_offer(conn, conn->seq);
	struct rw_offer_head head = { conn->seq, (uint8_t)count, (uint8_t)lanes, 0 };
	struct rw_path *path = conn->receiver.offer_path;
	unsigned bytes = rw_offer_bytes(count, lanes);
	bool posts = path && !path->fault.happened;
	uint64_t word;

	recv->request.count = (uint8_t)count;
	recv->waiting = (uint8_t)((1U << count) - 1);
	for (unsigned i = 0; i < count; i++) {
		struct rw_mr *mr = posting.mhandles[i];

		recv->buffers[i].mr = mr;
		offer->buffers[i] = (struct rw_offer_buffer){
			(uintptr_t)posting.data[i],
			(uint32_t)RW_MIN(posting.sizes[i], RW_MAX_MESSAGE), posting.tags[i]
		};
		for (unsigned lane = 0; lane < members; lane++)
			rw_offer_keys(offer, count, lanes, i)[lane] = mr->keys[lane];
	}
	if (lanes > members)
		head.lanes |= (uint8_t)add_spare_keys(conn, recv, offer);

	*rw_offer_credit(offer, count) = 0;
	if (rw_likely(posts)) {
		head.path = (uint16_t)path->id;
		path->credit = path->recvs_posted;
		*rw_offer_credit(offer, count) = path->credit;
	}
	memcpy(&word, &head, sizeof(word));
	offer->head = head;
	offer->check = rw_offer_check(offer, conn->seed, word, bytes);

	rw_request_set(&recv->request, RW_REQUEST_RECEIVING);
	conn->receiver.open[conn->seq++ % RW_RING_SLOTS] = recv;
	if (rw_likely(posts))
		write_back(path, offer, bytes, RW_WR_OFFER,
			   path->posted - path->signalled >= OFFERS_PER_SIGNAL - 1);
}

static RW_INLINE bool has_room(const struct rw_conn *conn)
{
	const struct rw_receiver *receiver = &conn->receiver;
	const struct rw_path *path = receiver->offer_path;

	return conn->free_requests && !receiver->open[conn->seq % RW_RING_SLOTS] &&
	       !receiver->reoffering &&
	       (!path || path->posted - path->completed < MAX_OFFERS_QUEUED);
}

/* The last requests are kept for iflush, which cannot be refused. */
static RW_NOINLINE bool make_room(struct rw_conn *conn)
{
	if (!conn->free_requests && conn->requests_made < RW_MAX_RECEIVES - NCCL_MAX_REQUESTS)
		rw_conn_make_request(conn);
	if (!has_room(conn))
		rw_poll_conn(conn);
	return has_room(conn);
}

static void receive(struct rw_conn *conn, unsigned count, struct posting posting, void **request)
{
	struct rw_recv *recv = NULL;

	rw_conn_lock(conn);
	if (rw_likely(has_room(conn)) || make_room(conn)) {
		recv = (struct rw_recv *)rw_conn_take_request(conn);
		recv->hint = *request;
		recv->request.special = count > 1;
		make_offer(conn, recv, count, posting);
	}
	rw_conn_unlock(conn);
	*request = recv;
}

static nccl_result_t check_arguments(int n, const size_t *sizes, void *const *mhandles, void **mrs)
{
	if (n < 1 || n > RW_MAX_RECVS) {
		rw_warn("irecv was given %d buffers; it takes 1 to %d (maxRecvs).", n,
			RW_MAX_RECVS);
		return NCCL_INVALID_ARGUMENT;
	}
	for (int i = 0; i < n; i++) {
		mrs[i] = mhandles && mhandles[i] ? mhandles[i] : rw_absent_mr(sizes[i]);
		if (!mrs[i])
			return NCCL_INVALID_ARGUMENT;
	}
	return NCCL_SUCCESS;
}

nccl_result_t rw_receive_any(struct rw_conn *conn, int n, void **data, size_t *sizes, int *tags,
			     void **mhandles, void **phandles, void **request)
{
	bool calm = rw_conn_calm(conn);
	void *mrs[RW_MAX_RECVS];
	nccl_result_t result = check_arguments(n, sizes, mhandles, mrs);

	if (!result && !calm)
		result = rw_conn_enter(conn);
	if (result) {
		*request = NULL;
		return result;
	}
	receive(conn, (unsigned)n, (struct posting){ data, sizes, tags, mrs }, request);
	if (*request && !calm)
		rw_request_started(*request, phandles ? phandles[0] : NULL, sizes[0]);
	return NCCL_SUCCESS;
}
