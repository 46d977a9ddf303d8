/* The ways in which NCCL uses a connection. */
#ifndef RW_BENCH_TRAFFIC_H
#define RW_BENCH_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rw_bench_traffic {
	const char *name;
	const char *summary;
	size_t posted;            /* bytes in each receive buffer; 0: as many as the message has */
	size_t unit;              /* sizes are multiples of it */
	size_t smallest, largest; /* the usual sizes */
	size_t misalignment;      /* of the first buffer */
	unsigned depth;           /* receives in flight */
	unsigned group;           /* buffers in each receive */
	bool optional_completion;
	bool in_pairs; /* every second message is empty while they are small */
};

/* Ends with an entry without a name. */
extern const struct rw_bench_traffic rw_nccl_traffic[];

/* NULL if there is none of that name. */
const struct rw_bench_traffic *rw_bench_traffic_find(const char *name);

/* Messages that fill their buffers, one to a receive. */
struct rw_bench_traffic rw_bench_traffic_plain(unsigned depth);

/* The traffic as NCCL shapes it for a device that takes max_recvs buffers in a receive. */
struct rw_bench_traffic rw_bench_traffic_limit_group(const struct rw_bench_traffic *traffic,
						     int max_recvs);

size_t rw_bench_traffic_message_size(const struct rw_bench_traffic *traffic, size_t size,
				     uint64_t index);

#endif
