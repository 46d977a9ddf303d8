#include "transport/recovery/watchdog.h"

#include "transport/path/window.h"
#include "transport/recovery/drain.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/health.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"
#include "transport/recovery/slowness.h"

/* Reviews. */

static RW_LOOP_LOCKED void review(struct rw_conn *conn)
{
	uint64_t again = UINT64_MAX;

	rw_conn_report_violation(conn);
	if (conn->ops->review)
		conn->ops->review(conn);
	rw_paths_review(conn);
	rw_health_check(conn);
	if (!rw_conn_in(conn, RW_CONNS_RUNNING))
		rw_paths_close_opening(conn);
	else if (rw_conn_sends(conn) && !rw_conn_in(conn, RW_CONN_CONNECTING))
		again = rw_plan(conn);

	if (again < rw_now() + RW_TICK)
		rw_timer_set(&conn->notes->review_timer, again);
	else
		rw_timer_cancel(&conn->notes->review_timer);
}

static RW_LOOP_LOCKED void time_to_review(struct rw_timer *timer)
{
	struct rw_conn *conn = rw_container_of(timer, struct rw_conn_notes, review_timer)->conn;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_pool_unlock(conn->pool);
	review(conn);
}

/* Only those that were woken when it began, so that nothing can keep the thread here. */
static RW_LOOP_LOCKED void review_woken(struct rw_pool *pool)
{
	struct rw_list end, *node;

	rw_pool_lock(pool);
	rw_list_append(&pool->woken, &end);
	while ((node = rw_list_pop(&pool->woken)) != &end) {
		rw_pool_unlock(pool);
		review(rw_container_of(node, struct rw_conn, use.woken_node));
		rw_pool_lock(pool);
	}
	rw_pool_unlock(pool);
}

static RW_LOOP_LOCKED void woken(struct rw_signal *signal)
{
	(void)signal;
	rw_list_for_each(node, &rw_pools)
		review_woken(rw_container_of(node, struct rw_pool, node));
}

void rw_watchdog_wake(void)
{
	static struct rw_signal signal = { .raised = woken };

	rw_signal_raise(&signal);
}

/* Visits. */

/* What one finds. Sets of paths have a bit for each slot. */
struct visit {
	struct rw_conn *conn;
	uint64_t now;
	struct rw_signs signs;
	bool link_down;
	bool only_flushes; /* are open */
	uint32_t stalled;
	uint32_t delivering;
};

static RW_LOOP_LOCKED RW_POOL_LOCKED bool deserves_probe(const struct visit *visit,
							 const struct rw_path *path)
{
	const struct rw_conn *conn = visit->conn;

	/* Offers are not signalled, so a receiver must ask to learn their fate. */
	if (!rw_window_is_empty(path) && visit->signs.has_work && conn->terms.recovery)
		return true;

	/* A new path gets its chance first, as this one may have offers to retransmit. */
	if (rw_path_in(path, RW_PATH_SUSPECT) && path->notes->pair &&
	    rw_port_pair_ports_up(path->notes->pair))
		return visit->now >= path->entered_at + rw_stall_timeout(conn);

	/* Flushes need nothing from the peer, and without recovery a lost probe would fail them. */
	if (visit->only_flushes && !conn->terms.recovery)
		return false;

	/* A probe to a down port may use up the QP. But word of its return needs the link. */
	if (path->notes->pair && !rw_port_pair_ports_up(path->notes->pair) &&
	    conn->notes->grace.linkless_for < RW_REDIAL_TIME)
		return false;
	return visit->link_down && rw_local_status(path->spec.port->index)->up &&
	       conn->notes->grace.quiet_for > RW_SIGN_OF_LIFE_GAP;
}

static RW_POOL_LOCKED bool is_awaited(const struct rw_path *path)
{
	if (rw_conn_sends(path->conn))
		return !rw_window_is_acknowledged(path) || path->window.probing;
	return rw_before(path->window.completed, path->window.signalled);
}

static RW_LOOP_LOCKED RW_POOL_LOCKED void watch_path(struct visit *visit, struct rw_path *path)
{
	struct rw_conn *conn = visit->conn;
	uint64_t *progress_at = &path->notes->watch.progress_at;

	if (rw_window_progress(path) != path->notes->watch.progress) {
		rw_health_progress(conn, *progress_at ? visit->now - *progress_at : 0);
		visit->signs.progress = true;
		path->notes->watch.progress = rw_window_progress(path);
		*progress_at = 0;
	}
	if (!is_awaited(path) && visit->signs.in_use && deserves_probe(visit, path))
		rw_window_probe(path, 0);

	visit->signs.awaited |= is_awaited(path);
	if (!is_awaited(path)) {
		*progress_at = 0;
	} else if (!*progress_at) {
		*progress_at = visit->now;
		path->notes->watch.timeout = rw_stall_timeout(conn);
	} else if (visit->now - *progress_at >= path->notes->watch.timeout &&
		   conn->terms.recovery) {
		visit->stalled |= 1U << path->slot;
	}
}

static RW_LOOP_LOCKED RW_POOL_LOCKED uint32_t find_delivering(const struct rw_conn *conn)
{
	uint32_t slots = 0;

	rw_for_each_path(path, conn) {
		slots |= (uint32_t)(rw_path_delivered(path) != path->notes->watch.delivered)
			 << path->slot;
		path->notes->watch.delivered = rw_path_delivered(path);
	}
	return slots;
}

