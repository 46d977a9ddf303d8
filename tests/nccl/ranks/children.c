/* Steps that replace the communicator by one made from it. The parent always goes first. */
#include "rank.h"

#include <stdio.h>
#include <unistd.h>

#ifndef NCCL_SHRINK_ABORT
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *child,
			    ncclConfig_t *config, int flags);
#endif

/* Absent before 2.18, and before 2.27. */
#pragma weak ncclCommSplit
#pragma weak ncclCommShrink

void step_split(struct rank *rank)
{
	ncclComm_t child;

	if (!ncclCommSplit)
		rank_fail(rank, "this NCCL cannot split");
	CHECK(rank, ncclCommSplit(rank->comm, 0, rank->index, &child, NULL));
	rank_destroy_comm(rank);
	rank->comm = child;
}

static ncclResult_t shrink_past_the_dead(struct rank *rank, int flags, ncclComm_t *child)
{
	int dead = rank->job->ranks - 1;

	if (!ncclCommShrink)
		rank_fail(rank, "this NCCL cannot shrink");
	return ncclCommShrink(rank->comm, &dead, 1, child, NULL, flags);
}

static void shrink(struct rank *rank, int flags)
{
	ncclComm_t child;

	CHECK(rank, shrink_past_the_dead(rank, flags, &child));
	CHECK(rank, ncclCommAbort(rank->comm));
	CHECK(rank, cudaStreamSynchronize(rank->stream));
	rank->comm = child;
}

void step_shrink(struct rank *rank)
{
	shrink(rank, NCCL_SHRINK_DEFAULT);
}

void step_shrink_abort(struct rank *rank)
{
	shrink(rank, NCCL_SHRINK_ABORT);
}

void step_error(struct rank *rank)
{
	ncclResult_t error = ncclSuccess;
	ncclComm_t child;

	while (!error) {
		CHECK(rank, ncclCommGetAsyncError(rank->comm, &error));
		usleep(1000);
	}
	printf("rank %d: asynchronous error: %s\n", rank->index, ncclGetErrorString(error));
	if (shrink_past_the_dead(rank, NCCL_SHRINK_DEFAULT, &child) != error)
		rank_fail(rank, "the shrink did not give that error");
	CHECK(rank, ncclCommAbort(rank->comm));
	CHECK(rank, cudaStreamSynchronize(rank->stream));
	rank_create_comm(rank);
}
