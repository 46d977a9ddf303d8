#include "transport/path/fence.h"

#include <errno.h>

#include "base/clock.h"
#include "transport/net/receiver.h"
#include "transport/net/sender.h"
#include "transport/path/ending.h"
#include "transport/path/ports.h"
#include "transport/queue/completion.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/health.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"

#define MAX_STOP_TRIES 4
#define STOP_RETRY_PAUSE (10 * RW_MSEC)

/* How long completions are awaited from a NIC or a queue that has reported its own failure. */
#define BROKEN_DRAIN_TIME (500 * RW_MSEC)

static void stop(struct rw_path *path);

static int stop_job(struct rw_path *path)
{
	return rw_qp_stop(&path->qp);
}

static void send_fence(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_FENCE };

	rw_conn_lock(path->conn);
	message.chunks = path->posted;
	rw_conn_unlock(path->conn);
	rw_conn_tell(path->conn, path, &message);
}

static void send_count(struct rw_path *path, uint32_t arrived)
{
	struct rw_message message = { .type = RW_MSG_COUNT, .chunks = arrived };

	rw_conn_tell(path->conn, path, &message);
	rw_path_retire(path);
}

/* An empty completion queue proves nothing: the error state flushes the receives at its leisure. */
static bool drained(const struct rw_path *path)
{
	if (path->port->nic->dead && path->arrived == path->sent)
		return true; /* nothing is in doubt */
	return path->arrived + path->recvs_failed == path->recvs_posted;
}

static void drain(struct rw_timer *timer)
{
	struct rw_path *path = rw_path_of_timer(timer);
	struct rw_conn *conn = path->conn;
	uint64_t now = rw_now(), waited = rw_running_time() - path->draining_since;
	bool dead = path->port->nic->dead, done;
	uint32_t arrived;

	if (conn->ending)
		return;
	rw_conn_lock(conn);
	rw_poll_all(conn->pool, path->berth.cq);
	done = drained(path);
	arrived = path->arrived;
	rw_conn_unlock(conn);

	if (done)
		send_count(path, arrived);
	else if (waited < (dead || path->berth.cq->broken ? BROKEN_DRAIN_TIME : rw_grace()))
		rw_path_set_timer(path, drain, now);
	else
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR,
			     "cannot tell which chunks arrived on %s: %s. Check dmesg for NIC "
			     "errors, and restart the job.",
			     path->port->name,
			     dead ? "it raised IBV_EVENT_DEVICE_FATAL"
				  : "its receives were never flushed");
}

static void stop_again(struct rw_timer *timer)
{
	struct rw_path *path = rw_path_of_timer(timer);

	if (!path->conn->ending)
		stop(path);
}

static void stopped(struct rw_path *path, int err)
{
	if (path->conn->ending)
		return;

	if (!err || path->port->nic->dead) {
		if (path->conn->is_sender) {
			send_fence(path);
			return;
		}
		rw_path_set_state(path, RW_PATH_DRAINING);
		path->draining_since = rw_running_time();
		drain(&path->timer);
	} else if (++path->stop_tries < MAX_STOP_TRIES) {
		path->timer.expired = stop_again;
		rw_timer_set(&path->timer, rw_now() + (STOP_RETRY_PAUSE << path->stop_tries));
	} else {
		rw_conn_fail(path->conn, NCCL_SYSTEM_ERROR,
			     "cannot stop QP %u on %s (%s), so nothing can safely be sent again. "
			     "Check dmesg for NIC errors, and restart the job.",
			     path->qp.address.qpn, path->port->name, rw_errno_text(err));
	}
}

/*
 * The change of state comes first: it ends all posting, the refilling of receives included. Then a
 * poll, as ionic reports successes that are still unpolled at the error state as flushed.
 */
static void stop(struct rw_path *path)
{
	rw_path_set_state(path, RW_PATH_FENCING);
	rw_conn_lock(path->conn);
	rw_poll_all(path->conn->pool, path->berth.cq);
	rw_conn_unlock(path->conn);
	rw_path_run(path, stop_job, stopped);
}