static RW_LOOP_LOCKED void credit_port_pairs(const struct rw_conn *conn, uint32_t delivering)
{
	rw_for_each_path(path, conn)
		if (delivering >> path->slot & 1 && rw_path_in(path, RW_PATH_ACTIVE))
			rw_port_pair_delivered(path->notes->pair);
}

/*
 * A sender waits for each credit from a borrowed port, so that is seen through. An ACK does not say
 * that an older one has landed, so the last is written once more, a visit later.
 */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool owes_credit(struct rw_path *path)
{
	typeof(path->notes->watch) *watch = &path->notes->watch;

	if (rw_conn_sends(path->conn) || !rw_path_borrows(path) ||
	    !rw_path_in(path, RW_PATHS_CARRYING))
		return false;
	if (watch->credit != path->window.confirmed) {
		watch->credit = path->window.confirmed;
		watch->credit_repeated = false;
	} else if (!watch->credit_repeated) {
		watch->credit_repeated = true;
		rw_window_repeat_credit(path);
	}
	return path->window.crediting || !watch->credit_repeated;
}

/* A flush needs nothing from the peer, so it goes on after the peer has left. */
static RW_LOOP_LOCKED void inspect(struct visit *visit)
{
	struct rw_conn *conn = visit->conn;
	struct rw_signs *signs = &visit->signs;
	bool running = rw_conn_in(conn, RW_CONNS_RUNNING), owing = false;
	struct rw_workload load;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	if (conn->ops->tick)
		conn->ops->tick(conn);
	rw_for_each_path(path, conn)
		owing |= owes_credit(path);
	load = conn->ops->workload(conn);
	signs->has_work = load.open;
	visit->only_flushes = load.open && load.open == load.flushing;
	signs->in_use = running ? conn->use.touched || load.open ||
					  rw_conn_in(conn, RW_CONNS_NEW) || owing ||
					  rw_drain_concerns(conn)
				: rw_conn_in(conn, RW_CONNS_PEERLESS) && load.flushing;

	signs->seq = load.seq;
	visit->delivering = find_delivering(conn);
	signs->delivering = visit->delivering;
	rw_judge_slowness(conn);
	rw_for_each_path(path, conn)
		if (running && rw_path_in(path, RW_PATHS_CARRYING))
			watch_path(visit, path);
	rw_conn_visited(conn, signs->in_use);
	rw_pool_unlock(conn->pool);
}

/* The grace period comes first, so that one path's stall does not miss another's deliveries. */
static RW_LOOP_LOCKED void visit_conn(struct rw_conn *conn, uint64_t now)
{
	struct visit visit = { conn, now, .link_down = rw_link_silent_since(conn->peer->link) };
	bool sends = rw_conn_sends(conn);

	inspect(&visit);
	rw_grace_account(conn, &visit.signs);
	if (!sends && rw_conn_in(conn, RW_CONN_ESTABLISHED) &&
	    (visit.stalled || !rw_active_path(conn)))
		rw_grace_tell_of_offers(conn);
	rw_for_each_path(path, conn) {
		if (visit.stalled >> path->slot & 1 && rw_conn_in(conn, RW_CONNS_RUNNING))
			rw_health_stalled(path, now);
		if (sends && path->notes->pace.slow) {
			rw_report_slow(path);
			rw_record_slow(path);
		}
	}
	if (sends) {
		rw_health_check(conn);
		credit_port_pairs(conn, visit.delivering);
	}
	/* A review unsettles an idle sender, whose next call would then wake this thread. */
	if (visit.signs.in_use || !sends)
		review(conn);
	rw_publish_conn(conn);
}

static RW_LOOP_LOCKED void visit_pool(struct rw_pool *pool)
{
	struct rw_list end, *node;

	rw_pool_lock(pool);
	rw_list_append(&pool->busy, &end);
	for (unsigned left = RW_VISITS_PER_TICK; left && (node = rw_list_pop(&pool->busy)) != &end;
	     left--) {
		rw_pool_unlock(pool);
		visit_conn(rw_container_of(node, struct rw_conn, use.busy_node), rw_now());
		rw_pool_lock(pool);
	}
	rw_list_remove(&end);
	rw_pool_unlock(pool);
}

/* It runs for as long as there are connections. */
static RW_LOOP_LOCKED void tick(struct rw_timer *timer)
{
	rw_running_time();
	rw_list_for_each(node, &rw_pools)
		visit_pool(rw_container_of(node, struct rw_pool, node));
	if (rw_conns.count)
		rw_timer_set(timer, rw_now() + RW_TICK);
}

static struct rw_timer ticker = { .expired = tick };

void rw_watchdog_add(struct rw_conn *conn)
{
	conn->notes->conn = conn;
	conn->notes->review_timer.expired = time_to_review;
	if (!ticker.when)
		rw_timer_set(&ticker, rw_now() + RW_TICK);
}

void rw_watchdog_remove(struct rw_conn *conn)
{
	uint32_t delivering;

	rw_timer_cancel(&conn->notes->review_timer);
	rw_pool_lock(conn->pool);
	delivering = rw_conn_sends(conn) ? find_delivering(conn) : 0;
	rw_pool_unlock(conn->pool);
	credit_port_pairs(conn, delivering);
}

void rw_watchdog_stop(void)
{
	rw_timer_cancel(&ticker);
}
