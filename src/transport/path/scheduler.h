/*
 * Which paths the data path may use, and which of them gets each chunk: the one that will finish
 * it first, judged from completions. A connection with one path measures nothing.
 */
#ifndef RW_TRANSPORT_PATH_SCHEDULER_H
#define RW_TRANSPORT_PATH_SCHEDULER_H

#include "base/clock.h"
#include "base/settings.h"
#include "transport/path/conn.h"

/* No cut leaves less than this, so a last chunk may take in a sliver. */
#define RW_SMALLEST_PIECE (16U << 10)

/*
 * Only a chunk's completion shows progress, so a chunk should take about this long: far less than a
 * stall. But it may always have RW_CHUNK_BYTES. A long chunk counts as the several of that size
 * which it becomes if it is sent again.
 */
#define RW_CHUNK_TIME RW_MSEC
#define RW_CHUNK_BYTES (1U << 20)
#define RW_LONG_CHUNK (RW_CHUNK_BYTES + RW_SMALLEST_PIECE)
#define RW_LONGEST_CHUNK (256U << 20)

/*
 * A message goes whole if even the slowest path would send it in this share of the time that the
 * work in hand takes. On two equal paths that is from seven messages on, and the last is 14% late.
 */
#define RW_WHOLE_SHARE 0.3

/* What a path may have queued: little until it has shown its rate, then this much time's worth. */
#define RW_FIRST_BACKLOG (512.0 * RW_KIB)
#define RW_SMALLEST_BACKLOG (8.0 * RW_SMALLEST_PIECE)
#define RW_LARGEST_BACKLOG (16.0 * RW_MIB)
#define RW_BACKLOG_TIME (200.0 * RW_MSEC)
#define RW_CHUNKS_PER_BACKLOG 4

/* An estimate remembers this long, so that coarse polling averages out, and a few chunks. */
#define RW_ESTIMATE_MEMORY (400 * RW_USEC)
#define RW_ESTIMATE_CHUNKS 4

/* After a change to any path's state or fault, or to the key slots. */
RW_POOL_LOCKED void rw_schedule_refresh(struct rw_conn *conn);

/* Its estimate starts from the ports' reported speed. */
RW_POOL_LOCKED void rw_schedule_add(struct rw_path *path);

/* For a path that has had no work lately: assume that it is faster now, so that it gets some. */
RW_POOL_LOCKED void rw_schedule_retry(struct rw_path *path);

/* Chunks are no longer than that from now on, as far as RW_CHUNK_BYTES allows. */
RW_POOL_LOCKED void rw_schedule_limit_chunks(struct rw_conn *conn, uint64_t bytes);

/* may_grow: wake the connection once it is loaded. */
RW_POOL_LOCKED void rw_schedule_set_width(struct rw_conn *conn, unsigned paths_per_pair,
					  bool may_grow);

RW_COLD RW_POOL_LOCKED void rw_schedule_check_load(struct rw_path *path);
RW_POOL_LOCKED void rw_schedule_check_congestion(struct rw_path *path, uint64_t elapsed);

/* Its rate as a fraction of the reported speed. */
static inline RW_POOL_LOCKED double rw_path_efficiency(const struct rw_path *path)
{
	return path->estimate.rate * 8000 / path->ends.speed;
}

/* The only usable path, if it needs no scheduling, one CQ and the first key slot at each end. */
static inline RW_POOL_LOCKED struct rw_path *rw_schedule_single(const struct rw_conn *conn)
{
	const struct rw_schedule *schedule = &conn->schedule;
	struct rw_path *path = schedule->usable[0];

	if (schedule->usable_count != 1 || schedule->cq_count != 1 || schedule->measuring)
		return NULL;
	return path->keys.local || path->keys.remote ? NULL : path;
}

static RW_INLINE RW_POOL_LOCKED double rw_schedule_backlog(const struct rw_path *path)
{
	double bytes = RW_MAX(path->estimate.rate * RW_BACKLOG_TIME, RW_SMALLEST_BACKLOG);
	double earned = RW_FIRST_BACKLOG + (double)(int64_t)path->window.bytes;

	return RW_MIN(bytes, RW_MIN(earned, RW_LARGEST_BACKLOG));
}

/* The first chunk of that many bytes. A long one ends the message, or is whole RW_CHUNK_BYTES. */
static RW_INLINE uint32_t rw_schedule_cut(uint32_t length, uint32_t wanted)
{
	uint32_t piece = RW_MAX(wanted, RW_SMALLEST_PIECE);

	piece -= piece % RW_LINE_BYTES;
	if (length < piece + RW_SMALLEST_PIECE)
		return length;
	return piece < RW_LONG_CHUNK ? piece : piece - piece % RW_CHUNK_BYTES;
}

/* How many chunks it counts as. */
static RW_INLINE uint32_t rw_chunk_weight(uint32_t length)
{
	return length < RW_LONG_CHUNK ? 1 : (length - RW_SMALLEST_PIECE) / RW_CHUNK_BYTES + 1;
}

