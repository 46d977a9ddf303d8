#include "transport/recovery/slowness.h"

#include "transport/path/window.h"

/*
 * Each visit with evidence moves a path's score by one. It is slow once its score gets this high,
 * and stays so until it is back at zero, so that the verdict does not flicker.
 */
#define SLOW_SCORE 5
#define HIGHEST_SCORE 15

/* Evidence takes this much, between two visits. */
#define SENT_SAMPLE (4 * (uint64_t)RW_SMALLEST_PIECE)
#define RECEIVED_SAMPLE_CHUNKS 8U

/* A chunk may grow to this fraction of what a path that was not always busy moved in that time. */
#define SHARE_OF_A_VISIT 16

static RW_LOOP_LOCKED RW_POOL_LOCKED uint64_t moved(const struct rw_path *path)
{
	return path->window.bytes - path->notes->pace.bytes;
}

static RW_LOOP_LOCKED RW_POOL_LOCKED uint64_t measured(const struct rw_path *path)
{
	return path->estimate.measured - path->notes->pace.measured;
}

/*
 * Its pace against its port's speed. A receiver measures no rates, but the sender shares out
 * large messages by them. In a ring that is the second witness, which tells a slow port from its
 * far end.
 */
static RW_LOOP_LOCKED RW_POOL_LOCKED double merit(const struct rw_path *path)
{
	if (rw_conn_sends(path->conn))
		return rw_path_efficiency(path);
	return (double)moved(path) / RW_MAX(path->ends.status.speed, 1);
}

/* At the receiver, small chunks are messages that were not split, and so show no rates. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool has_sample(const struct rw_path *path)
{
	uint32_t chunks = path->window.arrived - path->notes->pace.arrived;

	if (rw_conn_sends(path->conn))
		return measured(path) >= SENT_SAMPLE;
	return moved(path) >= RW_MAX(chunks, RECEIVED_SAMPLE_CHUNKS) * (uint64_t)RW_SMALLEST_PIECE;
}

static RW_LOOP_LOCKED bool are_on_other_ports(const struct rw_path *a, const struct rw_path *b)
{
	return a->spec.port != b->spec.port || a->notes->pair != b->notes->pair;
}

static RW_LOOP_LOCKED RW_POOL_LOCKED bool is_outrun(const struct rw_path *path)
{
	rw_for_each_path(other, path->conn)
		if (rw_path_in(other, RW_PATH_ACTIVE) && are_on_other_ports(other, path) &&
		    has_sample(other) && merit(other) > 2 * merit(path))
			return true;
	return false;
}

static RW_LOOP_LOCKED void score(struct rw_path *path, bool slow)
{
	uint8_t *score = &path->notes->pace.score;

	if (slow && *score < HIGHEST_SCORE)
		++*score;
	else if (!slow && *score)
		--*score;
	path->notes->pace.slow = *score >= SLOW_SCORE || (path->notes->pace.slow && *score);
}

/* A pause in the traffic is no evidence either way. */
static RW_LOOP_LOCKED RW_POOL_LOCKED void weigh(struct rw_path *path, bool any_sampled)
{
	const struct rw_conn *conn = path->conn;
	bool sends = rw_conn_sends(conn);

	if (conn->schedule.measuring && measured(path) < RW_SMALLEST_PIECE &&
	    rw_window_is_empty(path))
		rw_schedule_retry(path);
	else if (!is_outrun(path) && (sends ? moved(path) : any_sampled))
		score(path, false);
	else if (is_outrun(path) && (sends ? has_sample(path) : moved(path)))
		score(path, true);
}

/*
 * A path that still has a chunk from before the last visit was busy all the time, so what it moved
 * is its rate. Any other may have been idle, and shows only what it can do at least.
 */
static RW_LOOP_LOCKED RW_POOL_LOCKED void limit_chunks(struct rw_conn *conn)
{
	uint64_t known = conn->schedule.longest_seen, at_most = UINT64_MAX, at_least = 0;

	rw_for_each_path(path, conn) {
		if (rw_before(path->window.completed, path->notes->pace.posted))
			at_most = RW_MIN(at_most, moved(path) * RW_CHUNK_TIME / RW_TICK);
		at_least = RW_MAX(at_least, moved(path) / SHARE_OF_A_VISIT);
	}
	if (at_most != UINT64_MAX)
		rw_schedule_limit_chunks(conn, at_most);
	else if (known && at_least > known)
		rw_schedule_limit_chunks(conn, at_least);
}

void rw_judge_slowness(struct rw_conn *conn)
{
	bool any_moved = false, any_sampled = false;

	rw_for_each_path(path, conn) {
		any_moved |= moved(path) != 0;
		any_sampled |= has_sample(path);
	}
	rw_for_each_path(path, conn)
		if (any_moved && rw_path_in(path, RW_PATH_ACTIVE))
			weigh(path, any_sampled);
	if (rw_conn_sends(conn))
		limit_chunks(conn);
	if (conn->schedule.last_turn)
		rw_schedule_find_fair_rate(&conn->schedule);
	rw_for_each_path(path, conn) {
		path->notes->pace.bytes = path->window.bytes;
		path->notes->pace.measured = path->estimate.measured;
		path->notes->pace.arrived = path->window.arrived;
		path->notes->pace.posted = path->window.posted;
	}
}
