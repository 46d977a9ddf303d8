/*
 * A driver on a real thread, with its buffer and the loops that wait for it. Both sides make a
 * stream from the same traffic. A failed check fails the test; the plugin's errors are returned.
 *
 * Ownership: a stream owns its buffer and borrows its side.
 * Threading: one thread at a time.
 */
#ifndef RW_TEST_STREAM_H
#define RW_TEST_STREAM_H

#include "support/driver.h"
#include "support/side.h"

struct rw_stream {
	struct rw_side *side;
	struct rw_driver driver;
};

nccl_result_t rw_stream_try_new(struct rw_side *side, const struct rw_traffic *traffic,
				struct rw_stream **out);
struct rw_stream *rw_stream_new(struct rw_side *side, const struct rw_traffic *traffic);

/* With requests open, this is NCCL's abort. NULL is allowed. */
void rw_stream_free(struct rw_stream *stream);

/* Allows this many more steps. */
void rw_stream_allow(struct rw_stream *stream, uint64_t steps);

/* Posts and tests what it can, without waiting. Sets *progress if anything moved. */
nccl_result_t rw_stream_poll(struct rw_stream *stream, bool *progress);

/* Has every allowed step finished? */
bool rw_stream_idle(const struct rw_stream *stream);

/* Polls these streams until all are idle, or one gives an error. */
nccl_result_t rw_streams_drain(struct rw_stream *const *streams, int count);

/* Allows more steps and drains. */
nccl_result_t rw_stream_run(struct rw_stream *stream, uint64_t steps);

/*
 * Runs until enough(arg), which only the sender asks, and then to a step that both sides agree on
 * by a note. The two sides must be at different ends.
 */
nccl_result_t rw_stream_run_until(struct rw_stream *stream, bool (*enough)(void *arg), void *arg);

/* The same, for a span of the fabric's time. */
nccl_result_t rw_stream_run_for(struct rw_stream *stream, uint64_t nanoseconds);

/* A whole stream of this many steps, which must succeed. */
void rw_exchange(struct rw_side *side, const struct rw_traffic *traffic, uint64_t steps);

#endif
