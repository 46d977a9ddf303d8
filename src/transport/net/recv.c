/*
 * Each function that takes `plain` is compiled for true and for false. With true, the receive has
 * one buffer, no port is borrowed, and the offer can be written at once, with its own path's
 * credit.
 */
#include "transport/net/recv.h"

#include "transport/net/arrival.h"
#include "transport/net/deliver.h"
#include "transport/net/listener.h"
#include "transport/net/staging.h"
#include "transport/net/unstick.h"
#include "transport/path/ports.h"
#include "transport/path/window.h"

static RW_POOL_LOCKED enum rw_loan_state want_loan(struct rw_conn *conn, struct rw_mr *mr,
						   unsigned count, const void *hint,
						   unsigned borrowed)
{
	if (mr->on_gpu && rw_may_be_ll128(mr, count, hint))
		mr->wants_shadow = true;
	return rw_loan_want(conn, mr, borrowed);
}

static RW_POOL_LOCKED uint32_t borrowed_key(const struct rw_recv *recv, unsigned buffer,
					    unsigned borrowed)
{
	const struct rw_mr *mr = recv->buffers[buffer].mr;

	return rw_is_staged(recv, borrowed) ? mr->loans[borrowed].shadow_key
					    : mr->keys[recv->request.comm->conn.members + borrowed];
}

/* Returns a bit for each borrowed slot that the receive may be written through. */
static RW_NOINLINE RW_POOL_LOCKED unsigned grant(const struct rw_conn *conn,
						 const struct rw_recv *recv, struct rw_offer *offer,
						 struct rw_shape shape)
{
	unsigned granted = 0;

	for (unsigned slot = 0; slot < RW_BORROWED_SLOTS; slot++) {
		bool ready = conn->keys.borrowed[slot].offered;

		for (unsigned i = 0; ready && i < shape.count; i++) {
			ready = rw_may_borrow(recv, i, slot);
			rw_offer_rkeys(offer, shape, i)[conn->members + slot] =
				borrowed_key(recv, i, slot);
		}
		if (ready)
			granted |= 1U << slot;
	}
	return granted;
}

static RW_POOL_LOCKED void paths_changed(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	struct rw_path *path = receiver->offer_path;
	bool home = path && rw_window_may_post(path) && !rw_path_borrows(path) &&
		    conn->keys.offered_slots == conn->members && !receiver->reoffering;
	bool single = conn->members == 1 && conn->schedule.path_count == 1;

	receiver->plain_path = home && !receiver->uncredited ? path : NULL;
	receiver->comm.single = home && single ? path : NULL;
	if (home)
		receiver->comm.usual_head = rw_head(0, 1, conn->members, 0, path->id);
}

/* Returns the path whose credit the next offer carries, in place of the one that it takes. */
static RW_NOINLINE RW_POOL_LOCKED struct rw_path *take_uncredited(struct rw_recv_comm *receiver,
								  struct rw_path *offer_path)
{
	struct rw_conn *conn = &receiver->comm.conn;
	struct rw_path *path = conn->paths[__builtin_ctz(receiver->uncredited)];

	receiver->uncredited &= receiver->uncredited - 1;
	paths_changed(conn);
	return path && rw_path_in(path, RW_PATH_ACTIVE) ? path : offer_path;
}

/* The arguments of irecv. */
struct call {
	unsigned count;
	void **data;
	const size_t *sizes;
	const int *tags;
	void *const *mrs;
	void **request;
};

/* There is room for the offer, and a request is free. path is NULL if the offer must wait. */
static RW_INLINE RW_POOL_LOCKED void post_offer(struct rw_recv_comm *receiver, struct rw_path *path,
						struct call call, unsigned rkeys, bool plain)
{
	struct rw_comm *comm = &receiver->comm;
	struct rw_conn *conn = &comm->conn;
	struct rw_recv *recv = (struct rw_recv *)rw_request_take(comm);
	struct rw_shape shape = { call.count, rkeys };
	uint32_t seq = comm->seq++;
	struct rw_offer *offer = rw_comm_offer(comm, seq);
	struct rw_path *credited = path;
	uint64_t head;

