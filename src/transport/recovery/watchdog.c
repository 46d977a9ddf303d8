#include "transport/recovery/watchdog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/deliver.h"
#include "transport/net/sender.h"
#include "transport/path/ending.h"
#include "transport/queue/completion.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/health.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/report.h"

#define TICK (105 * RW_MSEC)

/* While the control link is down, a probe this often shows that the peer is still there. */
#define SIGN_OF_LIFE_GAP (500 * RW_MSEC)

/* Slow: under half as efficient as a sibling on another port, for this many visits in a row. */
#define SLOW_TICKS 5
#define SLOW_SAMPLE_BYTES (4 * (uint64_t)RW_SMALLEST_PIECE)

/* What one visit finds. Sets of paths have a bit for each slot. */
struct visit {
	struct rw_conn *conn;
	uint64_t now;
	struct rw_signs signs;
	bool link_down;
	uint32_t stalled;
	uint32_t delivering;
	uint32_t slow;
};

static void review(struct rw_conn *conn)
{
	rw_conn_report_violation(conn);
	if (!conn->is_sender)
		rw_flush_review(conn);
	rw_check_paths(conn);
	if (conn->is_sender && conn->remote_id && !conn->ending)
		rw_planner_review(conn);
}

static void time_to_review(struct rw_timer *timer)
{
	struct rw_conn *conn = rw_container_of(timer, struct rw_conn, timer);

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	rw_conn_unlock(conn);
	review(conn);
}

void rw_watchdog_review_at(struct rw_conn *conn, uint64_t when)
{
	conn->timer.expired = time_to_review;
	if (when < rw_now() + TICK)
		rw_timer_set(&conn->timer, when);
	else
		rw_timer_cancel(&conn->timer);
}

/* Only those that were waiting when it began, so that nothing can keep the thread here. */
static void attend_pool(struct rw_pool *pool)
{
	struct rw_list end, *node;

	rw_spin_lock(&pool->lock);
	rw_list_append(&pool->attention, &end);
	while ((node = rw_list_pop(&pool->attention)) != &end) {
		rw_spin_unlock(&pool->lock);
		review(rw_container_of(node, struct rw_conn, attention_node));
		rw_spin_lock(&pool->lock);
	}
	rw_spin_unlock(&pool->lock);
}

static void attend(struct rw_signal *signal)
{
	(void)signal;
	rw_list_for_each(node, &rw_pools)
		attend_pool(rw_container_of(node, struct rw_pool, node));
}

static struct rw_signal attention = { .raised = attend };

void rw_watchdog_call(void)
{
	rw_signal_raise(&attention);
}

/* Patience that was raised for a slow link comes down again while completions come quickly. */
static void note_progress(struct visit *visit, struct rw_path *path)
{
	struct rw_conn *conn = visit->conn;
	uint64_t least = (uint64_t)rw_settings.stall_ms * RW_MSEC;
	uint64_t gap = path->progress_at ? visit->now - path->progress_at : 0;

	if (gap < conn->stall_timeout / 2 + TICK / 4)
		conn->stall_timeout = RW_MAX(conn->stall_timeout - conn->stall_timeout / 16, least);
	visit->signs.progress = true;
	path->progress = rw_path_progress(path);
	path->progress_at = 0;
}

static bool deserves_probe(const struct visit *visit, const struct rw_path *path)
{
	const struct rw_conn *conn = visit->conn;

	/* Offers are not signalled, so a receiver must ask to learn their fate. */
	if (path->posted != path->completed && visit->signs.has_work && conn->recovery)
		return true;

	if (path->suspect && path->pair)
		return rw_port_pair_ports_up(path->pair);
	return visit->link_down && conn->quiet_for > SIGN_OF_LIFE_GAP && !rw_needs_link(conn);
}

static bool is_awaited(const struct rw_path *path)
{
	if (path->conn->is_sender)
		return path->posted != path->completed || path->probing;
	return rw_before(path->completed, path->signalled);
}

static void watch_path(struct visit *visit, struct rw_path *path)
{
	struct rw_conn *conn = visit->conn;

	if (rw_path_progress(path) != path->progress)
		note_progress(visit, path);
	if (!is_awaited(path) && visit->signs.in_use && deserves_probe(visit, path))
		rw_path_probe(path, 0);

	visit->signs.awaited |= is_awaited(path);
	if (!is_awaited(path))
		path->progress_at = 0;
	else if (!path->progress_at)
		path->progress_at = visit->now;
	else if (visit->now - path->progress_at >= rw_stall_timeout(path) && conn->recovery)
		visit->stalled |= 1U << path->slot;
}

static bool has_faster_sibling(const struct rw_path *path)
{
	rw_for_each_path(other, path->conn)
		if (rw_path_healthy(other) && other->pair != path->pair &&
		    other->estimate.fresh >= SLOW_SAMPLE_BYTES &&
		    rw_path_efficiency(other) > 2 * rw_path_efficiency(path))
			return true;
	return false;
}

