#include "transport/path/courier.h"

#include <limits.h>
#include <stdlib.h>

#include "base/counters.h"
#include "base/settings.h"
#include "transport/path/landing.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"

/* When it has failed on every port, they are all tried again after this. */
#define BAR_TIME RW_SEC
#define COMMAND_TIME (500 * RW_MSEC)
#define MAX_STALL_DOUBLINGS 5U

#define HUNG "it does not answer commands."

enum state {
	IDLE,
	OPENING, /* a job */
	READY,
	STOPPING, /* a job, until it succeeds */
	SETTLING,
};

/* Its stay on one port, with a slot of its own. */
struct stay {
	struct rw_courier *courier;
	struct rw_borrowed_slot *slot;
	struct rw_loopback loopback;
	enum state state RW_LOOP_GUARDED;
	bool working RW_LOOP_GUARDED;
	uint64_t since RW_LOOP_GUARDED; /* in running time: the state began, or it last moved */
	bool counted;                   /* as carrying; under the slot's lock */
	atomic_bool in_doubt;           /* it ended with a copy unanswered, which may yet land */
};

struct rw_courier {
	struct rw_conn *conn;
	struct stay stays[RW_COURIER_SLOTS];
	struct stay *stay; /* the latest; set with the loop's lock and the pool's */

	uint64_t answered RW_LOOP_GUARDED;
	uint64_t barred RW_LOOP_GUARDED; /* a bit for each port */
	uint64_t barred_at RW_LOOP_GUARDED;
	unsigned stalls RW_LOOP_GUARDED;
	struct rw_why trouble RW_LOOP_GUARDED;

	/* Of the latest stay. */
	uint64_t last_copy RW_POOL_GUARDED; /* its ticket */
	bool denied RW_POOL_GUARDED;        /* a buffer cannot have keys on the port */
	bool awaits_keys RW_POOL_GUARDED;
	bool leaving RW_POOL_GUARDED; /* as soon as all is answered */
};

static struct stay *of_work(struct rw_work *work)
{
	return rw_container_of(work, struct stay, loopback.work);
}

static RW_POOL_LOCKED bool all_is_answered(const struct stay *stay)
{
	return stay->loopback.reads.posted == stay->loopback.reads.answered;
}

/* For the data path. */

uint64_t rw_courier_post(struct rw_conn *conn, struct rw_mr *mr, uint64_t address, uint32_t length)
{
	struct rw_courier *courier = conn->courier;
	struct rw_loopback *loopback = courier ? &courier->stay->loopback : NULL;
	enum rw_loan_state state;
	unsigned borrowed;
	uint64_t ticket;

	if (!courier || !loopback->reads.ready || courier->denied || courier->leaving)
		return 0;
	borrowed = rw_slot_index(courier->stay->slot);
	state = rw_loan_want(conn, mr, borrowed);
	courier->denied = state == RW_LOAN_DENIED;
	courier->awaits_keys = state != RW_LOAN_READY;
	if (courier->denied)
		rw_conn_wake(conn);
	if (courier->awaits_keys)
		return 0;

	ticket = rw_loopback_copy(
		loopback, (struct rw_span){ address, address, mr->loans[borrowed].shadow_key,
					    mr->keys[conn->members + borrowed], length });
	/* Of a chain that is refused, the write may have been posted. */
	if (length && (ticket || !loopback->reads.ready))
		courier->last_copy = ticket ? ticket : loopback->reads.posted + 1;
	return ticket;
}

void rw_courier_poll(struct rw_conn *conn)
{
	struct rw_courier *courier = conn->courier;

	if (!courier)
		return;
	rw_loopback_poll(&courier->stay->loopback);
	if (courier->leaving && all_is_answered(courier->stay))
		rw_conn_wake(conn);
}

enum rw_read_fate rw_courier_fate(const struct rw_conn *conn, uint64_t ticket)
{
	return rw_loopback_fate(&conn->courier->stay->loopback, ticket);
}

bool rw_courier_is_at_rest(const struct rw_conn *conn)
{
	const struct rw_courier *courier = conn->courier;

	return courier && courier->stay->loopback.reads.ready && !courier->awaits_keys &&
	       all_is_answered(courier->stay);
}

/* Jobs. The slot's lock keeps them apart from rw_courier_end(). */