	receiver->open[seq % RW_RING_SLOTS] = recv;
	recv->hint = *call.request;
	*call.request = recv;
	if (call.count > 1) {
		recv->request.count = (uint8_t)call.count;
		recv->request.special = recv->intricate = true;
	}
	rw_request_set(&recv->request, RW_REQUEST_RECEIVING);

	for (unsigned i = 0; i < call.count; i++) {
		struct rw_mr *mr = call.mrs[i];
		rw_half_word *keys = rw_offer_rkeys(offer, shape, i);
		unsigned slot = 0;

		recv->buffers[i].mr = mr;
		offer->buffers[i] =
			(struct rw_offer_buffer){ (uintptr_t)call.data[i],
						  (uint32_t)RW_MIN(call.sizes[i], RW_MAX_MESSAGE),
						  call.tags[i] };
		do
			keys[slot] = mr->keys[slot];
		while (++slot < shape.rkeys);
	}
	if (!plain && rw_unlikely(receiver->uncredited) && path)
		credited = take_uncredited(receiver, path);
	*rw_offer_credit(offer, shape) = plain || path ? rw_window_give_credit(credited) : 0;

	if (plain)
		head = comm->usual_head | seq;
	else
		head = rw_head(seq, shape.count, shape.rkeys,
			       shape.rkeys > conn->members ? grant(conn, recv, offer, shape) : 0,
			       path ? credited->id : 0);
	offer->head = head;
	offer->check = rw_offer_check(offer, conn->ring.seed, head, shape, false);

	if (plain || (path && rw_window_writes_unsignalled(path)))
		rw_window_write(path, offer, rw_offer_bytes(shape));
	else if (path)
		rw_window_write_signalled(path, offer, rw_offer_bytes(shape), RW_WR_OFFER);
}

static RW_INLINE RW_POOL_LOCKED bool has_slot(const struct rw_recv_comm *receiver)
{
	return receiver->comm.free_requests && !receiver->open[receiver->comm.seq % RW_RING_SLOTS];
}

static RW_INLINE RW_POOL_LOCKED bool has_room(const struct rw_recv_comm *receiver)
{
	const struct rw_path *path = receiver->offer_path;

	return has_slot(receiver) && !receiver->reoffering &&
	       (!path || rw_window_writes_unsignalled(path) || rw_window_has_room_to_write(path));
}

/* The last requests are kept for iflush, which cannot be refused. */
static RW_NOINLINE RW_POOL_LOCKED bool make_room(struct rw_recv_comm *receiver)
{
	if (!receiver->comm.free_requests)
		rw_request_make(&receiver->comm, NCCL_MAX_REQUESTS);
	if (!has_room(receiver))
		rw_arrival_poll(receiver);
	return has_room(receiver);
}

/* An offer cannot be changed once it is written, so it waits for its keys on borrowed ports. */
static RW_NOINLINE RW_POOL_LOCKED bool awaits_keys(struct rw_conn *conn, void *const *mrs,
						   unsigned count, const void *hint)
{
	bool waits = false;

	for (unsigned slot = 0; slot < RW_BORROWED_SLOTS && !conn->error; slot++)
		for (unsigned i = 0; i < count && conn->keys.borrowed[slot].offered; i++)
			waits |= want_loan(conn, mrs[i], count, hint, slot) == RW_LOAN_WANTED;
	return waits;
}

static RW_INLINE RW_POOL_LOCKED void receive(struct rw_recv_comm *receiver, struct call call)
{
	struct rw_conn *conn = &receiver->comm.conn;
	struct rw_path *path;

	if ((rw_unlikely(!has_room(receiver)) && !make_room(receiver)) ||
	    (rw_unlikely(conn->keys.offered_slots > conn->members) &&
	     awaits_keys(conn, call.mrs, call.count, *call.request))) {
		*call.request = NULL;
		return;
	}
	path = receiver->offer_path;
	post_offer(receiver, path && rw_window_may_post(path) ? path : NULL, call,
		   conn->keys.offered_slots, false);
}

