#include "transport/net/deliver.h"

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/progress.h"
#include "transport/path/ending.h"
#include "transport/path/keys.h"
#include "transport/queue/completion.h"
#include "transport/queue/loopback.h"
#include "transport/recovery/grace.h"

/* An abort on a neighbouring connection can spoil the shared queue pair once, or even twice. */
#define MAX_REFUSALS 4

void rw_flush_begin(struct rw_recv *recv, struct rw_mr *mr, uint64_t address, uint16_t lanes)
{
	recv->flush = (struct rw_flush){ .mr = mr, .address = address, .lanes = lanes };
	recv->lanes_used = lanes;
	recv->request.conn->receiver.flushing++;
	rw_request_set(&recv->request, RW_REQUEST_FLUSHING);
}

static void note_lost_read(struct rw_recv *recv, const struct rw_loopback *loopback)
{
	recv->flush.asked = false;
	if (!rw_status_is_outage(loopback->last_failure) && ++recv->flush.refusals == MAX_REFUSALS)
		rw_conn_violated(
			recv->request.conn,
			"%s cannot read GPU memory to flush it: %s (status %d). PCIe ACS or the "
			"IOMMU is the likely cause; check with NCCL_NET_GDR_LEVEL=0.",
			loopback->port->name, rw_wc_status_text(loopback->last_failure),
			loopback->last_failure);
}

/* Returns whether the lane is flushed. */
static bool advance(struct rw_recv *recv, unsigned lane)
{
	struct rw_conn *conn = recv->request.conn;
	struct rw_loopback *loopback = conn->pool->ports[rw_lane_port(conn, lane)->index].loopback;
	struct rw_flush *flush = &recv->flush;
	uint64_t *ticket = &flush->tickets[lane];

	if (loopback && loopback->ready && loopback->answered != loopback->posted)
		rw_poll(conn->pool, loopback->berth.cq);
	if (loopback && *ticket) {
		if (*ticket >= loopback->good_from && *ticket <= loopback->good_until)
			return true;
		if (loopback->ready && *ticket >= loopback->live_from)
			return false;
		*ticket = 0;
		note_lost_read(recv, loopback);
	}

	if (loopback && loopback->ready) {
		*ticket = rw_loopback_read(loopback, flush->address, flush->mr->keys[lane]);
	} else if (!flush->asked) {
		flush->asked = true;
		rw_conn_wake(conn);
	}
	return false;
}

static bool advance_all(struct rw_recv *recv)
{
	if (recv->request.conn->abandoned)
		return false;
	for (unsigned lane = 0; recv->flush.lanes >> lane; lane++)
		if (recv->flush.lanes >> lane & 1 && advance(recv, lane))
			recv->flush.lanes &= (uint16_t) ~(1U << lane);
	return !recv->flush.lanes;
}

static void finish(struct rw_recv *recv)
{
	recv->request.conn->receiver.flushing--;
	recv->request.conn->receiver.flushes_done++;
	rw_request_set(&recv->request, RW_REQUEST_DONE);
}

void rw_flush_progress(struct rw_recv *recv)
{
	struct rw_conn *conn = recv->request.conn;
	struct rw_why why;
	bool flushed;
	int err = 0;

	rw_conn_lock(conn);
	flushed = advance_all(recv);
	if (flushed && rw_settings.flush_method == RW_FLUSH_CUDA) {
		rw_conn_unlock(conn);
		err = rw_region_cuda_flush(recv->flush.mr->region, &why);
		rw_conn_lock(conn);
	}
	if (err)
		rw_conn_violated(conn, "%s", why.text);
	else if (flushed)
		finish(recv);
	rw_conn_unlock(conn);
}

static uint16_t lanes_being_flushed(const struct rw_conn *conn)
{
	uint16_t lanes = 0;

	for (unsigned i = 0; conn->receiver.flushing && i < conn->requests_made; i++) {
		struct rw_recv *recv = (struct rw_recv *)rw_conn_request(conn, i);

		if (rw_request_state(&recv->request) == RW_REQUEST_FLUSHING)
			lanes |= recv->flush.lanes;
	}
	return lanes;
}

/*
 * iflush does not say which receive it is for, and its addresses do not tell: before 2.20 NCCL
 * passes another slot's. So it covers every port with data that no finished flush has covered.
 * Leaving out the others matters, as one may be down. Borrowed ports were flushed on arrival.
 */