static void destroy_qp(struct stay *stay)
{
	rw_queue_destroy(stay->loopback.pool, &stay->loopback.queue);
	if (stay->counted)
		rw_counters_add_carrying(stay->loopback.port->index, -1);
	stay->counted = false;
}

static void open_qp(struct rw_work *work)
{
	struct stay *stay = of_work(work);

	pthread_mutex_lock(&stay->slot->lock);
	if (!rw_conn_in(stay->courier->conn, RW_CONNS_ABANDONED)) {
		rw_counters_add_carrying(stay->loopback.port->index, 1);
		stay->counted = true;
		stay->loopback.err = rw_loopback_open(&stay->loopback);
	}
	pthread_mutex_unlock(&stay->slot->lock);
}

/* A QP that may be writing is given up only once it has stopped, or its NIC has died. */
static void close_qp(struct rw_work *work)
{
	struct stay *stay = of_work(work);
	struct rw_qp *qp = &stay->loopback.queue.qp;

	pthread_mutex_lock(&stay->slot->lock);
	stay->loopback.err = qp->qp && stay->in_doubt && !qp->nic->dead ? rw_qp_stop(qp) : 0;
	if (!stay->loopback.err)
		destroy_qp(stay);
	pthread_mutex_unlock(&stay->slot->lock);
}

static RW_LOOP_LOCKED void enter(struct stay *stay, enum state state)
{
	stay->state = state;
	stay->since = rw_running_time();
}

static RW_LOOP_LOCKED void bar_port(const struct stay *stay, const char *reason)
{
	struct rw_courier *courier = stay->courier;

	courier->barred |= UINT64_C(1) << stay->loopback.port->index;
	courier->barred_at = rw_running_time();
	rw_why_write(&courier->trouble, "%s: %.400s", stay->loopback.port->name, reason);
}

static RW_LOOP_LOCKED void opened(struct rw_work *work)
{
	struct stay *stay = of_work(work);
	struct rw_conn *conn = stay->courier->conn;

	stay->working = false;
	if (stay->state == OPENING && stay->loopback.err)
		bar_port(stay, stay->loopback.why.text);
	if (stay->state == OPENING)
		enter(stay, stay->loopback.err ? STOPPING : READY);
	rw_pool_lock(conn->pool);
	rw_loopback_start(&stay->loopback,
			  stay->state == READY && !rw_conn_in(conn, RW_CONNS_ABANDONED));
	rw_conn_wake(conn);
	rw_pool_unlock(conn->pool);
	rw_conn_release(conn);
}

static RW_LOOP_LOCKED void closed(struct rw_work *work)
{
	struct stay *stay = of_work(work);
	struct rw_conn *conn = stay->courier->conn;

	stay->working = false;
	if (stay->loopback.err) {
		bar_port(stay, "its QP cannot be stopped."); /* the next visit tries again */
	} else {
		enter(stay, SETTLING);
		stay->slot->users = 0;
		rw_conn_review_soon(conn);
	}
	rw_conn_release(conn);
}

static RW_LOOP_LOCKED void submit(struct stay *stay, void (*run)(struct rw_work *work),
				  void (*done)(struct rw_work *work))
{
	stay->working = true;
	stay->loopback.work = (struct rw_work){ .run = run,
						.done = done,
						.lane = rw_nic_lane(stay->loopback.port) };
	rw_conn_hold(stay->courier->conn);
	rw_work_submit(&stay->loopback.work);
}

/* The choice of a port. */

static RW_LOOP_LOCKED bool may_use(const struct rw_courier *courier, const struct rw_port *port)
{
	return rw_local_status(port->index)->up && !(courier->barred >> port->index & 1) &&
	       !rw_lane_is_stuck(rw_nic_lane(port)) &&
	       (rw_conn_has_member(courier->conn, port) ||
		(courier->conn->terms.recovery && rw_settings.borrow != RW_BORROW_NONE));
}

/* A port that brings data has keys already, and is known to reach the GPU. */
static RW_LOOP_LOCKED unsigned cost_of(const struct rw_conn *conn, const struct rw_port *port,
				       uint64_t suspects)
{
	bool brings_data = false;

	rw_for_each_path(path, conn)
		brings_data |= path->spec.port == port &&
			       rw_path_in(path, RW_PATH_ACTIVE | RW_PATHS_JOINING);
	return (unsigned)(suspects >> port->index & 1) << 6 |
	       (unsigned)rw_local_drained(port->index) << 5 | (unsigned)!brings_data << 4 |
	       rw_port_distance(port, conn->device->ports[0]);
}