static RW_NOINLINE nccl_result_t receive_slowly(void *comm, int n, void **data, size_t *sizes,
						int *tags, void **mhandles, void **phandles,
						void **request)
{
	struct rw_recv_comm *receiver = comm;
	struct rw_conn *conn = &receiver->comm.conn;
	bool entered = rw_conn_on_slow_path(conn);
	void *mrs[RW_MAX_RECVS], *made = *request;

	*request = NULL;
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
	if (entered)
		rw_comm_enter(&receiver->comm);
	if (conn->error && !rw_conn_in(conn, RW_CONN_LEFT))
		return rw_conn_error(conn);

	if (!rw_pool_try_lock(conn->pool))
		return NCCL_SUCCESS;
	receive(receiver, (struct call){ (unsigned)n, data, sizes, tags, mrs, &made });
	rw_pool_unlock(conn->pool);
	*request = made;
	if (made && entered)
		rw_request_started(made, phandles ? phandles[0] : NULL, sizes[0]);
	return !made && conn->error ? rw_conn_error(conn) : NCCL_SUCCESS;
}

/* These take the pool's lock from their caller. */

static RW_NOINLINE RW_UNLOCKS_POOL nccl_result_t receive_one(struct rw_recv_comm *receiver,
							     void **request, void **data,
							     const size_t *sizes, const int *tags,
							     void *const *mrs)
{
	receive(receiver, (struct call){ 1, data, sizes, tags, mrs, request });
	rw_pool_unlock(receiver->comm.conn.pool);
	return NCCL_SUCCESS;
}

static RW_INLINE RW_UNLOCKS_POOL nccl_result_t receive_plainly(struct rw_recv_comm *receiver,
							       struct call call, unsigned rkeys)
{
	post_offer(receiver, receiver->plain_path, call, rkeys, true);
	rw_pool_unlock(receiver->comm.conn.pool);
	return NCCL_SUCCESS;
}

/* Two ports are the usual fused device, so they get their own copy too. */
static RW_INLINE RW_UNLOCKS_POOL nccl_result_t receive_locked(struct rw_recv_comm *receiver,
							      struct call call)
{
	const struct rw_path *path = receiver->plain_path;

	if (rw_likely(path && has_slot(receiver) && rw_window_writes_unsignalled(path))) {
		if (rw_likely(receiver->comm.conn.members == 1))
			return receive_plainly(receiver, call, 1);
		if (receiver->comm.conn.members == 2)
			return receive_plainly(receiver, call, 2);
	}
	return receive_one(receiver, call.request, call.data, call.sizes, call.tags, call.mrs);
}

nccl_result_t rw_irecv(void *comm, int n, void **data, size_t *sizes, int *tags, void **mhandles,
		       void **phandles, void **request)
{
	struct rw_recv_comm *receiver = comm;
	struct rw_conn *conn = &receiver->comm.conn;

	if (rw_unlikely(rw_conn_on_slow_path(conn) || n != 1 || !mhandles || !mhandles[0] ||
			!rw_pool_lock_if_free(conn->pool)))
		return receive_slowly(comm, n, data, sizes, tags, mhandles, phandles, request);
	return receive_locked(receiver, (struct call){ 1, data, sizes, tags, mhandles, request });
}

/* For the connection. */

/* Each slot is written again byte for byte, so the sender may be reading it meanwhile. */
static RW_POOL_LOCKED void set_offer_path(struct rw_recv_comm *receiver, struct rw_path *path)
{
	unsigned left = 0;

	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		left += receiver->open[slot] != NULL;
	receiver->offer_path = path;
	receiver->reoffering = path && left;
	paths_changed(&receiver->comm.conn);

	for (uint32_t seq = receiver->comm.seq; path && left && rw_window_may_post(path); seq++) {
		const struct rw_offer *offer = rw_comm_offer(&receiver->comm, seq);
		unsigned bytes = rw_offer_bytes(rw_head_shape(offer->head));

		if (!receiver->open[seq % RW_RING_SLOTS])
			continue;
		if (--left)
			rw_window_write(path, offer, bytes);
		else
			rw_window_write_signalled(path, offer, bytes, RW_WR_LAST_REOFFER);
	}
}

/* A sound path first, then the newest. */
static RW_LOOP_LOCKED uint64_t offer_merit(const struct rw_path *path)
{
	bool sound =
		rw_path_in(path, RW_PATH_ACTIVE) && rw_local_status(path->spec.port->index)->up;

	return (uint64_t)sound << 32 | path->id;
}

