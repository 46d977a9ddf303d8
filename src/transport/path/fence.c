#include "transport/path/fence.h"

#include <errno.h>
#include <unistd.h>

#include "transport/path/keys.h"
#include "transport/path/landing.h"
#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"
#include "transport/path/window.h"
#include "transport/queue/cq.h"

#define FIRST_RETRY_PAUSE_US 20000U
#define LONGEST_RETRY_PAUSE_US 640000U

/* An ACK can overtake the receiver's completion, though by far less than this. */
#define CATCH_UP_TIME (500 * RW_MSEC)

/* How long receives have to come back, before the QP is reset. */
#define DRAIN_TIME (20 * RW_MSEC)

void rw_fence_ask(struct rw_path *path)
{
	if (!path->fence.asked)
		rw_path_tell(path, RW_MSG_QUERY);
	path->fence.asked = true;
}

void rw_fence_answered(struct rw_path *path)
{
	path->fence.asked = false;
}

void rw_fence_complain(struct rw_path *path, bool qp_failed, const struct rw_why *why)
{
	struct rw_message message = { .type = RW_MSG_SUSPECT,
				      .trouble = { qp_failed, path->cause, *why } };

	rw_local_port_refresh(path->spec.port->index);
	rw_link_doubt(path->conn->peer->link);
	rw_conn_tell(path->conn, path, &message);
}

void rw_fence_tell_of_offers(struct rw_conn *conn, uint32_t until)
{
	rw_conn_tell(conn, NULL, &(struct rw_message){ .type = RW_MSG_OFFERED, .chunks = until });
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
	path->fence.peer_completed = message->completed;
	if (rw_conn_sends(path->conn))
		poll_path(path);
	else
		rw_keys_withdraw(path);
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

enum rw_path_event rw_fence_begin_wait(struct rw_path *path)
{
	path->fence.since = rw_running_time();
	path->retry_pause_us = 0;
	return RW_EV_NONE;
}

static RW_LOOP_LOCKED uint64_t waited(const struct rw_path *path)
{
	return rw_running_time() - path->fence.since;
}

/* If it waits in vain, the count is too low, and the sender says so. */
enum rw_path_event rw_fence_catch_up(struct rw_path *path)
{
	bool behind;

	poll_path(path);
	rw_pool_lock(path->conn->pool);
	behind = rw_before(path->window.arrived, path->fence.peer_completed);
	rw_pool_unlock(path->conn->pool);
	return behind && waited(path) < CATCH_UP_TIME ? RW_EV_NONE : RW_EV_DONE;
}

enum rw_path_event rw_fence_stop_qp(struct rw_path *path)
{
	struct rw_queue *queue = &path->queue;
	struct rw_qp *qp = &queue->qp;
	int err;

	if (path->retry_pause_us)
		usleep(path->retry_pause_us);
	err = rw_path_in(path, RW_PATH_RESETTING) ? rw_queue_reset_qp(queue) : rw_qp_stop(qp);
	path->stop_error = qp->nic->dead ? 0 : -err;
	return path->stop_error ? RW_EV_FAILED : RW_EV_DONE;
}

void rw_fence_try_again(struct rw_path *path)
{
	path->retry_pause_us = RW_MIN(RW_MAX(2 * path->retry_pause_us, FIRST_RETRY_PAUSE_US),
				      LONGEST_RETRY_PAUSE_US);
}

bool rw_fence_has_chunks_in_doubt(const struct rw_path *path)
{
	bool empty;

	if (!rw_conn_sends(path->conn))
		return path->fence.peer_count != path->fence.peer_completed;
	rw_pool_lock(path->conn->pool);
	empty = rw_window_is_empty(path);
	rw_pool_unlock(path->conn->pool);
	return !empty;
}

/* No chunk may be called done from now on, as the receiver need not count any but these. */
enum rw_path_event rw_fence_send_fence(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_FENCE, .blame = path->blame };

	rw_pool_lock(path->conn->pool);
	rw_window_settle(path, path->window.completed);
	message.chunks = path->window.posted;
	message.completed = path->window.completed;
	rw_pool_unlock(path->conn->pool);
	rw_conn_tell(path->conn, path, &message);
	return RW_EV_NONE;
}

/* An empty CQ proves nothing: the error state flushes the receives at its leisure. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool drained(const struct rw_path *path)
{
	const struct rw_window *window = &path->window;

	if (path->queue.qp.nic->dead && window->arrived == path->fence.peer_count)
		return true; /* nothing is in doubt */
	return window->arrived + window->recvs_failed == window->recvs_posted;
}

/* Part of a chunk that is in doubt must not reach a GPU after the one that is sent again. */
enum rw_path_event rw_fence_drain(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	bool dead = path->queue.qp.nic->dead, done, in_doubt;

	rw_pool_lock(conn->pool);
	rw_cq_drain(conn->pool, path->queue.cq);
	done = drained(path);
	in_doubt = path->window.arrived != path->fence.peer_count;
	rw_pool_unlock(conn->pool);
	if (in_doubt && conn->keys.has_gpu_memory &&
	    waited(path) < (dead ? RW_DEAD_LANDING_TIME : RW_LANDING_TIME))
		return RW_EV_NONE;
	if (done)
		return RW_EV_DONE;
	if (dead)
		return waited(path) < RW_DEAD_LANDING_TIME ? RW_EV_NONE : RW_EV_DONE;
	return waited(path) < DRAIN_TIME ? RW_EV_NONE : RW_EV_FAILED;
}

/* A chunk that landed uncounted belongs to a receive that is still open, and lands there again. */
void rw_fence_send_count(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_COUNT };

	rw_pool_lock(path->conn->pool);
	rw_queue_mute(path->conn->pool, &path->queue);
	message.chunks = path->window.arrived;
	if (message.chunks != path->fence.peer_count)
		path->conn->ops->doubt(path->conn);
	rw_pool_unlock(path->conn->pool);
	rw_conn_tell(path->conn, path, &message);
}

static RW_POOL_LOCKED int apply_count(struct rw_path *path, uint32_t arrived)
{
	if (!rw_path_may_recover(path, path->window.fault.status))
		return -EACCES;
	if (rw_before(arrived, path->window.completed) || rw_before(path->window.posted, arrived))
		return -ERANGE;
	rw_window_settle(path, arrived);
	return rw_window_take_back(path);
}

/* The fence may have brought out an access error. If that is fatal, recovery reports it. */
enum rw_path_event rw_fence_resend(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	bool died = conn->peer->ports[path->spec.remote_port].dead;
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
			"%u%s. Check dmesg on both hosts for NIC errors, and restart the job.",
			path->spec.port->name, completed, path->ends.remote_name,
			path->fence.peer_count,
			died ? ", and has raised IBV_EVENT_DEVICE_FATAL" : "");
	else if (err == -ENOMEM && waited(path) > rw_grace())
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(NO_MEMORY), RW_NO_MEMORY);
	return err ? RW_EV_NONE : RW_EV_DONE;
}