/* The path that would finish that many more bytes first. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *rw_schedule_first(struct rw_path *const *paths,
								  unsigned count, double bytes)
{
	struct rw_path *best = paths[0];
	double best_time = (best->estimate.queued + bytes) / best->estimate.rate;

	for (struct rw_path *const *at = paths + 1; at < paths + count; at++) {
		double time = ((*at)->estimate.queued + bytes) / (*at)->estimate.rate;

		if (time < best_time) {
			best = *at;
			best_time = time;
		}
	}
	return best;
}

/* When all the paths would finish if they shared those bytes. 0: too little is gained by that. */
static RW_INLINE RW_POOL_LOCKED double rw_schedule_together(struct rw_path *const *paths,
							    unsigned count, double bytes)
{
	double queued = bytes, rate = 0, slowest = paths[0]->estimate.rate;

	for (struct rw_path *const *at = paths; at < paths + count; at++) {
		queued += (*at)->estimate.queued;
		rate += (*at)->estimate.rate;
		slowest = RW_MIN(slowest, (*at)->estimate.rate);
	}
	return bytes / slowest > queued / rate * RW_WHOLE_SHARE ? queued / rate : 0;
}

/*
 * If may_cut, it can shorten *length: to what a chunk may be, or to the path's share, such that all
 * paths finish the message together. NULL: wait for the best path.
 */
static RW_INLINE RW_POOL_LOCKED struct rw_path *rw_schedule(const struct rw_schedule *schedule,
							    struct rw_path *const *paths,
							    unsigned count, uint32_t *length,
							    bool may_cut)
{
	double wanted = *length, together = 0, backlog;
	struct rw_path *best;

	if (count == 1) {
		if (may_cut && *length >= RW_LONG_CHUNK)
			*length = rw_schedule_cut(*length, schedule->longest_chunk);
		return paths[0];
	}

	may_cut &= *length >= 2 * RW_SMALLEST_PIECE;
	if (may_cut && *length >= schedule->split_from)
		together = rw_schedule_together(paths, count, wanted);
	if (together > 0) {
		best = rw_schedule_first(paths, count, RW_SMALLEST_PIECE);
		wanted = RW_MAX(together * best->estimate.rate - best->estimate.queued, 0);
	} else {
		best = rw_schedule_first(paths, count, wanted);
		if (!may_cut && best->estimate.queued < RW_SMALLEST_BACKLOG)
			return best;
	}

	backlog = rw_schedule_backlog(best);
	if (best->estimate.queued >= backlog)
		return NULL;
	wanted = RW_MIN(wanted, backlog / RW_CHUNKS_PER_BACKLOG);
	if (rw_unlikely(wanted > RW_CHUNK_BYTES)) {
		double timely = RW_MAX(best->estimate.rate * RW_CHUNK_TIME, RW_CHUNK_BYTES);

		wanted = RW_MIN(wanted, RW_MIN(timely, schedule->longest_chunk));
	}
	if (may_cut && wanted < *length)
		*length = rw_schedule_cut(*length, (uint32_t)wanted);
	return best;
}

/* A path is timed only while it has a piece's worth queued: less says more about latency. */
static RW_INLINE RW_POOL_LOCKED void rw_schedule_posting(const struct rw_conn *conn,
							 struct rw_path *path, uint32_t bytes)
{
	struct rw_rate_estimate *estimate = &path->estimate;
	double before = estimate->queued;

	if (!conn->schedule.measuring)
		return;
	estimate->queued += bytes;
	if (estimate->queued < RW_SMALLEST_PIECE)
		return;
	if (before < RW_SMALLEST_PIECE)
		estimate->mark = rw_now();
	if (rw_unlikely(conn->schedule.may_grow))
		rw_schedule_check_load(path);
}

/* *now is 0 until the clock is first needed, so that one poll reads it once. */
static RW_INLINE RW_POOL_LOCKED void rw_schedule_delivered(const struct rw_conn *conn,
							   struct rw_path *path, uint32_t bytes,
							   uint64_t *now)
{
	struct rw_rate_estimate *estimate = &path->estimate;
	double before = estimate->queued;
	int64_t elapsed;

	if (!conn->schedule.measuring)
		return;
	estimate->queued -= bytes;
	if (before < RW_SMALLEST_PIECE)
		return;
	if (!*now)
		*now = rw_now();
	elapsed = (int64_t)(*now - estimate->mark);
	estimate->mark = *now;
	if (bytes < RW_SMALLEST_PIECE)
		return;

	if (estimate->nanoseconds > 2 * RW_ESTIMATE_MEMORY &&
	    estimate->bytes > 2.0 * RW_ESTIMATE_CHUNKS * bytes) {
		estimate->bytes /= 2;
		estimate->nanoseconds /= 2;
	}
	estimate->measured += bytes;
	estimate->bytes += bytes;
	estimate->nanoseconds += (double)elapsed;
	estimate->rate = estimate->bytes / estimate->nanoseconds;
	if (rw_unlikely(rw_settings.redraw))
		rw_schedule_check_congestion(path, (uint64_t)elapsed);
}

#endif
