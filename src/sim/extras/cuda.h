/* The CUDA functions that the two stand-in libraries export, by the types of their arguments. */
#ifndef SIM_CUDA_H
#define SIM_CUDA_H

#include "sim/verbs/private.h"

/* The driver and the runtime agree on these. */
enum {
	CUDA_OK = 0,
	CUDA_BAD_VALUE = 1,
	CUDA_NO_MEMORY = 2,
	CUDA_BAD_DEVICE = 101,
	CUDA_NO_CONTEXT = 201,
	CUDA_NOT_SUPPORTED = 801,
};

#define CUDA_RELEASE 13000
#define CUDA_COUNT(field) rw_sim_count(offsetof(struct rw_sim_counters, field))

/* The GPU of the calling thread's context, or -1. */
SIM_EXPORT int *rw_sim_current_gpu(void);

SIM_EXPORT int cuInit(unsigned flags);
SIM_EXPORT int cuDriverGetVersion(int *version);
SIM_EXPORT int cuCtxGetCurrent(void **context);
SIM_EXPORT int cuCtxSetCurrent(void *context);
SIM_EXPORT int cuCtxPushCurrent_v2(void *context);
SIM_EXPORT int cuCtxPopCurrent_v2(void **context);
SIM_EXPORT int cuDeviceGetCount(int *count);
SIM_EXPORT int cuDeviceGet(int *device, int ordinal);
SIM_EXPORT int cuDeviceGetPCIBusId(char *out, int size, int device);
SIM_EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device);
SIM_EXPORT int cuPointerGetAttribute(void *value, int attribute, uintptr_t ptr);
SIM_EXPORT int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
				      uintptr_t ptr);
SIM_EXPORT int cuMemGetHandleForAddressRange(int *fd, uintptr_t ptr, size_t size, int type,
					     unsigned long long flags);

struct cuda_pointer_attributes {
	int type, device;
	const void *device_pointer, *host_pointer;
	long reserved[8]; /* from CUDA 13 */
};

SIM_EXPORT int cudaGetLastError(void);
SIM_EXPORT const char *cudaGetErrorString(int error);
SIM_EXPORT int cudaRuntimeGetVersion(int *version);
SIM_EXPORT int cudaDriverGetVersion(int *version);
SIM_EXPORT int cudaGetDeviceCount(int *count);
SIM_EXPORT int cudaSetDevice(int device);
SIM_EXPORT int cudaGetDevice(int *device);
SIM_EXPORT int cudaDeviceGetPCIBusId(char *out, int size, int device);
SIM_EXPORT int cudaDeviceGetAttribute(int *value, int attribute, int device);
SIM_EXPORT int cudaDeviceSynchronize(void);
SIM_EXPORT int cudaDeviceFlushGPUDirectRDMAWrites(int target, int scope);
SIM_EXPORT int cudaPointerGetAttributes(struct cuda_pointer_attributes *out, const void *ptr);
SIM_EXPORT int cudaMalloc(void **out, size_t size);
SIM_EXPORT int cudaMallocHost(void **out, size_t size);
SIM_EXPORT int cudaHostAlloc(void **out, size_t size, unsigned flags);
SIM_EXPORT int cudaMallocManaged(void **out, size_t size, unsigned flags);
SIM_EXPORT int cudaFree(void *ptr);
SIM_EXPORT int cudaFreeHost(void *ptr);
SIM_EXPORT int cudaMemcpy(void *to, const void *from, size_t size, int kind);
SIM_EXPORT int cudaMemset(void *to, int value, size_t size);

#endif
