#include "transport/path/scheduler.h"

#include <float.h>
#include <string.h>

/* A connection counts as loaded when a path has moved the one and has the other queued. */
#define LOADED_TOTAL (2 * RW_MIB)
#define LOADED_QUEUE (128.0 * RW_KIB)

/* Paths on one link gain only if the fabric slows some, so a split must cost next to nothing. */
#define SPLIT_ON_ONE_LINK (2 * RW_CHUNK_BYTES)
#define FAIR_EFFICIENCY 0.75 /* of an even share of that link */
#define FAIR_SHARE_OF_BEST 0.5

/* Two flows on one uplink get half of it each. */
#define CONGESTED_EFFICIENCY 0.7
#define JUDGED_AFTER_BYTES (8 * RW_MIB)
#define SETTLED_AFTER_BYTES (32 * RW_MIB)
#define NEWCOMER_WAIT RW_MSEC
#define INCUMBENT_WAIT (8 * RW_MSEC) /* longer than the newcomer takes to move on */
#define WAIT_SPREAD (6 * RW_MSEC)
#define REDRAWS_PER_DOUBLING 8
#define MAX_REDRAW_DOUBLINGS 12U

void rw_schedule_check_load(struct rw_path *path)
{
	if (path->window.bytes < LOADED_TOTAL || path->estimate.queued < LOADED_QUEUE)
		return;
	path->conn->schedule.may_grow = false;
	rw_conn_wake(path->conn);
}

/*
 * Both flows see a collision, and only one should move: the newcomer, or else whichever draws the
 * shorter wait. It grows as redrawing keeps failing, since incast is not cured that way.
 */
static RW_POOL_LOCKED uint64_t wait_before_redraw(const struct rw_path *path)
{
	unsigned redraws = path->conn->schedule.redraws;
	uint64_t wait = path->estimate.had_room ? INCUMBENT_WAIT : NEWCOMER_WAIT;

	if (path->estimate.had_room || !redraws)
		wait += rw_mix(path->conn->ring.seed, path->id) % WAIT_SPREAD;
	return wait << RW_MIN(redraws / REDRAWS_PER_DOUBLING, MAX_REDRAW_DOUBLINGS);
}

static RW_POOL_LOCKED void set_congested(struct rw_path *path, bool congested)
{
	if (path->estimate.congested == congested)
		return;
	path->estimate.congested = congested;
	path->conn->schedule.redraws += congested;
	rw_conn_wake(path->conn);
}

void rw_schedule_check_congestion(struct rw_path *path, uint64_t elapsed)
{
	struct rw_schedule *schedule = &path->conn->schedule;
	struct rw_rate_estimate *estimate = &path->estimate;

	if (rw_path_in(path, RW_PATH_RETIRING) || path->window.bytes < JUDGED_AFTER_BYTES)
		return;

	if (rw_path_efficiency(path) * schedule->paths_per_pair >= CONGESTED_EFFICIENCY) {
		estimate->congested_for = 0;
		set_congested(path, false); /* the other flow has moved first */
		if (path->window.bytes >= SETTLED_AFTER_BYTES && !estimate->had_room) {
			estimate->had_room = true;
			schedule->redraws /= 2;
		}
		return;
	}
	estimate->congested_for += elapsed;
	if (estimate->queued >= LOADED_QUEUE && estimate->congested_for > wait_before_redraw(path))
		set_congested(path, true);
}

static RW_POOL_LOCKED void assume_rate(struct rw_path *path, double rate)
{
	path->estimate.rate = rate;
	path->estimate.bytes = RW_SMALLEST_PIECE;
	path->estimate.nanoseconds = RW_SMALLEST_PIECE / rate;
}

void rw_schedule_add(struct rw_path *path)
{
	assume_rate(path, path->ends.speed / 8000.0);
}

void rw_schedule_retry(struct rw_path *path)
{
	assume_rate(path, RW_MIN(4 * path->estimate.rate, path->ends.speed / 8000.0));
}

static RW_POOL_LOCKED void start_measuring(struct rw_path *path)
{
	path->estimate.mark = rw_now();
	path->estimate.queued = 0;
	for (uint32_t at = path->window.completed; at != path->window.posted; at++)
		path->estimate.queued += path->chunks[at % RW_SEND_DEPTH].length;
}

static RW_POOL_LOCKED void add_cq(struct rw_schedule *schedule, struct rw_cq *cq)
{
	struct rw_cq **at = schedule->cqs;

	while (*at && *at != cq)
		at++;
	*at = cq;
}

