#include "transport/path/scheduler.h"

#include "base/clock.h"
#include "base/settings.h"

/* LL128 flags each line of this size, and the GPU reads lines as they land. */
#define LINE_BYTES 128U

/* A estimate remembers at least this long, so that coarse polling averages out, and a few chunks.
 */
#define ESTIMATE_MEMORY (400 * RW_USEC)
#define ESTIMATE_CHUNKS 4

/* What a path may have queued: little until it has shown its rate, then this much time's worth. */
#define FIRST_WINDOW (512.0 * RW_KIB)
#define SMALLEST_WINDOW (8.0 * RW_SMALLEST_PIECE)
#define LARGEST_WINDOW (16.0 * RW_MIB)
#define WINDOW_TIME (200.0 * RW_MSEC)
#define CHUNKS_PER_WINDOW 4

/* A connection counts as loaded when it has moved the one and has the other queued. */
#define LOADED_TOTAL (2 * RW_MIB)
#define LOADED_QUEUE (128.0 * RW_KIB)

/* Two flows on one uplink get half of it each. */
#define CONGESTED_EFFICIENCY 0.7
#define JUDGED_AFTER_BYTES (8 * RW_MIB)
#define SETTLED_AFTER_BYTES (32 * RW_MIB)
#define NEWCOMER_WAIT RW_MSEC
#define INCUMBENT_WAIT (8 * RW_MSEC) /* longer than the newcomer takes to move on */
#define WAIT_SPREAD (6 * RW_MSEC)
#define REDRAWS_PER_DOUBLING 8
#define MAX_REDRAW_DOUBLINGS 12U

static double queued(const struct rw_path *path)
{
	return (double)path->queued_bytes;
}

static double window(const struct rw_path *path)
{
	double bytes = RW_MAX(rw_path_rate(path) * WINDOW_TIME, SMALLEST_WINDOW);

	return RW_MIN(bytes, RW_MIN(FIRST_WINDOW + (double)path->bytes, LARGEST_WINDOW));
}

static struct rw_path *first_to_finish(struct rw_path *const *paths, unsigned count, double bytes)
{
	struct rw_path *best = paths[0];
	double best_time = (queued(best) + bytes) / rw_path_rate(best);

	for (unsigned i = 1; i < count; i++) {
		double time = (queued(paths[i]) + bytes) / rw_path_rate(paths[i]);

		if (time < best_time) {
			best = paths[i];
			best_time = time;
		}
	}
	return best;
}

/* The path's part of a message that is spread so that all paths finish together. */
static double share(const struct rw_path *path, struct rw_path *const *paths, unsigned count,
		    double bytes)
{
	double rate = 0;

	for (unsigned i = 0; i < count; i++) {
		bytes += queued(paths[i]);
		rate += rw_path_rate(paths[i]);
	}
	return bytes / rate * rw_path_rate(path) - queued(path);
}

static uint32_t cut(uint32_t length, double wanted)
{
	uint32_t piece = (uint32_t)RW_MAX(RW_MIN(wanted, RW_CHUNK_BYTES), RW_SMALLEST_PIECE);

	piece -= piece % LINE_BYTES;
	return length < piece + RW_SMALLEST_PIECE ? length : piece;
}

struct rw_path *rw_schedule(struct rw_path *const *paths, unsigned count, uint32_t *length,
			    bool may_cut)
{
	bool splits = may_cut && *length >= 2 * RW_SMALLEST_PIECE;
	struct rw_path *path = paths[0];
	double room;

	if (count == 1) {
		if (splits)
			*length = cut(*length, RW_CHUNK_BYTES);
		return path;
	}

	path = first_to_finish(paths, count, splits ? RW_SMALLEST_PIECE : *length);
	room = window(path);
	if (queued(path) >= room)
		return NULL;
	if (splits) {
		double part = share(path, paths, count, *length);

		*length = cut(*length, RW_MIN(part, room / CHUNKS_PER_WINDOW));
	}
	return path;
}

