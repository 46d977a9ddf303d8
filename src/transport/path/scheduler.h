/*
 * Gives each chunk to the path that will finish it first, judged from completions.
 *
 * Threading: with the pool's lock. A connection with one path measures nothing.
 */
#ifndef RW_TRANSPORT_PATH_SCHEDULER_H
#define RW_TRANSPORT_PATH_SCHEDULER_H

#include "transport/path/conn.h"

/* A message is never cut into less than this. */
#define RW_SMALLEST_PIECE (16U << 10)

/* If may_cut, it can shorten *length, to a multiple of 128. NULL: wait for the best path. */
struct rw_path *rw_schedule(struct rw_path *const *paths, unsigned count, uint32_t *length,
			    bool may_cut);

void rw_schedule_posting(struct rw_path *path, uint32_t bytes);
void rw_schedule_delivered(struct rw_path *path, uint32_t bytes);
void rw_schedule_paths_changed(struct rw_conn *conn);

/* Starts from the ports' reported speed. */
void rw_schedule_add(struct rw_path *path);

/* For a path that has had no work lately: assume that it is faster now, so that it gets some. */
void rw_schedule_retry(struct rw_path *path);

/* Bytes per nanosecond while it has work. */
static inline double rw_path_rate(const struct rw_path *path)
{
	return path->estimate.bytes / path->estimate.nanoseconds;
}

/* The same as a fraction of the reported speed. */
static inline double rw_path_efficiency(const struct rw_path *path)
{
	return rw_path_rate(path) * 8000 / path->speed;
}

#endif