/* NULL: none may be used. */
static RW_LOOP_LOCKED struct rw_port *best_port(const struct rw_courier *courier, uint64_t suspects)
{
	struct rw_port *best = NULL, *port;
	unsigned least = UINT_MAX;

	for (unsigned i = 0; (port = rw_port_at(i)); i++) {
		unsigned cost =
			may_use(courier, port) ? cost_of(courier->conn, port, suspects) : UINT_MAX;

		if (cost < least) {
			least = cost;
			best = port;
		}
	}
	return best;
}

/* States. */

static RW_LOOP_LOCKED void begin(struct stay *stay, struct rw_port *port)
{
	struct rw_courier *courier = stay->courier;
	struct rw_conn *conn = courier->conn;

	rw_pool_lock(conn->pool);
	rw_loan_use_slot(conn, rw_slot_index(stay->slot), port);
	stay->loopback.reads.posted = courier->stay->loopback.reads.posted;
	courier->stay = stay;
	courier->last_copy = 0;
	courier->denied = courier->awaits_keys = false;
	rw_pool_unlock(conn->pool);
	stay->loopback.port = port;
	stay->loopback.status = *rw_local_status(port->index);
	enter(stay, OPENING);
	submit(stay, open_qp, opened);
}

/* The last port's firmware may hang, so it is waited for only if a copy is in doubt. */
static RW_LOOP_LOCKED void move_on(struct rw_courier *courier, uint64_t suspects)
{
	struct rw_port *port;

	if (courier->stay->state == OPENING || courier->stay->state == READY ||
	    courier->stay->in_doubt)
		return;
	port = best_port(courier, suspects);
	if (!port && rw_running_time() > courier->barred_at + BAR_TIME)
		courier->barred = 0;
	for (struct stay *stay = courier->stays; port && stay < courier->stays + RW_COURIER_SLOTS;
	     stay++) {
		if (stay->state == IDLE && !stay->slot->port) {
			begin(stay, port);
			return;
		}
	}
}

/* Each verdict doubles the next wait, as the port may only be slow. */
static RW_LOOP_LOCKED bool has_waited(const struct stay *stay, uint64_t timeout)
{
	unsigned *stalls = &stay->courier->stalls;

	if (rw_running_time() <= stay->since + (timeout << RW_MIN(*stalls, MAX_STALL_DOUBLINGS)))
		return false;
	++*stalls;
	return true;
}

static RW_LOOP_LOCKED bool seems_hung(const struct stay *stay)
{
	return rw_lane_is_stuck(rw_nic_lane(stay->loopback.port)) && has_waited(stay, COMMAND_TIME);
}

static RW_LOOP_LOCKED RW_POOL_LOCKED bool has_stalled(struct stay *stay)
{
	struct rw_courier *courier = stay->courier;
	uint64_t answered = stay->loopback.reads.answered;

	if (all_is_answered(stay) || answered != courier->answered) {
		stay->since = rw_running_time();
		courier->answered = all_is_answered(stay) ? UINT64_MAX : answered;
	}
	return has_waited(stay, (uint64_t)rw_settings.stall_ms * RW_MSEC);
}

/* NULL: nothing is wrong with it. */
static RW_LOOP_LOCKED RW_POOL_LOCKED const char *find_fault(struct stay *stay)
{
	struct rw_courier *courier = stay->courier;
	struct rw_loopback *loopback = &stay->loopback;

	if (loopback->reads.ready)
		rw_cq_drain(loopback->pool, loopback->queue.cq);
	if (loopback->queue.qp.nic->dead)
		return "it raised IBV_EVENT_DEVICE_FATAL.";
	if (!rw_local_status(loopback->port->index)->up)
		return "it is down.";
	if (courier->denied)
		return stay->slot->denial ? stay->slot->denial->text : RW_NO_MEMORY;
	if (!loopback->reads.ready)
		return rw_status_is_outage(loopback->reads.last_failure)
			       ? "its loopback QP failed."
			       : "it cannot reach the GPU. Check PCIe ACS and the IOMMU.";
	if (courier->awaits_keys && all_is_answered(stay))
		return seems_hung(stay) || rw_loan_is_overdue(stay->slot) ? HUNG : NULL;
	return has_stalled(stay) ? "its reads were not answered." : NULL;
}

