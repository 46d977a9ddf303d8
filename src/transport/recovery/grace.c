#include "transport/recovery/grace.h"

#include "transport/path/fence.h"
#include "transport/path/window.h"
#include "transport/recovery/report.h"

/* Then a sign of life must not put off the end: only the control link can help. */
static RW_LOOP_LOCKED bool needs_link(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATHS_FENCED | RW_PATH_FAILED) ||
		    (rw_path_in(path, RW_PATH_SUSPECT) &&
		     (path->notes->health.stalled_since || rw_active_path(conn))))
			return true;
	return rw_conn_in(conn, RW_CONNS_NEW);
}

/* moved: the watchdog has just seen data move. */
static RW_LOOP_LOCKED bool has_delivered(struct rw_conn *conn, bool moved)
{
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn)
		moved |= rw_path_delivered(path) != path->notes->watch.delivered;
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

void rw_grace_tell_of_offers(struct rw_conn *conn)
{
	struct rw_conn_notes *notes = conn->notes;
	struct rw_workload load;

	rw_pool_lock(conn->pool);
	load = conn->ops->workload(conn);
	rw_pool_unlock(conn->pool);
	if (load.open == load.flushing || !conn->terms.recovery ||
	    (notes->grace.offers_held && notes->grace.offered_until == load.seq))
		return;
	rw_grace_offered(conn, load.seq);
	rw_fence_tell_of_offers(conn, load.seq);
}

void rw_grace_offered(struct rw_conn *conn, uint32_t until)
{
	conn->notes->grace.offers_held = true;
	conn->notes->grace.offered_until = until;
}

/* A sender that polls for an offer which has not been made loses nothing by an outage. */
static RW_LOOP_LOCKED bool is_held_up(struct rw_conn *conn, const struct rw_signs *signs)
{
	bool *offers_held = &conn->notes->grace.offers_held;

	*offers_held &= rw_before(signs->seq, conn->notes->grace.offered_until);
	return signs->has_work || *offers_held || rw_conn_in(conn, RW_CONNS_NEW);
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
	bool held_up = is_held_up(conn, signs);

	if ((*stuck_for && has_delivered(conn, signs->delivering)) ||
	    (active ? lasted && !signs->has_work : !held_up))
		*stuck_for = 0;
	else if (stuck && held_up && !peer_is_paused(conn))
		add_time_stuck(conn, elapsed);
}

/* A QP that will not stop is tried for ever, unless something waits for its fence. */
static RW_LOOP_LOCKED void account_for_stops(struct rw_conn *conn, uint64_t elapsed)
{
	uint64_t *unstopped_for = &conn->notes->grace.unstopped_for;
	bool offers_held = rw_conn_sends(conn) && conn->notes->grace.offers_held;

	rw_for_each_path(path, conn) {
		int err = path->stop_error;

		if (!err || !(offers_held || rw_fence_has_chunks_in_doubt(path)))
			continue;
		*unstopped_for += elapsed;
		if (*unstopped_for > rw_grace())
			rw_fail_unstoppable(path, err);
		return;
	}
	*unstopped_for = 0;
}