static void weigh_path(struct visit *visit, struct rw_path *path, bool conn_moved)
{
	uint64_t moved = path->estimate.fresh;

	if (!path->conn->sender.measuring || !conn_moved || !rw_path_healthy(path))
		return;
	if (moved < RW_SMALLEST_PIECE && path->posted == path->completed) {
		rw_schedule_retry(path);
	} else if (!has_faster_sibling(path)) {
		path->slow_ticks = 0;
	} else if (moved >= SLOW_SAMPLE_BYTES && ++path->slow_ticks == SLOW_TICKS) {
		visit->slow |= 1U << path->slot;
	}
}

static void watch_sender(struct visit *visit)
{
	struct rw_conn *conn = visit->conn;

	rw_for_each_path(path, conn)
		if (path->completed != path->completed_seen)
			visit->delivering |= 1U << path->slot;

	rw_for_each_path(path, conn) {
		if (path->state != RW_PATH_LIVE)
			continue;
		weigh_path(visit, path, visit->delivering);

		/* Once the ring has turned over, every offer carries the keys itself. */
		if (path->early_keys &&
		    rw_before(path->early_keys->until + RW_RING_SLOTS, conn->seq)) {
			free(path->early_keys);
			path->early_keys = NULL;
		}
	}
	rw_for_each_path(path, conn) {
		path->estimate.fresh = 0;
		path->completed_seen = path->completed;
	}
}

static void account_for_deliveries(const struct visit *visit)
{
	rw_for_each_path(path, visit->conn)
		if (visit->delivering >> path->slot & 1 && rw_path_healthy(path))
			rw_port_pair_delivered(path->pair);
}

void rw_watchdog_last_look(struct rw_conn *conn)
{
	struct visit visit = { .conn = conn };

	if (!conn->is_sender)
		return;
	rw_conn_lock(conn);
	watch_sender(&visit);
	rw_conn_unlock(conn);
	account_for_deliveries(&visit);
}

static void inspect(struct visit *visit)
{
	struct rw_conn *conn = visit->conn;
	struct rw_signs *signs = &visit->signs;

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	signs->has_work = rw_conn_has_work(conn);
	signs->in_use = conn->touched || signs->has_work || !conn->established;
	if (conn->ending)
		signs->in_use = conn->left_by_peer && !conn->is_sender && conn->receiver.flushing;

	if (conn->is_sender) {
		rw_sender_pump(conn);
		watch_sender(visit);
	}
	rw_for_each_path(path, conn)
		if (path->state == RW_PATH_LIVE && !conn->ending)
			watch_path(visit, path);

	conn->touched = false;
	rw_conn_disturb(conn);
	conn->busy = signs->in_use;
	if (conn->busy)
		rw_list_append(&conn->pool->busy, &conn->busy_node);
	rw_conn_unlock(conn);
}

static void visit_conn(struct rw_conn *conn, uint64_t now)
{
	struct visit visit = { conn, now, .link_down = rw_link_silent_since(conn->peer->link) };

	inspect(&visit);
	if (visit.delivering)
		conn->sender.stuck_for = 0; /* before another path's stall checks it */
	rw_for_each_path(path, conn) {
		if (visit.stalled >> path->slot & 1)
			rw_path_stalled(path, now);
		if (visit.slow >> path->slot & 1)
			rw_report_slow(path);
	}
	if (conn->is_sender) {
		rw_check_paths(conn);
		account_for_deliveries(&visit);
	}
	visit.signs.delivering = visit.delivering;
	rw_grace_account(conn, &visit.signs);
	/* A review unsettles an idle sender, whose next call would then wake this thread. */
	if (visit.signs.in_use || !conn->is_sender)
		review(conn);
	rw_publish_conn(conn);
}

static void visit_pool(struct rw_pool *pool)
{
	struct rw_list end, *node;

	rw_spin_lock(&pool->lock);
	rw_list_append(&pool->busy, &end);
	while ((node = rw_list_pop(&pool->busy)) != &end) {
		rw_spin_unlock(&pool->lock);
		visit_conn(rw_container_of(node, struct rw_conn, busy_node), rw_now());
		rw_spin_lock(&pool->lock);
	}
	rw_spin_unlock(&pool->lock);
}

static void tick(struct rw_timer *timer)
{
	(void)timer;
	rw_running_time();
	rw_list_for_each(node, &rw_pools)
		visit_pool(rw_container_of(node, struct rw_pool, node));
	rw_watchdog_start();
}

static struct rw_timer ticker = { .expired = tick };

void rw_watchdog_start(void)
{
	if (rw_conns.count && !ticker.when)
		rw_timer_set(&ticker, rw_now() + TICK);
}

void rw_watchdog_stop(void)
{
	rw_timer_cancel(&ticker);
}
