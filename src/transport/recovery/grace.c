#include "transport/recovery/grace.h"

#include "transport/path/window.h"
#include "transport/recovery/report.h"

bool rw_needs_link(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATHS_FENCED | RW_PATH_FAILED) ||
		    (rw_path_in(path, RW_PATH_SUSPECT) &&
		     (path->notes->health.stalled || path->fence.asked)))
			return true;
	return rw_conn_in(conn, RW_CONNS_NEW);
}

/* moved: the watchdog has just seen data move. */
static RW_LOOP_LOCKED bool has_delivered(struct rw_conn *conn, bool moved)
{
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn)
		moved |= path->window.completed != path->notes->watch.completed;
	if (conn->longest_delivered >= conn->notes->grace.lost_bytes)
		conn->notes->grace.lost_bytes = 0;
	rw_pool_unlock(conn->pool);
	return moved && !conn->notes->grace.lost_bytes;
}

void rw_grace_note_deliveries(struct rw_conn *conn)
{
	if (has_delivered(conn, false))
		conn->notes->grace.stuck_for = 0;
}

/* What passed before it began, since the last visit, is no part of the period. */
static RW_LOOP_LOCKED void add_time_stuck(struct rw_conn *conn, uint64_t elapsed)
{
	struct rw_conn_notes *notes = conn->notes;
	uint64_t now = rw_running_time();

	if (notes->grace.stuck_for) {
		notes->grace.stuck_for += RW_MIN(elapsed, now - notes->grace.stuck_at);
	} else {
		notes->grace.stuck_for = 1;
		notes->grace.stuck_at = now;
	}
}

/* Its workers may be held up for much longer, by ports that they cannot reach. That is no pause. */
static RW_LOOP_LOCKED bool peer_is_paused(const struct rw_conn *conn)
{
	return rw_link_peer_paused(conn->peer->link, RW_MIN(rw_grace() / 8, RW_SLOWEST_ANSWER));
}

/*
 * Only delivered data shows that an outage is over. With none to deliver, a path must last longer
 * than the receiver takes to find that its offers are lost.
 */
static RW_LOOP_LOCKED void account_for_paths(struct rw_conn *conn, const struct rw_signs *signs,
					     uint64_t elapsed)
{
	uint64_t *stuck_for = &conn->notes->grace.stuck_for;
	const struct rw_path *active = rw_active_path(conn);
	bool lasted = active && rw_now() > active->entered_at + 2 * rw_stall_timeout(conn) + RW_SEC;
	bool stuck = active ? *stuck_for && (signs->awaited || !lasted) : conn->notes->plan.started;

	if ((*stuck_for && has_delivered(conn, signs->delivering)) || (lasted && !signs->has_work))
		*stuck_for = 0;
	else if (stuck && !peer_is_paused(conn))
		add_time_stuck(conn, elapsed);
}

/* Under one lock, so that the chunk's arrival cannot be missed. */
static RW_LOOP_LOCKED void watch_for_oldest(const struct rw_path *stuck)
{
	struct rw_conn *conn = stuck->conn;
	const struct rw_chunk *chunk;

	rw_pool_lock(conn->pool);
	chunk = rw_window_oldest(stuck);
	conn->notes->grace.lost_bytes = chunk ? chunk->length : 0;
	rw_window_forget_longest(conn);
	rw_pool_unlock(conn->pool);
}

bool rw_grace_allows_retry(struct rw_conn *conn, const struct rw_path *path)
{
	uint64_t *stuck_for = &conn->notes->grace.stuck_for;

	rw_grace_note_deliveries(conn);
	if (path && !conn->notes->grace.lost_bytes)
		watch_for_oldest(path);

	add_time_stuck(conn, 0);
	if (*stuck_for <= rw_grace())
		return true;
	rw_fail_without_path(conn, *stuck_for);
	return false;
}

/* The link may learn only after a stop of ours that it fell silent during it. */
static RW_LOOP_LOCKED void check_silence(struct rw_conn *conn)
{
	uint64_t since = rw_link_silent_since(conn->peer->link);
	uint64_t waited =
		since ? RW_MIN(rw_time_run_since(since), conn->notes->grace.quiet_for) : 0;
	bool path_failed = rw_conn_in(conn, RW_CONN_ESTABLISHED) && rw_needs_link(conn);

	if (waited <= rw_grace() + (rw_conn_in(conn, RW_CONN_CONNECTING) ? RW_LINK_ALLOWANCE : 0))
		return;
	rw_conn_fail(conn, NCCL_REMOTE_ERROR, RW_CAUSE(PEER_SILENT),
		     "the peer has been silent %s for %.1f s. Check that its host is up, and the "
		     "network of NCCL_SOCKET_IFNAME; NCCL_RAILWEAVE_GRACE_SECONDS sets how long to "
		     "wait.",
		     path_failed ? "on the control link and on a failed path" : "on every network",
		     rw_seconds(waited));
}

void rw_grace_account(struct rw_conn *conn, const struct rw_signs *signs)
{
	struct rw_conn_notes *notes = conn->notes;
	uint64_t now = rw_running_time();
	uint64_t elapsed = notes->grace.visited_at ? now - notes->grace.visited_at : 0;

	notes->grace.visited_at = signs->in_use ? now : 0;
	notes->grace.quiet_for = signs->progress ? 0 : notes->grace.quiet_for + elapsed;
	if (!rw_conn_in(conn, RW_CONNS_RUNNING))
		return;
	if (rw_conn_sends(conn))
		account_for_paths(conn, signs, elapsed);
	if (signs->in_use)
		check_silence(conn);
}
