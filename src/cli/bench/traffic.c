#include "cli/bench/traffic.h"

#include <string.h>

#include "base/compiler.h"

#define STEPS 8U
#define SHARED_SLOTS 16U
#define SINGLE_SLICE_LIMIT (32 * RW_KIB)

const struct rw_bench_traffic rw_nccl_traffic[] = {
	{ .name = "ll",
	  .summary = "LL protocol",
	  .posted = 64 * RW_KIB,
	  .unit = 16,
	  .smallest = 16,
	  .largest = 64 * RW_KIB,
	  .depth = STEPS,
	  .group = 1,
	  .optional_completion = true },
	{ .name = "ll128",
	  .summary = "LL128 protocol",
	  .posted = 600 * RW_KIB,
	  .unit = 2048,
	  .smallest = 2048,
	  .largest = 600 * RW_KIB,
	  .depth = STEPS,
	  .group = 1,
	  .optional_completion = true },
	{ .name = "ring",
	  .summary = "Simple protocol on a ring",
	  .posted = RW_MIB,
	  .unit = 1,
	  .smallest = RW_KIB,
	  .largest = RW_MIB,
	  .depth = STEPS / 2,
	  .group = 1,
	  .in_pairs = true },
	{ .name = "tree",
	  .summary = "Simple protocol on a tree",
	  .posted = 512 * RW_KIB,
	  .unit = 1,
	  .smallest = 2 * RW_KIB,
	  .largest = 512 * RW_KIB,
	  .depth = STEPS,
	  .group = 1 },
	{ .name = "sendrecv",
	  .summary = "send/recv with one peer",
	  .posted = 128 * RW_KIB,
	  .unit = 1,
	  .smallest = 128,
	  .largest = 128 * RW_KIB,
	  .depth = STEPS,
	  .group = 1 },
	{ .name = "alltoall",
	  .summary = "all-to-all, with grouped receives",
	  .posted = 128 * RW_KIB,
	  .unit = 1,
	  .smallest = 128,
	  .largest = 128 * RW_KIB,
	  .depth = SHARED_SLOTS / 8,
	  .group = 8 },
	{ .name = "registered",
	  .summary = "send/recv of a registered user buffer",
	  .unit = 1,
	  .smallest = RW_MIB,
	  .largest = 16 * RW_MIB,
	  .misalignment = 4,
	  .depth = 1,
	  .group = 1 },
	{ .name = NULL },
};

const struct rw_bench_traffic *rw_bench_traffic_find(const char *name)
{
	for (const struct rw_bench_traffic *traffic = rw_nccl_traffic; traffic->name; traffic++) {
		if (!strcmp(traffic->name, name))
			return traffic;
	}
	return NULL;
}

struct rw_bench_traffic rw_bench_traffic_plain(unsigned depth)
{
	return (struct rw_bench_traffic){ .name = "plain", .unit = 1, .depth = depth, .group = 1 };
}

struct rw_bench_traffic rw_bench_traffic_limit_group(const struct rw_bench_traffic *traffic,
						     int max_recvs)
{
	struct rw_bench_traffic limited = *traffic;

	if ((int)traffic->group > max_recvs) {
		limited.group = (unsigned)RW_MAX(max_recvs, 1);
		limited.depth = RW_MIN(STEPS, SHARED_SLOTS / limited.group);
	}
	return limited;
}

size_t rw_bench_traffic_message_size(const struct rw_bench_traffic *traffic, size_t size,
				     uint64_t index)
{
	return traffic->in_pairs && index % 2 && size <= SINGLE_SLICE_LIMIT ? 0 : size;
}
