/*
 * Asks CUDA what an address is, without loading CUDA into a process that has none and without
 * creating a context.
 *
 * Threading: any thread; never on the data path, except for the flush that the user asked for.
 */
#ifndef RW_MEMORY_POINTER_H
#define RW_MEMORY_POINTER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"
#include "device/pci.h"

enum rw_memory_kind {
	RW_MEMORY_UNKNOWN, /* there is no CUDA to ask */
	RW_MEMORY_HOST,
	RW_MEMORY_PINNED,
	RW_MEMORY_DEVICE,
	RW_MEMORY_MANAGED,
};

struct rw_pointer {
	enum rw_memory_kind kind;
	/* These are known only for device memory. */
	rw_pci_id gpu;
	bool c2c;      /* the GPU hangs off its CPU by NVLink, as on a Grace host */
	void *context; /* the calling thread's; may be NULL */
};

/* said_to_be_gpu: the caller's word, which proves that the process uses CUDA. */
struct rw_pointer rw_pointer_classify(const void *address, bool said_to_be_gpu);

/*
 * A new dma-buf of whole pages of device memory, for the caller to close; negative if there is
 * none. Only a NIC beside the GPU can attach one that is mapped over PCIe on a C2C host.
 */
int rw_cuda_export(const struct rw_pointer *pointer, uintptr_t start, size_t size, bool over_pcie);

/* Makes RDMA writes that have reached the calling thread's GPU visible to it. Blocks. */
int rw_cuda_flush(struct rw_why *why);

#endif