static RW_POOL_LOCKED void take_no_more(struct rw_courier *courier)
{
	if (courier->last_copy > courier->stay->loopback.reads.good_until)
		courier->stay->in_doubt = true;
	courier->stay->loopback.reads.ready = false;
	courier->leaving = false;
}

static RW_LOOP_LOCKED bool should_leave_drained_port(const struct stay *stay)
{
	const struct rw_port *best;

	if (!rw_local_drained(stay->loopback.port->index))
		return false;
	best = best_port(stay->courier, 0);
	return best && !rw_local_drained(best->index);
}

static RW_LOOP_LOCKED void watch(struct stay *stay, bool wanted)
{
	struct rw_courier *courier = stay->courier;
	bool leave = !wanted || should_leave_drained_port(stay);
	const char *fault;

	rw_pool_lock(courier->conn->pool);
	courier->leaving = leave;
	fault = find_fault(stay);
	if (fault)
		bar_port(stay, fault);
	if (fault || !wanted || (leave && all_is_answered(stay))) {
		take_no_more(courier);
		enter(stay, STOPPING);
	}
	rw_pool_unlock(courier->conn->pool);
}

static RW_LOOP_LOCKED bool has_settled(const struct stay *stay)
{
	return !stay->in_doubt ||
	       rw_running_time() >= stay->since + (stay->loopback.queue.qp.nic->dead
							   ? RW_DEAD_LANDING_TIME
							   : RW_LANDING_TIME);
}

static RW_LOOP_LOCKED void review_stay(struct stay *stay, bool wanted)
{
	if (stay->state == OPENING && seems_hung(stay)) {
		bar_port(stay, HUNG);
		enter(stay, STOPPING);
	}
	if (stay->state == READY)
		watch(stay, wanted);
	if (stay->state == STOPPING && !stay->working)
		submit(stay, close_qp, closed);
	if (stay->state == SETTLING && has_settled(stay)) {
		stay->in_doubt = false;
		enter(stay, IDLE);
	}
}

static RW_LOOP_LOCKED struct rw_courier *create(struct rw_conn *conn)
{
	struct rw_courier *courier = calloc(1, sizeof(*courier));

	if (!courier)
		return NULL;
	courier->conn = conn;
	courier->stay = courier->stays;
	for (unsigned i = 0; i < RW_COURIER_SLOTS; i++) {
		courier->stays[i].courier = courier;
		courier->stays[i].slot = &conn->keys.borrowed[RW_BORROWED_SLOTS + i];
		courier->stays[i].loopback.pool = conn->pool;
	}
	rw_pool_lock(conn->pool);
	conn->courier = courier;
	rw_pool_unlock(conn->pool);
	return courier;
}

void rw_courier_review(struct rw_conn *conn, bool wanted, uint64_t suspects)
{
	struct rw_courier *courier = conn->courier;

	if (rw_conn_in(conn, RW_CONNS_ABANDONED) || (!courier && !wanted))
		return;
	if (!courier && !(courier = create(conn)))
		return;
	for (unsigned i = 0; i < RW_COURIER_SLOTS; i++)
		review_stay(&courier->stays[i], wanted);
	if (wanted)
		move_on(courier, suspects);
	else
		courier->barred = courier->stalls = 0;
}

const struct rw_why *rw_courier_trouble(const struct rw_conn *conn)
{
	return conn->courier && conn->courier->trouble.text[0] ? &conn->courier->trouble : NULL;
}

void rw_courier_end(struct rw_conn *conn)
{
	struct rw_courier *courier;

	rw_pool_lock(conn->pool);
	courier = conn->courier;
	if (courier)
		take_no_more(courier);
	rw_pool_unlock(conn->pool);
	for (unsigned i = 0; courier && i < RW_COURIER_SLOTS; i++) {
		pthread_mutex_lock(&courier->stays[i].slot->lock);
		destroy_qp(&courier->stays[i]);
		pthread_mutex_unlock(&courier->stays[i].slot->lock);
	}
}
