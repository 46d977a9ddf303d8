/* Counts the chunks that arrive for each receive, from their immediates. */
#ifndef RW_TRANSPORT_NET_ARRIVAL_H
#define RW_TRANSPORT_NET_ARRIVAL_H

#include "transport/net/recv.h"

/* test, for a request that is RECEIVING. They take the pool's lock from their caller. */
RW_UNLOCKS_POOL nccl_result_t rw_arrival_test_single(struct rw_request *request, int *done,
						     int *sizes);
RW_UNLOCKS_POOL nccl_result_t rw_arrival_test_any(struct rw_request *request, int *done,
						  int *sizes);

/* Polls each of its CQs once. */
RW_POOL_LOCKED void rw_arrival_poll(struct rw_recv_comm *receiver);

/* For a completion that something else has polled. */
RW_POOL_LOCKED void rw_arrival_take(struct rw_path *path, const struct rw_completion *completion);

/* For a chunk that is not the whole of a lone buffer on a home port. */
RW_POOL_LOCKED void rw_arrival_take_chunk(struct rw_path *path, uint32_t imm, uint32_t length);

#endif
