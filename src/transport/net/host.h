/* The NCCL that loaded the plugin, and its contexts: one for each communicator, from v11 on. */
#ifndef RW_TRANSPORT_NET_HOST_H
#define RW_TRANSPORT_NET_HOST_H

#include "transport/net/transport.h"

struct rw_context {
	/* NCCL hands the context to its own RMA backend, which reads and writes a class here. */
	int spare;
	int traffic_class;
	uint64_t nonce; /* never 0 */
};

/* Set as the plugin starts. */
extern struct rw_host rw_host;

/* As rw_find_device(), for a context that may be NULL. */
const struct rw_device *rw_context_device(const struct rw_context *context, int dev);

#endif