void rw_schedule_posting(struct rw_path *path, uint32_t bytes)
{
	struct rw_conn *conn = path->conn;

	if (conn->sender.measuring && path->posted == path->completed)
		path->estimate.mark = rw_now();
	path->queued_bytes += bytes;

	if (conn->sender.may_grow && path->bytes >= LOADED_TOTAL && queued(path) >= LOADED_QUEUE) {
		conn->sender.may_grow = false;
		rw_conn_wake(conn);
	}
}

/*
 * Both flows see a collision, and only one should move: the newcomer, or else whichever draws the
 * shorter wait. It grows as redrawing keeps failing, since incast is not cured that way.
 */
static uint64_t wait_before_redraw(const struct rw_path *path)
{
	unsigned redraws = path->conn->sender.redraws;
	uint64_t wait = path->had_room ? INCUMBENT_WAIT : NEWCOMER_WAIT;

	if (path->had_room || !redraws)
		wait += rw_mix(path->conn->seed, path->id) % WAIT_SPREAD;
	return wait << RW_MIN(redraws / REDRAWS_PER_DOUBLING, MAX_REDRAW_DOUBLINGS);
}

static void set_congested(struct rw_path *path, bool congested)
{
	if (path->congested == congested)
		return;
	path->congested = congested;
	path->conn->sender.redraws += congested;
	rw_conn_wake(path->conn);
}

static void check_for_congestion(struct rw_path *path, uint64_t elapsed)
{
	struct rw_sender *sender = &path->conn->sender;

	if (path->leaving || path->bytes < JUDGED_AFTER_BYTES)
		return;

	if (rw_path_efficiency(path) * sender->paths_per_pair >= CONGESTED_EFFICIENCY) {
		path->congested_for = 0;
		set_congested(path, false); /* the other flow has moved first */
		if (path->bytes >= SETTLED_AFTER_BYTES && !path->had_room) {
			path->had_room = true;
			sender->redraws /= 2;
		}
		return;
	}
	path->congested_for += elapsed;
	if (queued(path) >= LOADED_QUEUE && path->congested_for > wait_before_redraw(path))
		set_congested(path, true);
}

void rw_schedule_delivered(struct rw_path *path, uint32_t bytes)
{
	struct rw_estimate *estimate = &path->estimate;
	uint64_t now = rw_now(), elapsed = now - estimate->mark;

	estimate->mark = now;
	path->queued_bytes -= bytes;
	if (bytes < RW_SMALLEST_PIECE)
		return; /* it says more about latency than about rate */

	if (estimate->nanoseconds > 2 * ESTIMATE_MEMORY &&
	    estimate->bytes > 2.0 * ESTIMATE_CHUNKS * bytes) {
		estimate->bytes /= 2;
		estimate->nanoseconds /= 2;
	}
	estimate->fresh += bytes;
	estimate->bytes += bytes;
	estimate->nanoseconds += (double)elapsed;

	if (rw_settings.redraw)
		check_for_congestion(path, elapsed);
}

static void start_measuring(struct rw_path *path)
{
	path->estimate.mark = rw_now();
	path->queued_bytes = 0;
	for (uint32_t at = path->completed; at != path->posted; at++)
		path->queued_bytes += path->chunks[at % RW_SEND_DEPTH].length;
}

void rw_schedule_paths_changed(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;
	bool measuring = sender->usable_count > 1 || sender->may_grow || rw_settings.redraw;

	if (measuring && !sender->measuring)
		rw_for_each_path(path, conn)
			start_measuring(path);
	sender->measuring = measuring;
}

static void assume_rate(struct rw_path *path, double rate)
{
	path->estimate.bytes = RW_SMALLEST_PIECE;
	path->estimate.nanoseconds = RW_SMALLEST_PIECE / rate;
}

void rw_schedule_add(struct rw_path *path)
{
	assume_rate(path, path->speed / 8000.0);
}

void rw_schedule_retry(struct rw_path *path)
{
	assume_rate(path, RW_MIN(4 * rw_path_rate(path), path->speed / 8000.0));
}
