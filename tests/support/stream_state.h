/* Private to stream.c and its two halves, stream_send.c and stream_recv.c. */
#ifndef RW_TEST_STREAM_STATE_H
#define RW_TEST_STREAM_STATE_H

#include "support/pattern.h"
#include "support/stream.h"

/* What NCCL may leave where the plugin has to write. */
#define RW_STALE_REQUEST ((void *)0xdead0)
#define RW_STALE_INT (-77)

struct rw_message {
	size_t offset; /* in the stream's buffer */
	size_t size;
	uint64_t key;
	int tag;
	void *request; /* the sender's */
	size_t whole;  /* bytes that the LL or LL128 reader has seen complete */
};

struct rw_step {
	int count;
	struct rw_message messages[RW_MAX_GROUP];
	int sent;
	void *request; /* the receive, and then its flush; NULL once done */
};

struct rw_stream {
	struct rw_side *side;
	struct rw_traffic traffic;
	struct rw_buffer buffer;
	size_t stride; /* from slot to slot; the gap is a guard */
	uint64_t rows; /* of slots, one for each step in turn */
	uint64_t allowed, planned, posted, arrived, finished;
	uint64_t bytes, early_looks;
	struct rw_step steps[NCCL_MAX_REQUESTS];
};

static inline struct rw_step *rw_stream_step(struct rw_stream *stream, uint64_t index)
{
	return &stream->steps[index % NCCL_MAX_REQUESTS];
}

/* The step to post next, or NULL if none may be. Sets *fresh the first time that it is given. */
struct rw_step *rw_stream_next(struct rw_stream *stream, bool *fresh);

nccl_result_t rw_stream_test(struct rw_stream *stream, void **request, int *sizes, bool *progress);

nccl_result_t rw_stream_send(struct rw_stream *stream, bool *progress);
nccl_result_t rw_stream_receive(struct rw_stream *stream, bool *progress);

#endif
