/*
 * A communicator of the real NCCL, made to use one transport and no other.
 *
 * Errors: reported through failure.h. After one, only rw_communicator_destroy may follow.
 */
#ifndef RW_BENCH_COMMUNICATOR_H
#define RW_BENCH_COMMUNICATOR_H

#include "cli/bench/bench.h"

/* All ranks call it together. `which` is as for rw_net_load. */
int rw_communicator_create(struct rw_bench_transport *transport, struct rw_bench *bench,
			   const char *which);

/* Does nothing to a transport that has none. */
void rw_communicator_destroy(struct rw_bench_transport *transport);

/* These three queue work on floats in GPU memory. */
int rw_communicator_allreduce(struct rw_communicator *communicator, const float *in, float *out,
			      size_t count);

/* Sends to the next rank, and receives from the one before. */
int rw_communicator_sendrecv(struct rw_communicator *communicator, const float *in, float *out,
			     size_t count);
int rw_communicator_alltoall(struct rw_communicator *communicator, const float *in, float *out,
			     size_t count);

int rw_communicator_wait(struct rw_communicator *communicator);

#endif
