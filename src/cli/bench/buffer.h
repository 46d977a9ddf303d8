/*
 * Host or GPU memory. The CPU reads and writes `view`, which for GPU memory is a copy on the host.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_BUFFER_H
#define RW_BENCH_BUFFER_H

#include "cli/net.h"

struct rw_bench_buffer {
	char *data;
	char *view;
	size_t size;
	size_t used; /* as asked for. Only that is registered, as a plugin knows LL128 by its size
		      */
	bool on_gpu;
};

/* Takes whole pages, which are touched only on use. */
int rw_bench_buffer_create(size_t size, bool on_gpu, struct rw_bench_buffer *buffer);

/* A zeroed buffer is allowed. */
void rw_bench_buffer_destroy(struct rw_bench_buffer *buffer);

/* From the view to the data, and back. Free for host memory. */
int rw_bench_buffer_publish(const struct rw_bench_buffer *buffer, size_t offset, size_t size);
int rw_bench_buffer_fetch(const struct rw_bench_buffer *buffer, size_t offset, size_t size);

/* Like NCCL, prefers dma-buf for GPU memory. ptr_support is the device's. */
int rw_bench_buffer_register(const struct rw_bench_buffer *buffer, const struct rw_net *net,
			     void *comm, int ptr_support, bool pcie_mapping, void **mr);

#endif
