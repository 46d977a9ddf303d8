/*
 * Something to time at a range of sizes. All ranks make each call together.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_WORKLOAD_H
#define RW_BENCH_WORKLOAD_H

#include "base/compiler.h"
#include "cli/bench/duplex.h"

struct rw_batch {
	size_t size;
	uint64_t operations; /* at least so many */
	uint64_t duration;   /* in place of that, for a workload that keeps its own time */
	bool check;
};

struct rw_sample {
	uint64_t operations;
	uint64_t bytes;
	uint64_t nanoseconds;
	uint64_t longest; /* operation, or gap between arrivals */
	uint64_t wrong;
	uint64_t flushes; /* the sweep counts these */
};

static inline void rw_sample_add_operation(struct rw_sample *sample, size_t bytes, uint64_t took)
{
	sample->operations++;
	sample->bytes += bytes;
	sample->nanoseconds += took;
	sample->longest = RW_MAX(sample->longest, took);
}

struct rw_workload;

struct rw_job {
	const struct rw_workload *workload;
	struct rw_bench *bench;
	struct rw_bench_transport *transport;
	size_t largest;
	void *state; /* the workload's: state_size bytes, zeroed */
};

struct rw_workload_ops {
	size_t state_size;
	int (*open)(struct rw_job *job);
	/* The sample arrives zeroed. */
	int (*run)(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *sample);
	void (*close)(struct rw_job *job); /* also after open failed */
};

struct rw_workload {
	const char *name;
	const char *summary;
	const struct rw_workload_ops *ops;
	const struct rw_bench_traffic *traffic; /* NULL: plain */
	size_t smallest, largest;               /* unless the user says otherwise */
	size_t limit;                           /* on the size, if any */
	size_t unit;                            /* sizes are multiples of it */
	size_t per_rank_unit;                   /* or of this times the ranks */
	const char *element;                    /* the type of a collective's 4-byte elements */
	double (*bus_factor)(int ranks);        /* a collective's, as nccl-tests defines it */
	int factor;                             /* from one size to the next */
	bool always_checks; /* otherwise the timed run is unchecked, and a short checked one follows
			     */
	bool keeps_time;
};

extern const struct rw_workload rw_latency_workload, rw_bandwidth_workload, rw_stream_workload;
extern const struct rw_workload rw_allreduce_workload;

struct rw_workload rw_replay_workload(const struct rw_bench_traffic *traffic);

/* Ends with an entry without a name. These need the transport's communicator. */
extern const struct rw_workload rw_nccl_workloads[];

double rw_allreduce_bus_factor(int ranks);

#endif
