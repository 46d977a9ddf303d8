/* The command line of railweave bench. */
#ifndef RW_BENCH_OPTIONS_H
#define RW_BENCH_OPTIONS_H

#include <stdint.h>

#include "cli/bench/launch.h"

#define RW_MAX_SIZE ((size_t)1 << 30)
#define RW_NO_SIZE SIZE_MAX

/* What all ranks must agree on. It has no pointers and no padding, so it can be digested. */
struct rw_bench_plan {
	size_t smallest, largest; /* RW_NO_SIZE: the workload's own */
	uint64_t duration;        /* 0: not given */
	int factor;               /* 0: the workload's own */
	int iterations;           /* 0: as many as fit the time */
	int warmup;
	int depth;
	int repeat;
	int check;
	int bidirectional;
	int compare;
	short same_rail, full;
	int on_gpu;
};

struct rw_bench_options {
	const char *mode;
	char *const *kinds; /* the words after the mode */
	int kind_count;
	struct rw_bench_plan plan;
	struct rw_launch launch; /* ranks is 0 where the mode chooses */
	const char *plugin;
	const char *nccl; /* path of libnccl, or NULL */
	const char *devices;
	int abi;
	uint64_t timeout;
	bool json;
};

/*
 * Returns an exit status, after saying what is wrong, or exits as rw_cli_parse does. The strings
 * stay in argv.
 */
int rw_bench_parse(int argc, char **argv, struct rw_bench_options *options);

/* Equal on ranks that were asked for the same work. */
uint64_t rw_bench_digest(const struct rw_bench_options *options);

#endif