/* If the stall was only a slow link, the next path will stall too, unless it is given longer. */
static void note_failover(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	if (path->suspect || path->failed)
		rw_publish_count(path, RW_TOTAL_FAILOVERS);
	if (path->stalled && !path->failed)
		conn->stall_timeout =
			RW_MAX(conn->stall_timeout,
			       RW_MIN(2 * path->stall_timeout_when_suspected, rw_grace() / 2));
}

void rw_fence(struct rw_path *path)
{
	note_failover(path);
	stop(path);
}

void rw_fence_if_answered(struct rw_path *path)
{
	if (path->asked)
		return;
	path->asked = true;
	rw_conn_tell(path->conn, path, &(struct rw_message){ .type = RW_MSG_QUERY });
}

void rw_on_query(struct rw_path *path, const struct rw_message *message)
{
	(void)message;
	rw_conn_tell(path->conn, path, &(struct rw_message){ .type = RW_MSG_ANSWER });
}

void rw_on_answer(struct rw_path *path, const struct rw_message *message)
{
	struct rw_conn *conn = path->conn;

	(void)message;
	path->asked = false;
	if (path->state != RW_PATH_LIVE)
		return;

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	rw_conn_unlock(conn);
	rw_check_paths(conn);
	if (!conn->ending && path->state == RW_PATH_LIVE && rw_planner_wants_rid_of(path))
		rw_fence(path);
}

/* A sound path first; then the newest. */
static uint64_t offer_merit(const struct rw_path *path)
{
	bool sound = !path->suspect && rw_local_status(path->port->index)->up;

	return (uint64_t)sound << 33 | path->id;
}

static struct rw_path *next_offer_path(const struct rw_path *old)
{
	struct rw_path *best = NULL;

	rw_for_each_path(path, old->conn)
		if (path->state == RW_PATH_LIVE && !path->fault.happened &&
		    (!best || offer_merit(path) > offer_merit(best)))
			best = path;
	return best;
}

void rw_on_fence(struct rw_path *path, const struct rw_message *message)
{
	struct rw_conn *conn = path->conn;

	if (path->state != RW_PATH_LIVE)
		return;
	path->sent = message->chunks;
	rw_local_port_refresh(path->port->index);
	rw_fence(path);
	rw_conn_lock(conn);
	if (conn->receiver.offer_path == path)
		rw_receiver_set_offer_path(conn, next_offer_path(path));
	rw_conn_unlock(conn);
}

/* With the pool's lock. */
static int apply_count(struct rw_path *path, uint32_t arrived)
{
	if (rw_before(arrived, path->completed) || rw_before(path->posted, arrived))
		return -ERANGE;
	rw_sender_settle(path, arrived);
	return rw_sender_take_back(path);
}

void rw_on_count(struct rw_path *path, const struct rw_message *message)
{
	struct rw_conn *conn = path->conn;
	uint32_t completed;
	int err;

	if (path->state != RW_PATH_FENCING)
		return;

	/* The fence may have brought out an access error, which must not be retried. */
	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	rw_conn_unlock(conn);
	rw_check_paths(conn);
	if (conn->ending)
		return;

	rw_grace_note_deliveries(conn); /* the watchdog will not see this path again */
	rw_conn_lock(conn);
	completed = path->completed;
	err = apply_count(path, message->chunks);
	rw_sender_pump(conn);
	rw_conn_unlock(conn);

	if (err == -ERANGE)
		rw_conn_fail(
			conn, NCCL_REMOTE_ERROR,
			"data may be lost: %s was told that %u chunks had arrived, but %s counts "
			"%u. Check dmesg on both hosts for NIC errors, and restart the job.",
			path->port->name, completed, path->remote_name, message->chunks);
	else if (err)
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_NO_MEMORY);
	else
		rw_path_retire(path);
}
