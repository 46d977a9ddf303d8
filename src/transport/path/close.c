#include "transport/path/close.h"

#include "transport/path/courier.h"
#include "transport/path/fence.h"
#include "transport/path/keys.h"
#include "transport/path/lifeline.h"
#include "transport/path/peer.h"
#include "transport/path/running_time.h"
#include "transport/path/window.h"

#define STOP_TRIES 2

/* NCCL's own accept fails as soon as its socket is closed. */
static uint64_t delay_of_news(const struct rw_conn *conn)
{
	return rw_conn_in(conn, RW_CONNS_NEW) && !rw_conn_sends(conn) ? 0 : rw_peer_exit_time();
}

/* Ranks that disagree, or a set-up that cannot work, leave nothing to shrink to. */
void rw_conn_on_fail(struct rw_conn *conn, const struct rw_message *fail)
{
	struct rw_cause cause = fail->trouble.cause;
	bool final = cause.kind == RW_CAUSE_OVERSIZE ||
		     (rw_conn_in(conn, RW_CONNS_NEW) && cause.kind != RW_CAUSE_NOT_LISTENING);
	struct rw_why why;

	cause.at_peer = true;
	rw_why_write(&why, "the peer gave up: %s", fail->trouble.why.text);
	rw_conn_peer_left(conn, cause, &why, final ? 0 : delay_of_news(conn));
}

/* A receiver that has all it wanted may close before its last acknowledgement has got through. */
void rw_conn_on_close(struct rw_conn *conn, const struct rw_message *close)
{
	static const struct rw_why closed = {
		"the peer closed the connection. It may have aborted; see its log."
	};

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_for_each_path(path, conn) {
		uint32_t chunks = close->close.chunks[path->slot];

		if (close->close.paths[path->slot] != path->id)
			continue;
		if (!rw_conn_sends(conn)) {
			rw_fence_expect(path, chunks);
		} else if (rw_before(path->window.completed, chunks)) {
			rw_window_settle(path, chunks);
			conn->closing.settled_early = true;
		}
	}
	rw_pool_unlock(conn->pool);
	rw_conn_peer_left(conn, RW_CAUSE(PEER_CLOSED), &closed, delay_of_news(conn));
}

static RW_LOOP_LOCKED void release_all(struct rw_path *const *paths, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		rw_path_release(paths[i]);
}

/* A QP that will not stop is destroyed, unless a job is using it: that one is stopping it. */
static void stop_for_good(struct rw_path *path)
{
	bool alone;

	for (int tries = 0; tries < STOP_TRIES; tries++)
		if (!rw_qp_stop(&path->queue.qp))
			return;
	rw_loop_lock();
	alone = path->refs == 2;
	rw_loop_unlock();
	if (alone)
		rw_queue_destroy_qp(&path->queue);
}

void rw_conn_stop(struct rw_conn *conn)
{
	static const struct rw_why stopped = {
		"it was stopped when a buffer with open requests was deregistered."
	};
	struct rw_path *paths[RW_MAX_PATHS];
	unsigned count = 0;

	rw_loop_lock();
	rw_conn_abandon(conn, &stopped);
	rw_paths_close_opening(conn);
	rw_for_each_path(path, conn) {
		if (conn->closing.qps_stopped)
			break;
		rw_path_hold(path);
		paths[count++] = path;
	}
	rw_loop_unlock();

	for (unsigned i = 0; i < count; i++)
		stop_for_good(paths[i]);
	rw_courier_end(conn);

	rw_loop_lock();
	conn->closing.qps_stopped = true;
	release_all(paths, count);
	rw_loop_unlock();
}

/* QPs that no job is using are destroyed here, so that they are gone when this returns. */
void rw_conn_close(struct rw_conn *conn)
{
	struct rw_path *paths[RW_MAX_PATHS];
	struct rw_pool *pool = conn->pool;
	unsigned count = 0, open;

	rw_pool_lock(pool);
	open = conn->ops->workload(conn).open;
	rw_pool_unlock(pool);
	if (open)
		rw_conn_stop(conn);

	rw_loop_lock();
	rw_conn_abandon(conn, NULL);
	rw_conn_unlist(conn);
	if (rw_list_empty(&conn->peer->conns))
		rw_lifelines_drop(conn->peer);
	rw_pool_hold(pool);
	rw_for_each_path(path, conn) {
		if (path->refs == 1) {
			rw_path_hold(path);
			paths[count++] = path;
		}
		rw_path_raise(path, RW_EV_CLOSE);
	}
	rw_loop_unlock();

	for (unsigned i = 0; i < count; i++)
		rw_queue_destroy(pool, &paths[i]->queue);
	rw_courier_end(conn);
	rw_keys_deregister_all(conn);

	rw_loop_lock();
	release_all(paths, count);
	rw_conn_release(conn);
	rw_loop_unlock();
	rw_pool_release_now(pool);
}
