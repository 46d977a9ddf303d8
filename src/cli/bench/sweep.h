/* Runs workloads over their sizes, on one transport or on two in turn. */
#ifndef RW_BENCH_SWEEP_H
#define RW_BENCH_SWEEP_H

#include "cli/bench/workload.h"

#define RW_MAX_WORKLOADS 16

struct rw_sweep {
	struct rw_workload workloads[RW_MAX_WORKLOADS];
	size_t count;
	bool through_nccl;
};

/* All ranks call it together. Errors are reported through failure.h. */
int rw_sweep_run(const struct rw_sweep *sweep, struct rw_bench *bench);

#endif
