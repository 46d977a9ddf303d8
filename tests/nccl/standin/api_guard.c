/* Keeps NCCL to what the kernels know: the ring, and of all reductions the sum of floats. */
#include "standin.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
	NCCL_SUM = 0,
	NCCL_FLOAT = 7
};

/* Left alone, NCCL takes the tree for small sums. The protocol is its own choice. */
__attribute__((constructor)) static void keep_to_the_ring(void)
{
	setenv("NCCL_ALGO", "Ring", 0);
}

static void *checked(const char *name, int type, int op)
{
	if (type != NCCL_FLOAT || op != NCCL_SUM)
		standin_die("%s is supported only as a sum of floats", name);
	return dlsym(RTLD_NEXT, name);
}

STANDIN_API ncclAllReduce(const void *input, void *output, size_t count, int type, int op,
			  void *comm, void *stream)
{
	__typeof__(ncclAllReduce) *real = checked(__func__, type, op);

	return real(input, output, count, type, op, comm, stream);
}

STANDIN_API ncclReduceScatter(const void *input, void *output, size_t count, int type, int op,
			      void *comm, void *stream)
{
	__typeof__(ncclReduceScatter) *real = checked(__func__, type, op);

	return real(input, output, count, type, op, comm, stream);
}

STANDIN_API ncclReduce(const void *input, void *output, size_t count, int type, int op, int root,
		       void *comm, void *stream)
{
	__typeof__(ncclReduce) *real = checked(__func__, type, op);

	return real(input, output, count, type, op, root, comm, stream);
}
