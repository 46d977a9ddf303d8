/*
 * One end of a connection, driven as NCCL's proxy drives it: a ring of buffers, posted ahead and
 * tested oldest first.
 *
 * Ownership: a flow owns its comm, buffer and registration. It borrows the net.
 * Threading: one thread at a time.
 */
#ifndef RW_BENCH_FLOW_H
#define RW_BENCH_FLOW_H

#include "cli/bench/buffer.h"
#include "cli/bench/gpu_route.h"
#include "cli/bench/traffic.h"

#define RW_BENCH_FLOW_MAX_WINDOW NCCL_MAX_REQUESTS

struct rw_bench_flow_spec {
	const struct rw_net *net;
	struct rw_bench_traffic traffic;
	size_t largest; /* message */
	bool on_gpu;
	int ptr_support;
	struct rw_gpu_route route;
};

struct rw_bench_flow {
	/* The owner sets these. Both ends must agree on size, seed and touch. */
	uint64_t limit; /* messages to post since the start; a multiple of the group */
	size_t size;
	uint64_t seed;
	bool touch; /* write and read the data; otherwise the hooks get NULL for it */
	size_t (*fill)(struct rw_bench_flow *flow, uint64_t index,
		       void *data); /* returns the size */
	void (*take)(struct rw_bench_flow *flow, uint64_t index, const void *data, size_t size);
	void *owner;

	/* Since the start. */
	uint64_t posted, done; /* messages */
	uint64_t bytes;        /* of the messages that are done */
	uint64_t wrong;

	/* After -EIO, the call that the plugin refused. Nothing has been reported yet. */
	const char *failed_call;
	nccl_result_t failure;

	struct rw_bench_flow_spec spec;
	void *comm;
	bool sends;
	struct rw_bench_buffer buffer;
	void *mr;
	size_t stride;
	unsigned window; /* messages */
	bool filled;     /* the next message to send is in its buffer */
	bool flushing;   /* the oldest receive has arrived, and its request is now the flush */
	void *requests[RW_BENCH_FLOW_MAX_WINDOW];
	int sizes[RW_BENCH_FLOW_MAX_WINDOW];
};

/* Takes the comm, even on failure, which it reports. Call rw_bench_flow_close either way. */
int rw_bench_flow_open(struct rw_bench_flow *flow, const struct rw_bench_flow_spec *spec,
		       void *comm, bool sends);

/* Requests may be open. A zeroed flow is allowed. */
void rw_bench_flow_close(struct rw_bench_flow *flow);

/* Never blocks. Returns how many messages it finished or posted, or a negative errno. */
int rw_bench_flow_progress(struct rw_bench_flow *flow);

/* The same, and reports a failure. */
int rw_bench_flow_progress_or_fail(struct rw_bench_flow *flow);

static inline bool rw_bench_flow_finished(const struct rw_bench_flow *flow)
{
	return flow->done >= flow->limit;
}

/* How many flushes all flows of this process have asked for. */
uint64_t rw_bench_flow_flushes(void);

/* The hooks that a flow starts with: a pattern, and a check that counts into `wrong`. */
size_t rw_bench_flow_fill_pattern(struct rw_bench_flow *flow, uint64_t index, void *data);
void rw_bench_flow_check_pattern(struct rw_bench_flow *flow, uint64_t index, const void *data,
				 size_t size);

#endif
