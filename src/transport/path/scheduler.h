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
#define RW_SMALLEST_SHARE (RW_SMALLEST_PIECE * 0.75) /* is rounded up to one */

/*
 * Only a chunk's completion shows progress, so a chunk should take about this long. NCCL keeps up
 * to 512 connections of a rank busy (64 channels of 8), and their chunks together then take less
 * than a stall. But a chunk may always have RW_CHUNK_BYTES. A long one counts as the several of
 * that size which it becomes if it is sent again.
 */
#define RW_CHUNK_TIME (350 * RW_USEC)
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

	if (schedule->usable_count != 1 || schedule->cqs[1] || schedule->measuring)
		return NULL;
	return path->keys.local || path->keys.remote ? NULL : path;
}

static RW_INLINE RW_POOL_LOCKED double rw_schedule_backlog(const struct rw_path *path)
{
	double bytes = path->estimate.rate * RW_BACKLOG_TIME;

	if (rw_likely(bytes >= RW_LARGEST_BACKLOG &&
		      path->window.bytes >= (uint64_t)RW_LARGEST_BACKLOG))
		return RW_LARGEST_BACKLOG;
	bytes = RW_MIN(RW_MAX(bytes, RW_SMALLEST_BACKLOG), RW_LARGEST_BACKLOG);
	return RW_MIN(bytes, RW_FIRST_BACKLOG + (double)path->window.bytes);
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

/* The paths that a message may take, and how far it has been spread over them. */
struct rw_choices {
	struct rw_path *const *paths;
	unsigned count;
	unsigned unserved; /* the first of them have yet to get their shares */
	double together;   /* when they will all finish */
};

/* On one link, a path that has this rate counts as equal to any other. */
RW_POOL_LOCKED void rw_schedule_find_fair_rate(struct rw_schedule *schedule);

/* The path that would finish that many more bytes first. Of equals, the first. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *
rw_schedule_first(struct rw_schedule *schedule, const struct rw_choices *choices, double bytes)
{
	struct rw_path *best = choices->paths[0];
	double best_time, fair_rate;

	if (best->estimate.rate >= schedule->fair_rate) {
		if (best->estimate.queued <= 0)
			return best;
	} else if (schedule->last_turn) {
		rw_schedule_find_fair_rate(schedule);
	}
	fair_rate = schedule->fair_rate;
	best_time = (best->estimate.queued + bytes) / RW_MIN(best->estimate.rate, fair_rate);
	for (unsigned i = 1; i < choices->count; i++) {
		const struct rw_rate_estimate *other = &choices->paths[i]->estimate;
		double time = (other->queued + bytes) / RW_MIN(other->rate, fair_rate);

		if (time < best_time) {
			best = choices->paths[i];
			best_time = time;
		}
	}
	return best;
}

/* Gives each path a share of those bytes, such that all finish together, if that gains enough. */
static RW_INLINE RW_POOL_LOCKED void rw_schedule_spread(struct rw_choices *choices, double bytes)
{
	double rate = choices->paths[0]->estimate.rate, slowest = rate;
	double queued = choices->paths[0]->estimate.queued + bytes;

	for (unsigned i = 1; i < choices->count; i++) {
		queued += choices->paths[i]->estimate.queued;
		rate += choices->paths[i]->estimate.rate;
		slowest = RW_MIN(slowest, choices->paths[i]->estimate.rate);
	}
	choices->together = queued / rate;
	if (bytes > slowest * choices->together * RW_WHOLE_SHARE)
		choices->unserved = choices->count;
}

/* Shortens *length to about what is wanted, or to what the path may take. False: it has enough. */
static RW_INLINE RW_POOL_LOCKED bool rw_schedule_fit(const struct rw_schedule *schedule,
						     const struct rw_path *path, double wanted,
						     uint32_t *length)
{
	double backlog = rw_schedule_backlog(path);

	if (path->estimate.queued >= backlog)
		return false;
	wanted = RW_MIN(wanted, backlog / RW_CHUNKS_PER_BACKLOG);
	if (rw_unlikely(wanted > RW_CHUNK_BYTES)) {
		double timely = RW_MAX(path->estimate.rate * RW_CHUNK_TIME, RW_CHUNK_BYTES);

		wanted = RW_MIN(wanted, RW_MIN(timely, schedule->longest_chunk));
	}
	if (wanted < *length)
		*length = rw_schedule_cut(*length, (uint32_t)wanted);
	return true;
}

/* The path for the next *length bytes, which it may shorten if may_cut. NULL: wait. */
static RW_INLINE RW_POOL_LOCKED struct rw_path *rw_schedule(struct rw_schedule *schedule,
							    struct rw_choices *choices,
							    uint32_t *length, bool may_cut)
{
	struct rw_path *path;

	if (choices->count == 1) {
		if (may_cut && *length >= RW_LONG_CHUNK)
			*length = rw_schedule_cut(*length, schedule->longest_chunk);
		return choices->paths[0];
	}

	if (may_cut && !choices->unserved && *length >= schedule->split_from)
		rw_schedule_spread(choices, *length);
	while (choices->unserved) {
		double share;

		path = choices->paths[--choices->unserved];
		share = choices->together * path->estimate.rate - path->estimate.queued;
		if (share >= RW_SMALLEST_SHARE && rw_schedule_fit(schedule, path, share, length))
			return path;
	}

	path = rw_schedule_first(schedule, choices, *length);
	if (may_cut && *length >= 2 * RW_SMALLEST_PIECE)
		return rw_schedule_fit(schedule, path, *length, length) ? path : NULL;
	return path->estimate.queued < RW_SMALLEST_BACKLOG ||
			       path->estimate.queued < rw_schedule_backlog(path)
		       ? path
		       : NULL;
}

/* The usable paths. Those on one link take turns to come first. */
static RW_INLINE RW_POOL_LOCKED struct rw_choices rw_schedule_choices(struct rw_schedule *schedule)
{
	schedule->turn = schedule->turn ? schedule->turn - 1 : schedule->last_turn;
	return (struct rw_choices){ schedule->usable + schedule->turn, schedule->usable_count, 0,
				    0 };
}

/*
 * A path is timed only while it has a piece's worth queued: less says more about latency. *now is 0
 * until the clock is first needed, so that one message or one poll reads it once.
 */
static RW_INLINE RW_POOL_LOCKED void
rw_schedule_posting(const struct rw_conn *conn, struct rw_path *path, uint32_t bytes, uint64_t *now)
{
	struct rw_rate_estimate *estimate = &path->estimate;
	double before = estimate->queued;

	if (!conn->schedule.measuring)
		return;
	estimate->queued += bytes;
	if (estimate->queued < RW_SMALLEST_PIECE)
		return;
	if (before < RW_SMALLEST_PIECE) {
		if (!*now)
			*now = rw_now();
		estimate->mark = *now;
	}
	if (rw_unlikely(conn->schedule.may_grow))
		rw_schedule_check_load(path);
}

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
