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
#define MAX_STALL_DOUBLINGS 5U

enum state {
	IDLE,
	OPENING, /* a job */
	READY,
	STOPPING, /* a job, until it succeeds */
	SETTLING,
};

struct rw_courier {
	struct rw_conn *conn;
	struct rw_loopback loopback;
	enum state state RW_LOOP_GUARDED;
	bool working RW_LOOP_GUARDED;
	uint64_t since RW_LOOP_GUARDED;    /* in running time: the state began, or it last moved */
	uint64_t answered RW_LOOP_GUARDED; /* by then */
	uint64_t barred RW_LOOP_GUARDED;   /* a bit for each port */
	unsigned stalls RW_LOOP_GUARDED; /* each doubles the next wait: the way may only be slow */
	struct rw_why trouble RW_LOOP_GUARDED;

	uint64_t last_copy RW_POOL_GUARDED; /* its ticket */
	bool denied RW_POOL_GUARDED;        /* a buffer cannot have keys on this port */
	bool awaits_keys RW_POOL_GUARDED;
	bool counted;         /* as carrying; under the slot's lock */
	atomic_bool in_doubt; /* it left the port with a copy unanswered */
};

static struct rw_borrowed_slot *slot_of(struct rw_conn *conn)
{
	return &conn->keys.borrowed[RW_COURIER_SLOT];
}

static struct rw_courier *of_work(struct rw_work *work)
{
	return rw_container_of(work, struct rw_courier, loopback.work);
}

/* For the data path. */

uint64_t rw_courier_post(struct rw_conn *conn, struct rw_mr *mr, uint64_t address, uint32_t length)
{
	struct rw_courier *courier = conn->courier;
	const struct rw_loan *loan = &mr->loans[RW_COURIER_SLOT];
	enum rw_loan_state state;
	uint64_t ticket;

	if (!courier || !courier->loopback.reads.ready || courier->denied)
		return 0;
	state = rw_loan_want(conn, mr, RW_COURIER_SLOT);
	courier->denied = state == RW_LOAN_DENIED;
	courier->awaits_keys = state != RW_LOAN_READY;
	if (courier->denied)
		rw_conn_wake(conn);
	if (courier->awaits_keys)
		return 0;

	ticket = rw_loopback_copy(&courier->loopback,
				  (struct rw_span){ address, address, loan->shadow_key,
						    mr->keys[conn->members + RW_COURIER_SLOT],
						    length });
	/* Of a chain that is refused, the write may have been posted. */
	if (length && (ticket || !courier->loopback.reads.ready))
		courier->last_copy = ticket ? ticket : courier->loopback.reads.posted + 1;
	return ticket;
}

void rw_courier_poll(struct rw_conn *conn)
{
	if (conn->courier)
		rw_loopback_poll(&conn->courier->loopback);
}

enum rw_read_fate rw_courier_fate(const struct rw_conn *conn, uint64_t ticket)
{
	return rw_loopback_fate(&conn->courier->loopback, ticket);
}

bool rw_courier_is_at_rest(const struct rw_conn *conn)
{
	const struct rw_courier *courier = conn->courier;

	return courier && courier->loopback.reads.ready && !courier->awaits_keys &&
	       courier->loopback.reads.posted == courier->loopback.reads.answered;
}

/* Jobs. The slot's lock keeps them apart from rw_courier_end(). */

static void destroy_qp(struct rw_courier *courier)
{
	rw_queue_destroy(courier->conn->pool, &courier->loopback.queue);
	if (courier->counted)
		rw_counters_add_carrying(courier->loopback.port->index, -1);
	courier->counted = false;
}

static void open_qp(struct rw_work *work)
{
	struct rw_courier *courier = of_work(work);

	pthread_mutex_lock(&slot_of(courier->conn)->lock);
	if (!rw_conn_in(courier->conn, RW_CONNS_ABANDONED)) {
		rw_counters_add_carrying(courier->loopback.port->index, 1);
		courier->counted = true;
		courier->loopback.err = rw_loopback_open(&courier->loopback);
	}
	pthread_mutex_unlock(&slot_of(courier->conn)->lock);
}

/* A QP that may be writing is given up only once it has stopped, or its NIC has died. */
static void close_qp(struct rw_work *work)
{
	struct rw_courier *courier = of_work(work);
	struct rw_queue *queue = &courier->loopback.queue;

	pthread_mutex_lock(&slot_of(courier->conn)->lock);
	courier->loopback.err = queue->qp.qp && courier->in_doubt && !queue->qp.nic->dead
					? rw_qp_stop(&queue->qp)
					: 0;
	if (!courier->loopback.err)
		destroy_qp(courier);
	pthread_mutex_unlock(&slot_of(courier->conn)->lock);
}

static RW_LOOP_LOCKED void enter(struct rw_courier *courier, enum state state)
{
	courier->state = state;
	courier->since = rw_running_time();
}

static RW_LOOP_LOCKED void bar_port(struct rw_courier *courier, const char *reason)
{
	courier->barred |= UINT64_C(1) << courier->loopback.port->index;
	rw_why_write(&courier->trouble, "%s: %.400s", courier->loopback.port->name, reason);
}

