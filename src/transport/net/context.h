/* A context (one communicator's use of the plugin), and what all contexts share. */
#ifndef RW_TRANSPORT_NET_CONTEXT_H
#define RW_TRANSPORT_NET_CONTEXT_H

#include "transport/net/transport.h"

struct rw_context {
	/* NCCL hands the context to its own RMA backend, which reads and writes a class here. */
	int spare;
	int traffic_class;
	uint64_t nonce; /* never 0 */
};

struct rw_process {
	/* Set as the plugin starts. */
	nccl_profiler_t profiler;
	bool hints_protocol;

	/* Under the loop's lock. */
	uint64_t mtu_warned; /* a bit for each port */
};

extern struct rw_process rw_process;

/* As rw_find_device(), for a context that may be NULL. */
const struct rw_device *rw_context_device(const struct rw_context *context, int dev);

#endif
