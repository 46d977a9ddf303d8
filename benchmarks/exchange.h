/*
 * Traffic between both ends of a connection on the emulated ConnectX, whose NICs work only between
 * the transport's calls. Callgrind knows those calls as the counted_ functions.
 */
#ifndef RW_BENCHMARKS_EXCHANGE_H
#define RW_BENCHMARKS_EXCHANGE_H

#include "rig.h"

#define EXCHANGE_GROUP 8
#define EXCHANGE_MOST_RECEIVES 16

/* Neither inlined nor renamed. */
#define LANDMARK __attribute__((noinline, used, visibility("default")))

struct exchange;

struct pattern {
	const char *name;
	void (*run)(struct exchange *exchange, unsigned operations);
	unsigned receives; /* posted ahead */
	unsigned group;    /* buffers in each receive */
	unsigned burst;    /* sends that are posted before one is tested */
	bool uneven;       /* a group's members are 1/8 to 8/8 of their buffers */
	bool on_gpu;       /* and each receive is flushed */
};

struct exchange_end {
	void *comm, *mr;
	char *data;
	void *requests[EXCHANGE_MOST_RECEIVES * EXCHANGE_GROUP];
	unsigned started, finished; /* messages */
};

struct tally {
	uint64_t bytes;      /* received */
	uint64_t vain_calls; /* that posted or finished nothing; they are counted like any other */
	uint64_t rounds, on_the_wire; /* if pipelined: sends yet to land, summed over the rounds */
};

struct exchange {
	const struct rw_net *net;
	const struct pattern *pattern;
	size_t size;
	int ports;
	struct exchange_end sender, receiver;
	struct tally tally;
};

/* NULL if there is none of that name. */
const struct pattern *pattern_find(const char *name);

/* `from` must outlive the exchange. */
void exchange_open(struct exchange *exchange, const struct rw_bench_transport *from,
		   const struct rw_bench_transport *to, const struct pattern *pattern, size_t size);

/* From now on, a stream has eight sends outstanding in place of one. */
void exchange_load(struct exchange *exchange);

#endif
