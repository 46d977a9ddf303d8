/*
 * Random calls of the data path. Each is written to the transcript, and counted by what it was seen
 * to do. The choices depend only on the seed and on what the transcript holds so far.
 */
#ifndef TWIN_TRAFFIC_H
#define TWIN_TRAFFIC_H

#include "connectx/twin/coverage.h"
#include "connectx/twin/rig.h"

struct end {
	struct rw_queue queue;
	struct queue_view view;
	struct end *peer; /* may be itself */
	unsigned port, send_depth, recv_depth;
	bool failed; /* it has had an error completion, so its room is no longer known exactly */

	/* Counts of WRs. */
	unsigned posted, vouched_for, last_signalled;
	unsigned receives_out;

	/* The value of posted at each signalled WR that is yet to complete. */
	unsigned signalled[RW_MAX_SEND_DEPTH];
	unsigned signals, signals_seen;
};

extern struct traffic {
	unsigned short random[3];
	struct coverage *coverage;
	unsigned trace_one_in;
	enum rw_way reference; /* in both processes of a seed */
} traffic;

/* From 0 to count - 1. */
unsigned pick(unsigned count);

static inline bool one_in(unsigned count)
{
	return pick(count) == 0;
}

/* These take the pool's lock. */
void traffic_post(struct end *end);
void traffic_post_receives(struct end *end);
void traffic_poll(struct cq_view *cq);

/* For rw_queue.completed. */
void traffic_completed(struct rw_queue *queue, const struct rw_completion *completion);

#endif
