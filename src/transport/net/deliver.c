#include "transport/net/deliver.h"

#include <errno.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/staging.h"
#include "transport/path/courier.h"
#include "transport/path/landing.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"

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

static RW_POOL_LOCKED bool advance_all(struct rw_recv *recv)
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

/* The request at that index, if it is FLUSHING. */
static struct rw_recv *flushing_at(const struct rw_recv_comm *receiver, unsigned index)
{
	struct rw_request *request = rw_comm_request(&receiver->comm, index);

	return rw_request_state(request) == RW_REQUEST_FLUSHING ? (struct rw_recv *)request : NULL;
}

uint16_t rw_deliver_slots_flushing(const struct rw_recv_comm *receiver)
{
	uint16_t slots = 0;

	for (unsigned i = 0; receiver->flushes.count && i < receiver->comm.requests_made; i++) {
		const struct rw_recv *recv = flushing_at(receiver, i);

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
	flushed = advance_all(recv) && !staging;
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

/* For the service thread. */

/* What one review finds. */
struct waits {
	uint16_t slots; /* key slots that flushes wait for */
	bool overdue;   /* one of those flushes is */
	bool staged;    /* a receive waits for nothing but the courier's copies */
};

/* Its first QP is still being made, which takes long in a herd and is no sign of trouble. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool is_starting(const struct rw_conn *conn, unsigned slot)
{
	const struct rw_port *port = rw_key_slot_port(conn, slot);
	const struct rw_loopback *loopback = conn->pool->ports[port->index].loopback;

	return loopback && loopback->opening && !loopback->reads.live_from &&
	       rw_local_status(port->index)->up && !rw_lane_is_stuck(rw_nic_lane(port));
}

/* A port that refuses the read may have lost the data too, so nothing stands in for it. */
static RW_LOOP_LOCKED RW_POOL_LOCKED void review_flush(struct rw_recv *recv, uint64_t now,
						       struct waits *waits)
{
	struct rw_flush *flush = &recv->flush;
	bool starting = !flush->overdue;

	for (unsigned slot = 0; flush->key_slots >> slot; slot++)
		if (flush->key_slots >> slot & 1)
			starting &= is_starting(&recv->request.comm->conn, slot);
	if (!flush->seen_at || starting)
		flush->seen_at = now;
	flush->overdue = !flush->refusals && now >= flush->seen_at + RW_LANDING_TIME;
	advance_all(recv);
	waits->slots |= flush->key_slots;
	waits->overdue |= flush->overdue && flush->key_slots;
	waits->staged |= recv->staged != 0;
}

/* Returns a bit for each of those slots' ports. */
static RW_LOOP_LOCKED uint64_t provide_loopbacks(struct rw_conn *conn, unsigned slots)
{
	uint64_t ports = 0;

	for (unsigned slot = 0; slots >> slot; slot++) {
		struct rw_port *port = rw_key_slot_port(conn, slot);

		if (!(slots >> slot & 1) || conn->keys.nics[slot]->dead)
			continue;
		ports |= UINT64_C(1) << port->index;
		rw_pool_provide_loopback(conn->pool, port, rw_local_status(port->index));
	}
	return ports;
}

static RW_LOOP_LOCKED void give_up_flush(struct rw_conn *conn, unsigned slot, uint64_t waited)
{
	const struct rw_port *port = rw_key_slot_port(conn, slot);
	const struct rw_loopback *loopback = conn->pool->ports[port->index].loopback;
	const struct rw_why *trouble = rw_courier_trouble(conn);
	struct rw_cause cause = RW_CAUSE(FLUSH_STUCK);
	const char *text = "its reads were not answered.";

	if (conn->keys.nics[slot]->dead) {
		cause.detail = ENODEV;
		text = "it raised IBV_EVENT_DEVICE_FATAL.";
	} else if (!loopback) {
		cause.detail = ENOMEM;
		text = RW_NO_MEMORY;
	} else if (!loopback->opening && loopback->err) {
		cause.detail = (uint8_t)-loopback->err;
		text = loopback->why.text;
	}
	rw_conn_fail(conn, NCCL_SYSTEM_ERROR, cause,
		     "data that came through %s could not be flushed to the GPU in %.1f s: %s No "
		     "other port could do it%s%s Check the ports and dmesg, and restart the job.",
		     port->name, rw_seconds(waited), text, trouble ? "; the last was " : ".",
		     trouble ? trouble->text : "");
}

static RW_LOOP_LOCKED void give_up_staging(struct rw_conn *conn, uint64_t waited)
{
	const struct rw_why *trouble = rw_courier_trouble(conn);

	rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(STAGING_STUCK),
		     "for %.1f s no port could copy staged LL128 data to the GPU%s%s Check the "
		     "ports and dmesg, and restart the job.",
		     rw_seconds(waited), trouble ? "; the last was " : ".",
		     trouble ? trouble->text : "");
}

/* Only test posts the courier's copies, so time in which it has none to make does not count. */
static RW_LOOP_LOCKED void count_time_stuck(struct rw_recv_comm *receiver, uint64_t now, bool stuck,
					    uint32_t done)
{
	if (done != receiver->flushes_seen)
		receiver->stuck_for = 0;
	else if (stuck && receiver->stuck_at)
		receiver->stuck_for += now - receiver->stuck_at;
	receiver->stuck_at = stuck ? now : 0;
	receiver->flushes_seen = done;
}

void rw_deliver_review(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	bool alive = rw_conn_in(conn, RW_CONNS_RUNNING | RW_CONNS_PEERLESS), wanted;
	uint64_t now = rw_running_time();
	struct waits waits = { 0 };

	rw_pool_lock(conn->pool);
	for (unsigned i = 0; alive && receiver->flushes.count && i < receiver->comm.requests_made;
	     i++) {
		struct rw_recv *recv = flushing_at(receiver, i);

		if (recv)
			review_flush(recv, now, &waits);
	}
	wanted = waits.overdue || rw_staging_slots(receiver) || rw_loans_have_shadows(conn);
	count_time_stuck(receiver, now,
			 waits.slots || (waits.staged && !rw_courier_is_at_rest(conn)),
			 receiver->flushes.done);
	rw_pool_unlock(conn->pool);

	rw_courier_review(conn, alive && wanted, provide_loopbacks(conn, waits.slots));
	if (!receiver->stuck_at || receiver->stuck_for <= rw_grace())
		return;
	if (waits.slots)
		give_up_flush(conn, (unsigned)__builtin_ctz(waits.slots), receiver->stuck_for);
	else
		give_up_staging(conn, receiver->stuck_for);
}
