/* The NCCL that loaded the plugin, and its contexts: one for each communicator, from v11 on. */
#ifndef RW_TRANSPORT_NET_HOST_H
#define RW_TRANSPORT_NET_HOST_H

#include <pthread.h>

#include "base/fork.h"
#include "base/list.h"
#include "transport/net/transport.h"

#define RW_IS_INHERITED "belongs to the process that forked this one. Make a new communicator."

struct rw_context {
	/* NCCL hands the context to its own RMA backend, which reads and writes a class here. */
	int spare;
	int traffic_class;
	uint64_t nonce; /* never 0 */
	unsigned forks; /* rw_forks, as it was made */

	pthread_t opener;
	atomic_bool has_proxy; /* another thread than that has listened or connected with it */

	/* context.c */
	struct rw_list node;
	bool finalized;
};

/* Set as the plugin starts. */
extern struct rw_host rw_host;

/* As rw_find_device(), to listen or connect with a context that may be NULL or inherited. */
const struct rw_device *rw_context_device(struct rw_context *context, int dev);

#endif
