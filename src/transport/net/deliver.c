#include "transport/net/deliver.h"

#include "base/settings.h"
#include "transport/net/staging.h"
#include "transport/path/courier.h"

/* An abort on a neighbouring connection can spoil the shared QP once, or even twice. */
#define MAX_REFUSALS 4

static struct rw_recv_comm *receiver_of(const struct rw_recv *recv)
{
	return rw_receiver_of(&recv->request.comm->conn);
}

static RW_POOL_LOCKED void begin(struct rw_recv *recv, uint16_t key_slots)
{
	recv->flush.key_slots = key_slots;
	receiver_of(recv)->flushes.count++;
	rw_request_set(&recv->request, RW_REQUEST_FLUSHING);
}

void rw_deliver_note_unusual(struct rw_recv *recv, unsigned slot, const struct rw_path *path)
{
	/* The handle of an abandoned receive may be gone. */
	if (rw_path_borrows(path) && !rw_conn_in(path->conn, RW_CONNS_ABANDONED) &&
	    rw_is_staged(recv, path->keys.local - path->conn->members))
		rw_staging_add(recv, slot, path);
	else
		recv->to_flush |= path->keys.local_bit;
}

/*
 * NCCL decided against a flush for the home port's route, which says nothing of a borrowed one. And
 * a kernel that has taken the first copy of a line does not wait for the second, which must not
 * land after the buffer is used again.
 */
void rw_deliver_slowly(struct rw_recv *recv, unsigned slot)
{
	const struct rw_comm *comm = recv->request.comm;
	const struct rw_offer *offer = rw_comm_offer(comm, slot);
	uint16_t key_slots = recv->to_flush;

	recv->to_flush = 0;
	if (rw_conn_in(&comm->conn, RW_CONNS_ABANDONED))
		return;
	for (unsigned i = 0; i < recv->request.count; i++) {
		if (recv->request.sizes[i] && recv->buffers[i].mr->on_gpu) {
			recv->flush = (struct rw_flush){ .mr = recv->buffers[i].mr,
							 .address = offer->buffers[i].address };
			begin(recv, key_slots);
			return;
		}
	}
	rw_request_set(&recv->request, RW_REQUEST_DONE);
}

static RW_POOL_LOCKED void note_lost_read(struct rw_recv *recv, const struct rw_loopback *loopback)
{
	enum ibv_wc_status status = loopback->reads.last_failure;

	recv->flush.asked = false;
	if (!rw_status_is_outage(status) && ++recv->flush.refusals == MAX_REFUSALS)
		rw_conn_violated(
			&recv->request.comm->conn, RW_CAUSE(FLUSH_REFUSED),
			"%s cannot read GPU memory to flush it: %s (status %d). PCIe ACS or the "
			"IOMMU is the likely cause; check with NCCL_NET_GDR_LEVEL=0.",
			loopback->port->name, rw_wc_status_text(status), status);
}

/* Returns whether that key slot's port is flushed. */
static RW_POOL_LOCKED bool advance(struct rw_recv *recv, unsigned slot)
{
	struct rw_conn *conn = &recv->request.comm->conn;
	struct rw_loopback *loopback =
		conn->pool->ports[rw_key_slot_port(conn, slot)->index].loopback;
	struct rw_flush *flush = &recv->flush;
	uint64_t *ticket = &flush->tickets[slot];

	if (rw_unlikely(!rw_key_slot_is_current(conn, slot)))
		return false;
	if (loopback)
		rw_loopback_poll(loopback);
	if (loopback && *ticket) {
		enum rw_read_fate fate = rw_loopback_fate(loopback, *ticket);

		if (fate != RW_READ_LOST)
			return fate == RW_READ_DONE;
		*ticket = 0;
		note_lost_read(recv, loopback);
	}

	if (loopback && loopback->reads.ready) {
		*ticket = rw_loopback_read(loopback, flush->address, flush->mr->keys[slot]);
	} else if (!flush->asked) {
		flush->asked = true;
		rw_conn_wake(conn);
	}
	return false;
}

/*
 * Data leaves a NIC before its completion does, and losing the port does not call it back. Once it
 * is overdue it is at the GPU, where a read through any NIC finds it.
 */
static RW_COLD RW_POOL_LOCKED void advance_by_courier(struct rw_recv *recv)
{
	struct rw_conn *conn = &recv->request.comm->conn;
	struct rw_flush *flush = &recv->flush;
	enum rw_read_fate fate = RW_READ_LOST;

	rw_courier_poll(conn);
	if (flush->courier_ticket)
		fate = rw_courier_fate(conn, flush->courier_ticket);
	if (fate == RW_READ_LOST)
		flush->courier_ticket = rw_courier_post(conn, flush->mr, flush->address, 0);
	if (fate != RW_READ_DONE)
		return;
	receiver_of(recv)->flushes.last_flushed &= (uint16_t)~flush->key_slots;
	flush->key_slots = 0;
}

