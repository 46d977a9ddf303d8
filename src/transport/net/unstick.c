#include "transport/net/unstick.h"

#include <errno.h>

#include "transport/net/deliver.h"
#include "transport/net/staging.h"
#include "transport/path/courier.h"
#include "transport/path/landing.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"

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
	rw_deliver_advance(recv);
	waits->slots |= flush->key_slots;
	waits->overdue |= flush->overdue && flush->key_slots;
	waits->staged |= recv->staged != 0;
}

/*
 * Half a receive must not keep a slot that no path uses, as the rest may need it. What came that
 * way has landed by now, so a flush through the port that brings the rest does for it too.
 */
static RW_LOOP_LOCKED RW_POOL_LOCKED void let_go_of_slot(struct rw_recv_comm *receiver,
							 unsigned borrowed, uint64_t now)
{
	const struct rw_conn *conn = &receiver->comm.conn;
	const struct rw_borrowed_slot *slot = &conn->keys.borrowed[borrowed];
	unsigned bit = 1U << (conn->members + borrowed);

	if (!slot->port || slot->users || now < slot->unused_since + RW_LANDING_TIME)
		return;
	for (unsigned i = 0; i < RW_RING_SLOTS; i++) {
		struct rw_recv *recv = receiver->open[i];

		if (recv && recv->to_flush & bit) {
			recv->to_flush &= (uint16_t)~bit;
			recv->intricate = recv->in_doubt = true;
		}
	}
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

void rw_unstick_deliveries(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	bool alive = rw_conn_in(conn, RW_CONNS_RUNNING | RW_CONNS_PEERLESS), wanted;
	uint64_t now = rw_running_time();
	struct waits waits = { 0 };

	rw_pool_lock(conn->pool);
	for (unsigned i = 0; alive && receiver->flushes.count && i < receiver->comm.requests_made;
	     i++) {
		struct rw_recv *recv = rw_flushing_at(receiver, i);

		if (recv)
			review_flush(recv, now, &waits);
	}
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++)
		let_go_of_slot(receiver, i, now);
	wanted = waits.overdue || rw_staging_has_chunks(receiver) || rw_loans_have_shadows(conn);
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
