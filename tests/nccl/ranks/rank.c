#include "rank.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void rank_fail(const struct rank *rank, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("rank %d: FAILED: %s\n", rank->index, text);
	_exit(1); /* NCCL's threads are still running */
}

void rank_check(const struct rank *rank, int result, const char *call)
{
	if (result)
		rank_fail(rank, "%s returned %d", call, result);
}

void rank_barrier(struct rank *rank)
{
	struct rank_job *job = rank->job;

	pthread_barrier_wait(rank->ranks == job->ranks ? &job->barrier : &job->survivors);
}

void rank_create_comm(struct rank *rank)
{
	if (rank->index == 0)
		CHECK(rank, ncclGetUniqueId(&rank->job->id));
	rank_barrier(rank);
	CHECK(rank, ncclCommInitRank(&rank->comm, rank->ranks, rank->job->id, rank->index));
}

void rank_destroy_comm(struct rank *rank)
{
	int version;

	rank_close_window(rank);

	/* Before 2.16 this drops sends that the kernel has finished but the proxy has not. */
	CHECK(rank, ncclGetVersion(&version));
	if (version < 21600)
		rank_barrier(rank);
	CHECK(rank, ncclCommDestroy(rank->comm));
}

void rank_wait(struct rank *rank)
{
	cudaError_t state;

	while ((state = cudaStreamQuery(rank->stream)) == cudaErrorNotReady) {
		ncclResult_t error;

		CHECK(rank, ncclCommGetAsyncError(rank->comm, &error));
		if (error)
			rank_fail(rank, "asynchronous error: %s", ncclGetErrorString(error));
		usleep(1000);
	}
	CHECK(rank, state);
}