/* Under one lock, so that the chunk's arrival cannot be missed. */
static RW_LOOP_LOCKED void watch_for_oldest(const struct rw_path *stuck)
{
	struct rw_conn *conn = stuck->conn;

	rw_pool_lock(conn->pool);
	conn->notes->grace.lost_bytes = rw_window_oldest_length(stuck);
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
static RW_LOOP_LOCKED uint64_t within(uint64_t since, uint64_t time)
{
	return since ? RW_MIN(rw_time_run_since(since), time) : 0;
}

/* Each warning has its own detail. */
static RW_LOOP_LOCKED void warn_once(struct rw_conn *conn, struct rw_cause cause,
				     const struct rw_why *why)
{
	if (!(conn->notes->grace.warned >> cause.detail & 1))
		rw_conn_warn(conn, cause, why->text);
	conn->notes->grace.warned |= 1U << cause.detail;
}

/*
 * A NIC may retry for longer than its nominal budget, and after an RNR NAK for ever. A lifeline
 * stands for the home QP that was given up. A user who sets a shorter time waits for neither.
 */
static RW_LOOP_LOCKED bool qp_may_yet_answer(const struct rw_conn *conn,
					     const struct rw_signs *signs, uint64_t waited)
{
	if (!rw_settings.timeout || rw_settings.peer_exit_seconds < rw_retry_budget_seconds() ||
	    rw_conn_in(conn, RW_CONNS_NEW))
		return false;
	return signs->awaited ||
	       (!rw_list_empty(&conn->peer->lifelines) && waited < RW_LIFELINE_TIME);
}

/*
 * A firewall refuses TCP as a host does whose process has gone, so the QPs decide. They get as long
 * as NCCL's would, and a connection that has none yet as long as its connect would.
 */
static RW_LOOP_LOCKED void check_refusal(struct rw_conn *conn, const struct rw_signs *signs)
{
	static const struct rw_why unanswering = {
		"the peer's host refuses the control link, though its QPs answer. Look for a "
		"firewall; or the peer is gone, and a child that it forked keeps its QPs open."
	};
	struct rw_link *link = conn->peer->link;
	uint64_t since = rw_link_refused_since(link, NULL),
		 quiet_for = conn->notes->grace.quiet_for;
	uint64_t waited = within(since, quiet_for);
	uint64_t limit = rw_peer_exit_time();
	struct rw_why why;

	if (waited < RW_MIN(RW_SEEMS_GONE, rw_grace() / 2)) {
		if (within(since, UINT64_MAX) > RW_LONG_REFUSAL)
			warn_once(conn, (struct rw_cause){ RW_CAUSE_PEER_GONE, 1, false },
				  &unanswering);
		return;
	}
	if (limit && rw_conn_in(conn, RW_CONNS_NEW))
		limit = rw_link_patience(link);
	rw_link_refused_since(link, &why);
	if ((waited > limit && !qp_may_yet_answer(conn, signs, waited)) ||
	    within(rw_link_silent_since(link), quiet_for) >
		    RW_MAX(rw_grace(), rw_link_patience(link))) {
		rw_conn_peer_left(conn, RW_CAUSE(PEER_GONE), &why, 0);
		return;
	}
	if (!rw_conn_in(conn, RW_CONNS_NEW))
		rw_explain_delay(&why);
	warn_once(conn, RW_CAUSE(PEER_GONE), &why);
}

static RW_LOOP_LOCKED void check_silence(struct rw_conn *conn)
{
	const struct rw_conn_notes *notes = conn->notes;
	struct rw_link *link = conn->peer->link;
	uint64_t waited = within(rw_link_silent_since(link),
				 RW_MAX(notes->grace.quiet_for, notes->grace.blocked_for));
	bool path_failed = rw_conn_in(conn, RW_CONN_ESTABLISHED) && needs_link(conn);
	uint64_t limit = rw_grace();
	struct rw_why why;

	if (rw_conn_in(conn, RW_CONN_CONNECTING))
		limit = RW_MAX(limit, rw_link_patience(link)) + RW_LINK_ALLOWANCE;
	if (waited <= RW_MIN(limit, RW_LONG_SILENCE))
		return;
	rw_why_write(&why,
		     "the peer has been silent %s for %.1f s. Check that its host is up, and the "
		     "network of interface %s; NCCL_RAILWEAVE_GRACE_SECONDS sets how long to "
		     "wait.",
		     path_failed ? "on the control link and on a failed path" : "on every network",
		     rw_seconds(waited), rw_link_interface());
	if (waited > limit)
		rw_conn_fail(conn, NCCL_REMOTE_ERROR, RW_CAUSE(PEER_SILENT), "%s", why.text);
	else
		warn_once(conn, (struct rw_cause){ RW_CAUSE_PEER_SILENT, 2, false }, &why);
}

void rw_grace_account(struct rw_conn *conn, const struct rw_signs *signs)
{
	struct rw_conn_notes *notes = conn->notes;
	uint64_t now = rw_running_time();
	uint64_t elapsed = notes->grace.visited_at ? now - notes->grace.visited_at : 0;

	notes->grace.visited_at = signs->in_use ? now : 0;
	notes->grace.quiet_for = signs->progress ? 0 : notes->grace.quiet_for + elapsed;
	if (signs->progress)
		conn->peer->answered_at = rw_now();
	else if (signs->in_use && notes->grace.quiet_for > RW_SEEMS_GONE)
		conn->peer->unanswered_at = rw_now();
	notes->grace.blocked_for =
		signs->delivering || !needs_link(conn) ? 0 : notes->grace.blocked_for + elapsed;
	notes->grace.linkless_for += elapsed;
	if (!rw_link_silent_since(conn->peer->link)) {
		notes->grace.linkless_for = 0;
		notes->grace.warned = 0;
	}
	if (!rw_conn_in(conn, RW_CONNS_RUNNING))
		return;
	if (rw_conn_sends(conn))
		account_for_paths(conn, signs, elapsed);
	account_for_stops(conn, elapsed);
	if (signs->in_use && rw_conn_in(conn, RW_CONNS_RUNNING))
		check_refusal(conn, signs);
	if (signs->in_use && rw_conn_in(conn, RW_CONNS_RUNNING))
		check_silence(conn);
}