static RW_LOOP_LOCKED void job_done(struct rw_work *work)
{
	struct rw_courier *courier = of_work(work);
	struct rw_conn *conn = courier->conn;
	int err = courier->loopback.err;

	courier->working = false;
	if (courier->state == OPENING) {
		if (err)
			bar_port(courier, courier->loopback.why.text);
		enter(courier, err ? STOPPING : READY);
		rw_pool_lock(conn->pool);
		courier->denied = courier->awaits_keys = false;
		courier->last_copy = 0;
		rw_loopback_start(&courier->loopback,
				  !err && !rw_conn_in(conn, RW_CONNS_ABANDONED));
		rw_conn_wake(conn);
		rw_pool_unlock(conn->pool);
	} else if (err) {
		bar_port(courier, "its QP cannot be stopped."); /* the next visit tries again */
	} else {
		enter(courier, SETTLING);
		slot_of(conn)->users = 0;
		rw_conn_review_soon(conn);
	}
	rw_conn_release(conn);
}

static RW_LOOP_LOCKED void submit(struct rw_courier *courier, void (*run)(struct rw_work *work))
{
	courier->working = true;
	courier->loopback.work = (struct rw_work){ .run = run,
						   .done = job_done,
						   .lane = rw_nic_lane(courier->loopback.port) };
	rw_conn_hold(courier->conn);
	rw_work_submit(&courier->loopback.work);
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

static RW_LOOP_LOCKED void begin(struct rw_courier *courier, uint64_t suspects)
{
	struct rw_conn *conn = courier->conn;
	struct rw_port *port = best_port(courier, suspects);

	if (!port && rw_running_time() > courier->since + BAR_TIME)
		courier->barred = 0;
	if (!port || slot_of(conn)->port)
		return;
	rw_pool_lock(conn->pool);
	rw_loan_use_slot(conn, RW_COURIER_SLOT, port);
	rw_pool_unlock(conn->pool);
	courier->loopback.port = port;
	courier->loopback.status = *rw_local_status(port->index);
	courier->in_doubt = false;
	enter(courier, OPENING);
	submit(courier, open_qp);
}

static RW_LOOP_LOCKED RW_POOL_LOCKED bool has_stalled(struct rw_courier *courier)
{
	uint64_t now = rw_running_time(), answered = courier->loopback.reads.answered;
	uint64_t timeout = (uint64_t)rw_settings.stall_ms * RW_MSEC
			   << RW_MIN(courier->stalls, MAX_STALL_DOUBLINGS);

	if (answered == courier->loopback.reads.posted || answered != courier->answered) {
		courier->since = now;
		courier->answered =
			answered == courier->loopback.reads.posted ? UINT64_MAX : answered;
	}
	return now > courier->since + timeout;
}

/* NULL: nothing is wrong with it. */
static RW_LOOP_LOCKED RW_POOL_LOCKED const char *find_fault(struct rw_courier *courier)
{
	struct rw_loopback *loopback = &courier->loopback;
	const struct rw_why *denial = slot_of(courier->conn)->denial;

	if (loopback->reads.ready)
		rw_cq_drain(loopback->pool, loopback->queue.cq);
	if (loopback->queue.qp.nic->dead)
		return "it raised IBV_EVENT_DEVICE_FATAL.";
	if (!rw_local_status(loopback->port->index)->up)
		return "it is down.";
	if (courier->denied)
		return denial ? denial->text : RW_NO_MEMORY;
	if (!loopback->reads.ready)
		return rw_status_is_outage(loopback->reads.last_failure)
			       ? "its loopback QP failed."
			       : "it cannot reach the GPU. Check PCIe ACS and the IOMMU.";
	if (!has_stalled(courier))
		return NULL;
	courier->stalls++;
	return "its reads were not answered.";
}

static RW_POOL_LOCKED void take_no_more(struct rw_courier *courier)
{
	if (courier->last_copy > courier->loopback.reads.good_until)
		courier->in_doubt = true;
	courier->loopback.reads.ready = false;
}

static RW_LOOP_LOCKED bool should_leave_drained_port(const struct rw_courier *courier)
{
	const struct rw_port *best;

	if (!rw_local_drained(courier->loopback.port->index))
		return false;
	best = best_port(courier, 0);
	return best && !rw_local_drained(best->index);
}

static RW_LOOP_LOCKED void watch(struct rw_courier *courier, bool wanted)
{
	bool leave = !wanted || should_leave_drained_port(courier);
	const char *fault;

	rw_pool_lock(courier->conn->pool);
	fault = find_fault(courier);
	if (fault)
		bar_port(courier, fault);
	if (fault || leave) {
		take_no_more(courier);
		enter(courier, STOPPING);
	}
	rw_pool_unlock(courier->conn->pool);
}

static RW_LOOP_LOCKED bool has_settled(const struct rw_courier *courier)
{
	return !courier->in_doubt ||
	       rw_running_time() >= courier->since + (courier->loopback.queue.qp.nic->dead
							      ? RW_DEAD_LANDING_TIME
							      : RW_LANDING_TIME);
}

static RW_LOOP_LOCKED struct rw_courier *create(struct rw_conn *conn)
{
	struct rw_courier *courier = calloc(1, sizeof(*courier));

	if (!courier)
		return NULL;
	courier->conn = conn;
	courier->loopback.pool = conn->pool;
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
	if (courier->state == READY)
		watch(courier, wanted);
	if (courier->state == STOPPING && !courier->working)
		submit(courier, close_qp);
	if (courier->state == SETTLING && has_settled(courier))
		enter(courier, IDLE);
	if (courier->state == IDLE && wanted)
		begin(courier, suspects);
	if (courier->state == IDLE && !wanted)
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
	if (!courier)
		return;
	pthread_mutex_lock(&slot_of(conn)->lock);
	destroy_qp(courier);
	pthread_mutex_unlock(&slot_of(conn)->lock);
}