static RW_POOL_LOCKED void collect_usable(struct rw_conn *conn, enum rw_path_state state)
{
	struct rw_schedule *schedule = &conn->schedule;

	schedule->usable_count = 0;
	schedule->borrows = false;
	rw_for_each_path(path, conn) {
		if (!rw_path_in(path, state) || path->window.fault.happened ||
		    path->window.proof == RW_PROOF_COUNT)
			continue;
		schedule->usable[schedule->usable_count++] = path;
		schedule->borrows |= path->spec.borrows;
	}
}

static RW_POOL_LOCKED bool share_one_link(const struct rw_schedule *schedule)
{
	for (unsigned i = 0; i < schedule->usable_count; i++) {
		const struct rw_path *path = schedule->usable[i];

		if (path->ends.bonded || path->spec.port != schedule->usable[0]->spec.port ||
		    path->spec.remote_port != schedule->usable[0]->spec.remote_port)
			return false;
	}
	return schedule->usable_count > 1;
}

/*
 * Whatever one path has beyond an even share, it takes from the others, and would keep by being
 * chosen. Lone messages measure mostly latency, so there the paths are held against each other.
 */
void rw_schedule_find_fair_rate(struct rw_schedule *schedule)
{
	double even = schedule->usable[0]->ends.speed / 8000.0 / schedule->usable_count, best = 0;

	for (unsigned i = 0; i < schedule->usable_count; i++)
		best = RW_MAX(best, schedule->usable[i]->estimate.rate);
	schedule->fair_rate = RW_MIN(even * FAIR_EFFICIENCY, best * FAIR_SHARE_OF_BEST);
}

static RW_POOL_LOCKED void choose_sharing(struct rw_schedule *schedule)
{
	unsigned count = schedule->usable_count;

	for (unsigned i = 0; i < count; i++)
		schedule->usable[count + i] = schedule->usable[i];
	schedule->split_from = 2 * RW_SMALLEST_PIECE;
	schedule->fair_rate = DBL_MAX;
	schedule->turn = schedule->last_turn = 0;
	if (!share_one_link(schedule))
		return;
	if (!rw_settings.split_data_on_qps)
		schedule->split_from = SPLIT_ON_ONE_LINK;
	rw_schedule_find_fair_rate(schedule);
	schedule->last_turn = count - 1;
}

/*
 * A shadow takes chunks of the usual size. So does a lone path that is measured, or it would have a
 * whole message before it got company or was redrawn.
 */
static RW_POOL_LOCKED void choose_longest_chunk(struct rw_schedule *schedule)
{
	uint64_t bytes = schedule->longest_seen ? schedule->longest_seen : RW_LONGEST_CHUNK;

	for (unsigned i = 0; i < schedule->usable_count; i++)
		bytes = RW_MIN(bytes, schedule->usable[i]->ends.speed * RW_CHUNK_TIME / 8000);
	if (schedule->borrows || (schedule->measuring && schedule->usable_count == 1))
		bytes = 0;
	schedule->longest_chunk = (uint32_t)RW_MAX(bytes - bytes % RW_CHUNK_BYTES, RW_CHUNK_BYTES);
}

void rw_schedule_limit_chunks(struct rw_conn *conn, uint64_t bytes)
{
	conn->schedule.longest_seen =
		(uint32_t)RW_MIN(RW_MAX(bytes, RW_CHUNK_BYTES), RW_LONGEST_CHUNK);
	choose_longest_chunk(&conn->schedule);
}

static RW_POOL_LOCKED void refresh_sender(struct rw_conn *conn)
{
	struct rw_schedule *schedule = &conn->schedule;
	bool measuring;

	collect_usable(conn, RW_PATH_ACTIVE);
	if (!schedule->usable_count)
		collect_usable(conn, RW_PATH_SUSPECT); /* never worse than waiting */

	measuring = schedule->usable_count > 1 || schedule->may_grow || rw_settings.redraw;
	if (measuring && !schedule->measuring)
		rw_for_each_path(path, conn)
			start_measuring(path);
	schedule->measuring = measuring;
	choose_sharing(schedule);
	choose_longest_chunk(schedule);
}

void rw_schedule_refresh(struct rw_conn *conn)
{
	memset(conn->schedule.cqs, 0, sizeof(conn->schedule.cqs));
	conn->schedule.path_count = 0;
	rw_for_each_path(path, conn) {
		if (rw_path_in(path, RW_PATHS_UNCONNECTED))
			continue;
		conn->schedule.path_count++;
		add_cq(&conn->schedule, path->queue.cq);
	}
	if (rw_conn_sends(conn))
		refresh_sender(conn);
	conn->ops->paths_changed(conn);
}

void rw_schedule_set_width(struct rw_conn *conn, unsigned paths_per_pair, bool may_grow)
{
	conn->schedule.paths_per_pair = (uint8_t)paths_per_pair;
	conn->schedule.may_grow = may_grow;
	rw_schedule_refresh(conn);
}
