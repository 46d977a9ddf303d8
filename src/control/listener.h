/*
 * The listening sockets, this process's identity, and callers until they have shown the secret.
 *
 * It listens on NCCL's interface, and on the addresses of the RDMA ports for when that one fails.
 *
 * Threading: the loop's lock is held, unless it says otherwise.
 */
#ifndef RW_CONTROL_LISTENER_H
#define RW_CONTROL_LISTENER_H

#include <net/if.h>

#include "control/stream.h"

struct rw_self {
	struct rw_identity identity;
	uint8_t other_count;
	struct rw_endpoint others[RW_MAX_ENDPOINTS - 1];
	char interface[IF_NAMESIZE];
	unsigned scope; /* that interface's index, if its address is link-local */
};

/* Read-only, from start to stop. */
extern struct rw_self rw_self;

/* Takes over the stream and returns true, or says why not. */
typedef bool rw_admit_fn(struct rw_stream *stream, const struct rw_hello *hello, uint64_t received,
			 enum rw_refusal *refusal);

/* Without the lock. */
RW_LOOP_UNLOCKED int rw_listener_start(rw_admit_fn *admit,
				       bool (*on_rdma_port)(const uint8_t *address),
				       struct rw_why *why);
RW_LOOP_LOCKED void rw_listener_stop(void);

/* Whether the hello names this process and its secret. */
bool rw_hello_is_for_us(const struct rw_hello *hello);

#endif
