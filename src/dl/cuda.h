/*
 * The CUDA runtime (11 to 13) and driver, declared here so that no toolkit is needed to build.
 * Every int result is 0 on success.
 */
#ifndef RW_DL_CUDA_H
#define RW_DL_CUDA_H

#include "dl/loader.h"

enum rw_cuda_memory_type {
	RW_CUDA_UNREGISTERED,
	RW_CUDA_HOST,
	RW_CUDA_DEVICE,
	RW_CUDA_MANAGED,
};

struct rw_cuda_pointer_attributes {
	int type;
	int device;
	void *device_pointer;
	void *host_pointer;
	long reserved[8]; /* from CUDA 13 */
};

#define RW_CUDA_DEVICE_UNAVAILABLE 46
#define RW_CUDA_NOT_READY 600
#define RW_CUDA_COPY_TO_DEVICE 1
#define RW_CUDA_COPY_TO_HOST 2
#define RW_CUDA_STREAM_NON_BLOCKING 1
#define RW_CUDA_FLUSH_CURRENT_DEVICE 0
#define RW_CUDA_FLUSH_TO_OWNER 100

/* Attributes of a device. */
#define RW_CUDA_CAPABILITY_MAJOR 75
#define RW_CUDA_USES_HOST_PAGE_TABLES 100

/* Pointer attributes of the driver; each is 32 bits, and 0 for memory that it does not know. */
#define RW_CU_POINTER_MEMORY_TYPE 2 /* RW_CUDA_HOST or RW_CUDA_DEVICE */
#define RW_CU_POINTER_IS_MANAGED 8
#define RW_CU_POINTER_DEVICE_ORDINAL 9

#define RW_CU_DEVICE_USES_HOST_PAGE_TABLES 100
#define RW_CU_HANDLE_DMABUF 1
#define RW_CU_DMABUF_OVER_PCIE 1

struct rw_cudart {
	int (*pointer_get_attributes)(struct rw_cuda_pointer_attributes *attributes,
				      const void *pointer);
	int (*device_get_pci_bus_id)(char *text, int size, int device);

	/* These may be NULL. */
	int (*get_last_error)(void);
	const char *(*get_error_string)(int error);
	int (*flush_rdma_writes)(int target, int scope);
	int (*runtime_get_version)(int *version);
	int (*get_device_count)(int *count);
	int (*device_get_attribute)(int *value, int attribute, int device);
	int (*set_device)(int device);
	int (*device_synchronize)(void);
	int (*malloc)(void **pointer, size_t size);
	int (*free)(void *pointer);
	int (*memcpy)(void *to, const void *from, size_t size, int kind);
	int (*stream_create_with_flags)(void **stream, unsigned flags);
	int (*stream_query)(void *stream);
	int (*stream_destroy)(void *stream);
};

extern struct rw_cudart rw_cudart;
extern struct rw_library rw_cudart_library;

/* None of these creates a context. */
struct rw_cuda_driver {
	int (*ctx_get_current)(void **context);

	/* These may be NULL. */
	int (*init)(unsigned flags);
	int (*pointer_get_attributes)(unsigned count, int *attributes, void **values,
				      unsigned long long pointer);
	int (*device_get)(int *device, int ordinal);
	int (*device_get_pci_bus_id)(char *text, int size, int device);
	int (*device_get_attribute)(int *value, int attribute, int device);
	int (*ctx_push_current)(void *context);
	int (*ctx_pop_current)(void **context);
	int (*get_handle_for_range)(void *handle, unsigned long long pointer, size_t size, int type,
				    unsigned long long flags);
};

extern struct rw_cuda_driver rw_cuda_driver;
extern struct rw_library rw_cuda_driver_library;

#endif