static uint16_t lanes_to_flush(struct rw_conn *conn)
{
	struct rw_receiver *receiver = &conn->receiver;
	uint16_t members = (uint16_t)((1U << conn->members) - 1);

	if (receiver->unflushed)
		receiver->last_flushed = receiver->unflushed;
	receiver->unflushed = 0;
	return (receiver->last_flushed | lanes_being_flushed(conn)) & members;
}

static struct rw_recv *start(struct rw_conn *conn, struct rw_mr *mr, void *data, uint16_t lanes)
{
	struct rw_recv *recv;

	if (!conn->free_requests && !rw_conn_make_request(conn)) {
		rw_conn_violated(conn, "iflush was called with %d requests open; NCCL allows %d.",
				 RW_MAX_RECEIVES, NCCL_MAX_REQUESTS);
		return NULL;
	}
	recv = (struct rw_recv *)rw_conn_take_request(conn);
	recv->request.special = true;
	recv->request.count = 0;
	rw_flush_begin(recv, mr, (uintptr_t)data, lanes);
	advance_all(recv);
	return recv;
}

nccl_result_t rw_iflush(void *comm, int n, void **data, int *sizes, void **mhandles, void **request)
{
	struct rw_conn *conn = comm;
	uint16_t lanes;
	int last = n - 1;

	*request = NULL;
	while (last >= 0 &&
	       !(sizes[last] && mhandles[last] && ((struct rw_mr *)mhandles[last])->on_gpu))
		last--;
	if (last < 0 || rw_settings.flush_disable)
		return NCCL_SUCCESS;

	rw_conn_lock(conn);
	rw_conn_touch(conn);
	lanes = lanes_to_flush(conn);
	if (lanes)
		*request = start(conn, mhandles[last], data[last], lanes);
	rw_conn_unlock(conn);
	return lanes && !*request ? rw_conn_error(conn) : NCCL_SUCCESS;
}

/* Returns the lanes on which a read is still to be posted or answered. */
static unsigned advance_every_flush(struct rw_conn *conn)
{
	for (unsigned i = 0; conn->receiver.flushing && i < conn->requests_made; i++) {
		struct rw_recv *recv = (struct rw_recv *)rw_conn_request(conn, i);

		if (rw_request_state(&recv->request) == RW_REQUEST_FLUSHING)
			advance_all(recv);
	}
	return lanes_being_flushed(conn);
}

static void give_up(struct rw_conn *conn, const struct rw_port *port,
		    const struct rw_loopback *loopback, uint64_t waited)
{
	const char *cause = "its reads were not answered.";

	if (port->nic->dead)
		cause = "it raised IBV_EVENT_DEVICE_FATAL.";
	else if (!loopback)
		cause = RW_NO_MEMORY;
	else if (!loopback->opening && loopback->err)
		cause = loopback->why.text;
	rw_conn_fail(conn, NCCL_SYSTEM_ERROR,
		     "data that came through %s could not be flushed to the GPU in %.1f s: %s "
		     "Check the port and dmesg, and restart the job.",
		     port->name, rw_seconds(waited), cause);
}

void rw_flush_review(struct rw_conn *conn)
{
	struct rw_receiver *receiver = &conn->receiver;
	uint64_t now = rw_running_time();
	unsigned lanes;
	uint32_t done;

	rw_conn_lock(conn);
	lanes = conn->abandoned ? 0 : advance_every_flush(conn);
	done = receiver->flushes_done;
	rw_conn_unlock(conn);

	if (!lanes || done != receiver->flushes_seen)
		receiver->flush_stuck_since = 0;
	receiver->flushes_seen = done;
	if (lanes && !receiver->flush_stuck_since)
		receiver->flush_stuck_since = now;

	for (unsigned lane = 0; lanes >> lane && !conn->reported; lane++) {
		uint64_t waited = now - receiver->flush_stuck_since;
		struct rw_port *port = rw_lane_port(conn, lane);
		struct rw_loopback *loopback;

		if (!(lanes >> lane & 1))
			continue;
		loopback = port->nic->dead ? NULL : rw_loopback_provide(conn->pool, port);
		if (!loopback || waited > rw_grace())
			give_up(conn, port, loopback, waited);
	}
}
