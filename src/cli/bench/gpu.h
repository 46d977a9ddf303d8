/*
 * The GPU of this process, through the CUDA runtime.
 *
 * Threading: the thread that called rw_gpu_select.
 * Errors:    reported through failure.h.
 */
#ifndef RW_BENCH_GPU_H
#define RW_BENCH_GPU_H

#include <stdbool.h>
#include <stddef.h>

#include "device/pci.h"

/* From this compute capability on, a GPU sees a NIC's writes without a flush. */
#define RW_FLUSH_FREE_MAJOR 9

struct rw_gpu_traits {
	rw_pci_id pci;
	int major; /* of its compute capability; 0 if unknown */
	bool c2c;  /* it reaches its CPU by C2C, as on Grace */
};

/*
 * Takes GPU `index` modulo their number. Comes before the other calls.
 * -EBUSY: its compute mode keeps this process out.
 */
int rw_gpu_select(int index);

const struct rw_gpu_traits *rw_gpu_traits(void);

int rw_gpu_allocate(size_t size, void **data);
void rw_gpu_free(void *data);

/* Both return when the bytes are in place. */
int rw_gpu_upload(void *to, const void *from, size_t size);
int rw_gpu_download(void *to, const void *from, size_t size);

/* A dma-buf descriptor to close. Fails quietly where the driver has none to give. */
int rw_gpu_export(void *data, size_t size, bool pcie_mapping, int *fd);

int rw_gpu_stream_create(void **stream);
void rw_gpu_stream_destroy(void *stream);

/* 1 if the stream has finished its work, 0 if not. */
int rw_gpu_stream_idle(void *stream);

#endif