/* Offers leave a path only once the sender has fenced it, so that none can land late. */
static RW_LOOP_LOCKED RW_POOL_LOCKED void resume(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	struct rw_path *best = NULL;

	rw_comm_choose_profiled_qp(&receiver->comm);
	if (receiver->offer_path && rw_path_in(receiver->offer_path, RW_PATHS_LIVE))
		return;
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATHS_CARRYING) && !path->window.fault.happened &&
		    (!best || offer_merit(path) > offer_merit(best)))
			best = path;
	set_offer_path(receiver, best);
}

static RW_POOL_LOCKED void acknowledged(struct rw_path *path, enum rw_wr_kind kind)
{
	struct rw_recv_comm *receiver = rw_receiver_of(path->conn);

	if (kind != RW_WR_LAST_REOFFER || path != receiver->offer_path)
		return;
	receiver->reoffering = false;
	paths_changed(path->conn);
}

static RW_POOL_LOCKED unsigned want_keys(struct rw_conn *conn, unsigned borrowed)
{
	const struct rw_recv_comm *receiver = rw_receiver_of(conn);
	unsigned worst = RW_LOAN_READY;

	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++) {
		const struct rw_recv *recv = receiver->open[slot];

		for (unsigned i = 0; recv && i < recv->request.count; i++)
			worst = rw_worse_loan(worst,
					      want_loan(conn, recv->buffers[i].mr,
							recv->request.count, recv->hint, borrowed));
	}
	return worst;
}

static RW_POOL_LOCKED void grant_keys(const struct rw_path *path, struct rw_early_keys *early)
{
	const struct rw_recv_comm *receiver = rw_receiver_of(path->conn);
	unsigned borrowed = path->keys.local - path->conn->members;

	early->until = receiver->comm.seq;
	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++) {
		const struct rw_recv *recv = receiver->open[slot];
		bool ready = recv;

		for (unsigned i = 0; ready && i < recv->request.count; i++) {
			ready = rw_may_borrow(recv, i, borrowed);
			early->keys[slot][i] = borrowed_key(recv, i, borrowed);
		}
		if (ready)
			early->granted |= 1U << slot;
	}
}

static RW_POOL_LOCKED void doubt(struct rw_conn *conn)
{
	const struct rw_recv_comm *receiver = rw_receiver_of(conn);

	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		if (receiver->open[slot])
			receiver->open[slot]->intricate = receiver->open[slot]->in_doubt = true;
}

static RW_POOL_LOCKED bool on_gpu(const struct rw_path *path)
{
	const struct rw_recv_comm *receiver = rw_receiver_of(path->conn);

	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		if (receiver->open[slot] && receiver->open[slot]->buffers[0].mr->on_gpu)
			return true;
	return false;
}

static RW_POOL_LOCKED struct rw_workload workload(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	struct rw_workload load = rw_comm_workload(&receiver->comm);

	load.key_slots = rw_deliver_slots_flushing(receiver) | rw_staging_slots(receiver);
	load.staged_bytes = receiver->staging.bytes;
	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		if (receiver->open[slot])
			load.key_slots |= receiver->open[slot]->to_flush;
	return load;
}

static bool uses(struct rw_request *request, const struct rw_mr *mr)
{
	const struct rw_recv *recv = (struct rw_recv *)request;

	if (rw_request_state(request) != RW_REQUEST_RECEIVING)
		return recv->flush.mr == mr;
	for (unsigned i = 0; i < request->count; i++)
		if (recv->buffers[i].mr == mr)
			return true;
	return false;
}

const struct rw_comm_ops rw_recv_ops = {
	.conn = {
		.role = RW_RECEIVER,
		.ring_stride = rw_ring_stride,
		.paths_changed = paths_changed,
		.resume = resume,
		.arrived = rw_arrival_take,
		.acknowledged = acknowledged,
		.doubt = doubt,
		.want_keys = want_keys,
		.grant_keys = grant_keys,
		.on_gpu = on_gpu,
		.workload = workload,
		.review = rw_unstick_deliveries,
		.conn_changed = rw_listener_conn_changed,
		.free = rw_comm_free,
	},
	.comm_bytes = sizeof(struct rw_recv_comm),
	.request_bytes = sizeof(struct rw_recv),
	.max_requests = RW_MAX_RECEIVES,
	.profiler_opcode = IBV_WC_RECV_RDMA_WITH_IMM,
	.uses = uses,
};
