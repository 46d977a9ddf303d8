/*
 * A network plugin that passes every call on to libnccl-net-railweave.so, and prints the first call
 * of each kind that a test needs proof of. With RW_TAP_CORRUPT set it spoils one word of each large
 * message, as a control for the checker.
 */
#include "nccl_net_abi.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define SPOILED_WORD 100

static bool corrupt;

static void watch_send(void *data, size_t size)
{
	if (corrupt && size > 4096)
		((float *)data)[SPOILED_WORD] = -1;
}

static nccl_result_t watch_recv(int buffers, nccl_result_t result, void **request)
{
	static atomic_bool seen;

	if (result == NCCL_SUCCESS && *request && buffers > 1 && !atomic_exchange(&seen, true))
		printf("tap: a grouped receive of %d buffers\n", buffers);
	return result;
}

static nccl_result_t watch_flush(nccl_result_t result, void **request)
{
	static atomic_bool seen;

	if (result == NCCL_SUCCESS && *request && !atomic_exchange(&seen, true))
		printf("tap: a flush was posted\n");
	return result;
}

/* The profiler's handle is a parameter from v10. */
#define WITH(...) __VA_ARGS__,
#define WITHOUT(...)

#define TAP(v, size_type, PROFILER)                                                                \
	struct nccl_net_##v ncclNetPlugin_##v;                                                     \
	static const struct nccl_net_##v *real_##v;                                                \
                                                                                                   \
	static nccl_result_t isend_##v(void *comm, void *data, size_type size, int tag, void *mr,  \
				       PROFILER(void *phandle) void **request)                     \
	{                                                                                          \
		watch_send(data, (size_t)size);                                                    \
		return real_##v->isend(comm, data, size, tag, mr, PROFILER(phandle) request);      \
	}                                                                                          \
                                                                                                   \
	static nccl_result_t irecv_##v(void *comm, int n, void **data, size_type sizes[],          \
				       int *tags, void **mrs,                                      \
				       PROFILER(void **phandles) void **request)                   \
	{                                                                                          \
		return watch_recv(n,                                                               \
				  real_##v->irecv(comm, n, data, sizes, tags, mrs,                 \
						  PROFILER(phandles) request),                     \
				  request);                                                        \
	}                                                                                          \
                                                                                                   \
	static nccl_result_t iflush_##v(void *comm, int n, void **data, int *sizes, void **mrs,    \
					void **request)                                            \
	{                                                                                          \
		return watch_flush(real_##v->iflush(comm, n, data, sizes, mrs, request), request); \
	}                                                                                          \
                                                                                                   \
	__attribute__((constructor)) static void fill_##v(void)                                    \
	{                                                                                          \
		real_##v = real_table("ncclNetPlugin_" #v);                                        \
		ncclNetPlugin_##v = *real_##v;                                                     \
		ncclNetPlugin_##v.isend = isend_##v;                                               \
		ncclNetPlugin_##v.irecv = irecv_##v;                                               \
		ncclNetPlugin_##v.iflush = iflush_##v;                                             \
	}

static const void *real_table(const char *symbol)
{
	void *plugin = dlopen("libnccl-net-railweave.so", RTLD_NOW);
	const void *table = plugin ? dlsym(plugin, symbol) : NULL;

	if (!table) {
		fprintf(stderr, "tap: %s\n", dlerror());
		abort();
	}
	corrupt = getenv("RW_TAP_CORRUPT");
	return table;
}

TAP(v6, int, WITHOUT)
TAP(v7, int, WITHOUT)
TAP(v8, int, WITHOUT)
TAP(v9, size_t, WITHOUT)
TAP(v10, size_t, WITH)
TAP(v11, size_t, WITH)
TAP(v12, size_t, WITH)
