/*
 * A driver on a real thread, with its buffer and the loops that wait for it. Both sides make a
 * stream from the same traffic. A failed check fails the test; the plugin's errors are returned.
 *
 * Ownership: a stream owns its buffer and borrows its side.
 * Threading: one thread at a time.
 */
#ifndef TEST_STREAM_H
#define TEST_STREAM_H

#include "support/driver.h"
#include "support/side.h"

struct stream {
	struct side *side;
	struct driver driver;
};

nccl_result_t stream_try_new(struct side *side, const struct traffic *traffic, struct stream **out);
struct stream *stream_new(struct side *side, const struct traffic *traffic);

/* With requests open, this is NCCL's abort. NULL is allowed. */
void stream_free(struct stream *stream);

/* Allows this many more steps. */
void stream_allow(struct stream *stream, uint64_t steps);

/* Posts and tests what it can, without waiting. Sets *progress if anything moved. */
nccl_result_t stream_poll(struct stream *stream, bool *progress);

/* Has every allowed step finished? */
bool stream_idle(const struct stream *stream);

/* Polls these streams until all are idle, or one gives an error. */
nccl_result_t streams_drain(struct stream *const *streams, int count);

/* Allows more steps and drains. */
nccl_result_t stream_run(struct stream *stream, uint64_t steps);

/*
 * Runs until enough(arg), which only the sender asks, and then to a step that both sides agree on
 * by a note. The two sides must be at different ends.
 */
nccl_result_t stream_run_until(struct stream *stream, bool (*enough)(void *arg), void *arg);

/* The same, for a span of the fabric's time. */
nccl_result_t stream_run_for(struct stream *stream, uint64_t nanoseconds);

/* A whole stream of this many steps, which must succeed. */
void exchange(struct side *side, const struct traffic *traffic, uint64_t steps);

#endif