bool rw_deliver_advance(struct rw_recv *recv)
{
	if (rw_conn_in(&recv->request.comm->conn, RW_CONNS_ABANDONED))
		return false;
	for (unsigned slot = 0; recv->flush.key_slots >> slot; slot++)
		if (recv->flush.key_slots >> slot & 1 && advance(recv, slot))
			recv->flush.key_slots &= (uint16_t) ~(1U << slot);
	if (rw_unlikely(recv->flush.overdue) && recv->flush.key_slots)
		advance_by_courier(recv);
	return !recv->flush.key_slots;
}

uint16_t rw_deliver_slots_flushing(const struct rw_recv_comm *receiver)
{
	uint16_t slots = 0;

	for (unsigned i = 0; receiver->flushes.count && i < receiver->comm.requests_made; i++) {
		const struct rw_recv *recv = rw_flushing_at(receiver, i);

		if (recv)
			slots |= recv->flush.key_slots;
	}
	return slots;
}

/*
 * iflush does not say which receive it is for, and its addresses do not tell: before 2.20 NCCL
 * passes another slot's. So it covers every port with data that no finished flush has covered.
 * Leaving out the others matters, as one may be down. Borrowed ports were flushed on arrival.
 */
static RW_POOL_LOCKED uint16_t slots_to_flush(struct rw_recv_comm *receiver)
{
	struct rw_flushes *flushes = &receiver->flushes;
	uint16_t members = (uint16_t)((1U << receiver->comm.conn.members) - 1);

	if (flushes->unflushed)
		flushes->last_flushed = flushes->unflushed;
	flushes->unflushed = 0;
	return (flushes->last_flushed | rw_deliver_slots_flushing(receiver)) & members;
}

static RW_POOL_LOCKED void finish(struct rw_recv *recv)
{
	receiver_of(recv)->flushes.count--;
	receiver_of(recv)->flushes.done++;
	rw_request_set(&recv->request, RW_REQUEST_DONE);
}

/* It blocks, so it runs with no lock. */
static RW_COLD void finish_with_cuda(struct rw_recv *recv)
{
	struct rw_conn *conn = &recv->request.comm->conn;
	struct rw_why why;
	int err = rw_region_cuda_flush(recv->flush.mr->region, &why);

	rw_pool_lock(conn->pool);
	if (err)
		rw_conn_violated(conn, RW_CAUSE(CUDA_FLUSH), "%s", why.text);
	else
		finish(recv);
	rw_pool_unlock(conn->pool);
}

static void progress(struct rw_recv *recv)
{
	struct rw_conn *conn = &recv->request.comm->conn;
	bool with_cuda = rw_settings.flush_method == RW_FLUSH_CUDA, flushed, staging;

	if (!rw_pool_try_lock(conn->pool))
		return;
	if (rw_request_state(&recv->request) == RW_REQUEST_FLUSH_ASKED) {
		rw_conn_touch(conn);
		begin(recv, slots_to_flush(receiver_of(recv)));
		with_cuda &= recv->flush.key_slots != 0;
	}
	staging = recv->staged;
	flushed = rw_deliver_advance(recv) && !staging;
	if (flushed && !with_cuda)
		finish(recv);
	rw_pool_unlock(conn->pool);
	if (flushed && with_cuda)
		finish_with_cuda(recv);
	if (rw_unlikely(staging))
		rw_staging_advance(receiver_of(recv));
}

nccl_result_t rw_deliver_test(struct rw_request *request, int *done, int *sizes)
{
	progress((struct rw_recv *)request);
	return rw_request_test(request, done, sizes);
}

static RW_COLD nccl_result_t too_many_requests(struct rw_conn *conn)
{
	rw_pool_lock(conn->pool);
	rw_conn_violated(conn, RW_CAUSE(TOO_MANY_REQUESTS),
			 "iflush was called with %d requests open; NCCL allows %d.",
			 RW_MAX_RECEIVES, NCCL_MAX_REQUESTS);
	rw_pool_unlock(conn->pool);
	return rw_conn_error(conn);
}

/* A NULL request means that no flush is needed, so iflush cannot answer "not yet". */
nccl_result_t rw_iflush(void *opaque, int n, void **data, int *sizes, void **mhandles,
			void **request)
{
	struct rw_comm *comm = opaque;
	struct rw_recv *recv;
	int last = n - 1, done;

	*request = NULL;
	while (last >= 0 &&
	       !(sizes[last] && mhandles[last] && ((struct rw_mr *)mhandles[last])->on_gpu))
		last--;
	if (last < 0 || rw_settings.flush_disable)
		return NCCL_SUCCESS;
	if (!comm->free_requests && !rw_request_make(comm, 0))
		return too_many_requests(&comm->conn);

	recv = (struct rw_recv *)rw_request_take(comm);
	recv->request.special = true;
	recv->request.count = 0;
	recv->flush = (struct rw_flush){ .mr = mhandles[last], .address = (uintptr_t)data[last] };
	rw_request_set(&recv->request, RW_REQUEST_FLUSH_ASKED);
	progress(recv);
	if (rw_request_state(&recv->request) == RW_REQUEST_DONE)
		return rw_request_report(&recv->request, &done, NULL);
	*request = recv;
	return NCCL_SUCCESS;
}
