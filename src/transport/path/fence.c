#include "transport/path/fence.h"

#include <errno.h>
#include <unistd.h>

#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"
#include "transport/path/window.h"

#define STOP_RETRIES 3
#define FIRST_STOP_PAUSE_US 20000U

/* How long completions are awaited from a NIC or a CQ that has reported its own failure. */
#define BROKEN_DRAIN_TIME (500 * RW_MSEC)

void rw_fence_ask(struct rw_path *path)
{
	if (!path->fence.asked)
		rw_conn_tell(path->conn, path, &(struct rw_message){ .type = RW_MSG_QUERY });
	path->fence.asked = true;
}

void rw_fence_answered(struct rw_path *path)
{
	path->fence.asked = false;
}

void rw_fence_complain(struct rw_path *path, bool qp_failed, const struct rw_why *why)
{
	struct rw_message message = { .type = RW_MSG_SUSPECT,
				      .trouble = { .hard = qp_failed, .why = *why } };

	rw_local_port_refresh(path->spec.port->index);
	rw_link_doubt(path->conn->peer->link);
	rw_conn_tell(path->conn, path, &message);
}

void rw_fence_report_error(struct rw_path *path)
{
	rw_fence_complain(path, true, &path->why);
}

void rw_fence_expect(struct rw_path *path, uint32_t chunks)
{
	path->fence.peer_count = chunks;
}

static RW_LOOP_LOCKED void poll_path(struct rw_path *path)
{
	rw_pool_lock(path->conn->pool);
	rw_cq_drain(path->conn->pool, path->queue.cq);
	rw_pool_unlock(path->conn->pool);
}

void rw_fence_take_count(struct rw_path *path, const struct rw_message *message)
{
	rw_fence_expect(path, message->chunks);
	if (rw_conn_sends(path->conn))
		poll_path(path);
}

/*
 * The change of state has ended all posting, the refilling of receives included. Now a poll, as
 * ionic reports successes that are still unpolled at the error state as flushed.
 */
enum rw_path_event rw_fence_prepare(struct rw_path *path)
{
	poll_path(path);
	return RW_EV_NONE;
}

enum rw_path_event rw_fence_stop_qp(struct rw_path *path)
{
	for (unsigned retries = 0;; retries++) {
		int err = rw_qp_stop(&path->queue.qp);

		if (!err || path->spec.port->nic->dead)
			return RW_EV_DONE;
		if (retries == STOP_RETRIES) {
			rw_why_write(&path->why, "%s", rw_errno_text(err));
			return RW_EV_FAILED;
		}
		usleep(FIRST_STOP_PAUSE_US << retries);
	}
}

void rw_fence_give_up(struct rw_path *path)
{
	rw_conn_fail(path->conn, NCCL_SYSTEM_ERROR, RW_CAUSE(QP_UNSTOPPABLE),
		     "cannot stop QP %u on %s (%s), so nothing can safely be sent again. Check "
		     "dmesg for NIC errors, and restart the job.",
		     path->queue.qp.address.qpn, path->spec.port->name, path->why.text);
}

enum rw_path_event rw_fence_send_fence(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_FENCE };

	rw_pool_lock(path->conn->pool);
	message.chunks = path->window.posted;
	rw_pool_unlock(path->conn->pool);
	rw_conn_tell(path->conn, path, &message);
	return RW_EV_NONE;
}

enum rw_path_event rw_fence_begin_drain(struct rw_path *path)
{
	path->fence.draining_since = rw_running_time();
	return RW_EV_NONE;
}

/* An empty CQ proves nothing: the error state flushes the receives at its leisure. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool drained(const struct rw_path *path)
{
	const struct rw_window *window = &path->window;

	if (path->spec.port->nic->dead && window->arrived == path->fence.peer_count)
		return true; /* nothing is in doubt */
	return window->arrived + window->recvs_failed == window->recvs_posted;
}

enum rw_path_event rw_fence_drain(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	uint64_t waited = rw_running_time() - path->fence.draining_since;
	bool dead = path->spec.port->nic->dead, done;

	rw_pool_lock(conn->pool);
	rw_cq_drain(conn->pool, path->queue.cq);
	done = drained(path);
	rw_pool_unlock(conn->pool);

	if (done)
		return RW_EV_DONE;
	if (waited >= (dead || path->queue.cq->broken ? BROKEN_DRAIN_TIME : rw_grace()))
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR,
			     (struct rw_cause){ RW_CAUSE_COUNT_UNKNOWN, dead, false },
			     "cannot tell which chunks arrived on %s: %s. Check dmesg for NIC "
			     "errors, and restart the job.",
			     path->spec.port->name,
			     dead ? "it raised IBV_EVENT_DEVICE_FATAL"
				  : "its receives were never flushed");
	return RW_EV_NONE;
}

void rw_fence_send_count(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_COUNT };

	rw_pool_lock(path->conn->pool);
	message.chunks = path->window.arrived;
	rw_pool_unlock(path->conn->pool);
	rw_conn_tell(path->conn, path, &message);
}

static RW_POOL_LOCKED int apply_count(struct rw_path *path, uint32_t arrived)
{
	if (!rw_status_is_outage(path->window.fault.status))
		return -EACCES;
	if (rw_before(arrived, path->window.completed) || rw_before(path->window.posted, arrived))
		return -ERANGE;
	rw_window_settle(path, arrived);
	return rw_window_take_back(path);
}

/* The fence may have brought out an access error. That is not retried: recovery reports it. */
enum rw_path_event rw_fence_resend(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	uint32_t completed;
	int err;

	rw_pool_lock(conn->pool);
	completed = path->window.completed;
	err = apply_count(path, path->fence.peer_count);
	rw_pool_unlock(conn->pool);

	if (err == -ERANGE)
		rw_conn_fail(
			conn, NCCL_REMOTE_ERROR, RW_CAUSE(COUNT_WRONG),
			"data may be lost: %s was told that %u chunks had arrived, but %s counts "
			"%u. Check dmesg on both hosts for NIC errors, and restart the job.",
			path->spec.port->name, completed, path->ends.remote_name,
			path->fence.peer_count);
	else if (err == -ENOMEM)
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(NO_MEMORY), RW_NO_MEMORY);
	return err ? RW_EV_NONE : RW_EV_DONE;
}
