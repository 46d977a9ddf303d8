/*
 * One small message over a new connection, so that set-up which is put off until first use is
 * counted too. All connections register the same page, as NCCL's send/recv pool does.
 */
#ifndef RW_BENCHMARKS_GREETING_H
#define RW_BENCHMARKS_GREETING_H

#include "rig.h"

/* Zeroed at first. */
struct greeting {
	void *mr, *request;
	int done;
};

/* Never blocks. True once this end is done. */
bool greet(struct greeting *greeting, const struct rw_net *net, void *comm, bool sends);

/* Makes `count` connections, and passes a message over each. They stay open. */
void open_and_greet(const struct rw_bench_transport *from, const struct rw_bench_transport *to,
		    int count);

#endif
