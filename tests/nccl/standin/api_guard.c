/*
 * A work descriptor names its collective only by a number that changes between NCCL builds. So the
 * kernels know just one, the float sum over a ring, and the others are stopped at NCCL's API.
 */
#include "standin.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
	NCCL_SUM = 0,
	NCCL_FLOAT = 7
};

__attribute__((constructor)) static void force_ring_and_simple(void)
{
	setenv("NCCL_ALGO", "Ring", 1);
	setenv("NCCL_PROTO", "Simple", 1);
}

STANDIN_API ncclAllReduce(const void *input, void *output, size_t count, int type, int op,
			  void *comm, void *stream)
{
	__typeof__(ncclAllReduce) *real = dlsym(RTLD_NEXT, "ncclAllReduce");

	if (type != NCCL_FLOAT || op != NCCL_SUM)
		standin_die("ncclAllReduce is supported only as a sum of floats");
	return real(input, output, count, type, op, comm, stream);
}

#define UNSUPPORTED(name)                               \
	STANDIN_API name(void)                          \
	{                                               \
		standin_die(#name " is not supported"); \
	}

UNSUPPORTED(ncclAllGather)
UNSUPPORTED(ncclBcast)
UNSUPPORTED(ncclBroadcast)
UNSUPPORTED(ncclReduce)
UNSUPPORTED(ncclReduceScatter)
