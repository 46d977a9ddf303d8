/*
 * Checked traffic over one connection, posted and tested as NCCL's proxy does it.
 *
 * Both sides make a stream from the same description, which fixes every size, tag and byte. The
 * receiver checks each size and byte, that nothing lands past a message or after its receive is
 * done, and with LL or LL128 that the buffer is fit to read at every look. The sender overwrites
 * its source as soon as a send is done. Any such fault fails the test; the plugin's errors are
 * returned.
 *
 * Ownership: a stream owns its buffer and borrows its side.
 * Threading: one thread at a time.
 */
#ifndef RW_TEST_STREAM_H
#define RW_TEST_STREAM_H

#include "support/side.h"

#define RW_MAX_GROUP 8

enum rw_protocol {
	RW_SIMPLE, /* GPU memory is flushed */
	RW_LL,
	RW_LL128,
};

struct rw_traffic {
	size_t slot;  /* the posted size; 0: 64 KiB */
	size_t least; /* messages have from this many bytes up to the slot, of every magnitude */
	int depth;    /* open receives; 0: eight */
	int group;    /* each receive has from one to this many buffers; 0: one */
	enum rw_protocol protocol;
	enum rw_memory memory;
	int gpu;
	bool unaligned; /* slots start at odd addresses */
	bool no_flush;  /* as on a GPU for which NCCL asks for none */
	uint64_t seed;
};

struct rw_stream;

nccl_result_t rw_stream_try_new(struct rw_side *side, const struct rw_traffic *traffic,
				struct rw_stream **out);
struct rw_stream *rw_stream_new(struct rw_side *side, const struct rw_traffic *traffic);

/* With requests open, this is NCCL's abort. NULL is allowed. */
void rw_stream_free(struct rw_stream *stream);

/* Allows this many more steps. A step is one receive and the sends that fill it. */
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

struct rw_stream_totals {
	uint64_t steps, bytes; /* finished */
	uint64_t posted;       /* steps */
	uint64_t early_looks;  /* at which the LL or LL128 reader saw part of a message */
};

struct rw_stream_totals rw_stream_totals(const struct rw_stream *stream);
const struct rw_buffer *rw_stream_buffer(const struct rw_stream *stream);

/* A whole stream of this many steps, which must succeed. */
void rw_exchange(struct rw_side *side, const struct rw_traffic *traffic, uint64_t steps);

#endif
