/*
 * A stand-in libcudart for the fabric's GPUs. The real one answers a call from a thread that has
 * set no device by creating a context on GPU 0. Here that is also a violation.
 */
#include <limits.h>
#include <string.h>

#include "sim/extras/cuda.h"

static __thread int last_error;

static int finish(int err)
{
	if (err)
		last_error = err;
	return err;
}

static int need_context(const char *function)
{
	int *gpu = rw_sim_current_gpu();
	char text[160];

	CUDA_COUNT(cuda_calls);
	if (*gpu < 0) {
		*gpu = 0;
		CUDA_COUNT(cuda_contexts_created);
		snprintf(text, sizeof(text),
			 "%s created a CUDA context, as its thread had not called cudaSetDevice",
			 function);
		rw_sim_report(text);
	}
	return *gpu;
}

int cudaGetLastError(void)
{
	int err = last_error;

	last_error = CUDA_OK;
	return err;
}

const char *cudaGetErrorString(int error)
{
	switch (error) {
	case CUDA_OK:
		return "no error";
	case CUDA_NO_MEMORY:
		return "out of memory";
	case CUDA_BAD_DEVICE:
		return "invalid device ordinal";
	default:
		return "invalid argument";
	}
}

int cudaRuntimeGetVersion(int *version)
{
	return cuDriverGetVersion(version);
}

int cudaDriverGetVersion(int *version)
{
	return cuDriverGetVersion(version);
}

int cudaGetDeviceCount(int *count)
{
	return cuDeviceGetCount(count);
}

int cudaSetDevice(int device)
{
	int err = cuDeviceGet(&device, device);

	if (!err)
		*rw_sim_current_gpu() = device;
	return finish(err);
}

int cudaGetDevice(int *device)
{
	CUDA_COUNT(cuda_calls);
	*device = *rw_sim_current_gpu() < 0 ? 0 : *rw_sim_current_gpu();
	return CUDA_OK;
}

int cudaDeviceGetPCIBusId(char *out, int size, int device)
{
	return finish(cuDeviceGetPCIBusId(out, size, device));
}

int cudaDeviceGetAttribute(int *value, int attribute, int device)
{
	return finish(cuDeviceGetAttribute(value, attribute, device));
}

int cudaDeviceSynchronize(void)
{
	need_context(__func__);
	return CUDA_OK;
}

int cudaDeviceFlushGPUDirectRDMAWrites(int target, int scope)
{
	need_context(__func__);
	if (target || (scope != 100 && scope != 200))
		return finish(CUDA_BAD_VALUE);
	rw_sim_api.gpu_land(UINT_MAX);
	return CUDA_OK;
}

int cudaPointerGetAttributes(struct cuda_pointer_attributes *out, const void *ptr)
{
	struct sim_pointer pointer = rw_sim_classify(ptr);

	need_context(__func__);
	*out = (struct cuda_pointer_attributes){
		.type = (int)pointer.kind,
		.device = pointer.kind ? pointer.gpu : -2,
		.device_pointer = pointer.kind ? ptr : NULL,
		.host_pointer = pointer.kind == SIM_MEMORY_DEVICE ? NULL : ptr,
	};
	return CUDA_OK;
}

static int allocate(const char *function, enum sim_memory kind, void **out, size_t size)
{
	int gpu = need_context(function);

	*out = size ? rw_sim_alloc(kind, gpu, size) : NULL;
	return finish(*out || !size ? CUDA_OK : CUDA_NO_MEMORY);
}

int cudaMalloc(void **out, size_t size)
{
	return allocate(__func__, SIM_MEMORY_DEVICE, out, size);
}

int cudaMallocHost(void **out, size_t size)
{
	return allocate(__func__, SIM_MEMORY_PINNED, out, size);
}

int cudaHostAlloc(void **out, size_t size, unsigned flags)
{
	return allocate(__func__, SIM_MEMORY_PINNED, out, size);
}

int cudaMallocManaged(void **out, size_t size, unsigned flags)
{
	return allocate(__func__, SIM_MEMORY_MANAGED, out, size);
}

int cudaFree(void *ptr)
{
	need_context(__func__);
	return finish(ptr && rw_sim_api.gpu_free(ptr) ? CUDA_BAD_VALUE : CUDA_OK);
}

int cudaFreeHost(void *ptr)
{
	return cudaFree(ptr);
}

/* Where the CPU finds these bytes; NULL if they run past a GPU allocation's end. */
static void *reach(const void *ptr, size_t size)
{
	struct sim_pointer pointer = rw_sim_classify(ptr);

	if (pointer.kind != SIM_MEMORY_DEVICE)
		return (void *)ptr;
	if (size > pointer.size - (size_t)((const char *)ptr - (char *)pointer.start))
		return NULL;
	return rw_sim_api.gpu_view(ptr);
}

/* It sees what a kernel would, so data that is still hidden is not copied. */
int cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
	need_context(__func__);
	to = reach(to, size);
	from = reach(from, size);
	if (!to || !from)
		return finish(size ? CUDA_BAD_VALUE : CUDA_OK);
	memmove(to, from, size);
	return CUDA_OK;
}

int cudaMemset(void *to, int value, size_t size)
{
	need_context(__func__);
	to = reach(to, size);
	if (!to)
		return finish(size ? CUDA_BAD_VALUE : CUDA_OK);
	memset(to, value, size);
	return CUDA_OK;
}
