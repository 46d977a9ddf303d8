/* A stand-in libcuda for the fabric's GPUs. Nothing here creates a context. */
#include "sim/extras/cuda.h"

#define MAX_GPUS 128

enum {
	POINTER_TYPE = 2,
	POINTER_BUFFER_ID = 7,
	POINTER_IS_MANAGED = 8,
	POINTER_DEVICE = 9
};
enum {
	MEMORY_HOST = 1,
	MEMORY_DEVICE = 2
};
enum {
	DEVICE_CAPABILITY_MAJOR = 75,
	DEVICE_GPUDIRECT = 116,
	DEVICE_FLUSH_OPTIONS = 117,
	DEVICE_WRITE_ORDERING = 118,
	DEVICE_DMABUF = 124,
};

static char contexts[MAX_GPUS];

int *rw_sim_current_gpu(void)
{
	static __thread int gpu = -1;

	return &gpu;
}

int cuInit(unsigned flags)
{
	CUDA_COUNT(cuda_calls);
	return flags ? CUDA_BAD_VALUE : CUDA_OK;
}

int cuDriverGetVersion(int *version)
{
	CUDA_COUNT(cuda_calls);
	*version = CUDA_RELEASE;
	return CUDA_OK;
}

int cuCtxGetCurrent(void **context)
{
	int gpu = *rw_sim_current_gpu();

	CUDA_COUNT(cuda_calls);
	*context = gpu < 0 ? NULL : &contexts[gpu];
	return CUDA_OK;
}

int cuCtxSetCurrent(void *context)
{
	CUDA_COUNT(cuda_calls);
	*rw_sim_current_gpu() = context ? (int)((char *)context - contexts) : -1;
	return CUDA_OK;
}

int cuDeviceGetCount(int *count)
{
	CUDA_COUNT(cuda_calls);
	for (*count = 0; rw_sim_gpu(*count);)
		++*count;
	return CUDA_OK;
}

int cuDeviceGet(int *device, int ordinal)
{
	CUDA_COUNT(cuda_calls);
	*device = ordinal;
	return rw_sim_gpu(ordinal) ? CUDA_OK : CUDA_BAD_DEVICE;
}

/* In upper case, unlike sysfs. */
int cuDeviceGetPCIBusId(char *out, int size, int device)
{
	const struct sim_gpu_spec *gpu = rw_sim_gpu(device);
	uint32_t address = gpu ? gpu->pci.address : 0;

	CUDA_COUNT(cuda_calls);
	if (!gpu || size <= 0)
		return gpu ? CUDA_BAD_VALUE : CUDA_BAD_DEVICE;
	snprintf(out, (size_t)size, "%04X:%02X:%02X.%X", address >> 16, address >> 8 & 0xff,
		 address >> 3 & 31, address & 7);
	return CUDA_OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	const struct sim_gpu_spec *gpu = rw_sim_gpu(device);

	CUDA_COUNT(cuda_calls);
	if (!gpu)
		return CUDA_BAD_DEVICE;
	if (attribute == DEVICE_CAPABILITY_MAJOR)
		*value = gpu->flush == SIM_FLUSH_ALWAYS ? 8 : 9;
	else if (attribute == DEVICE_WRITE_ORDERING)
		*value = gpu->flush == SIM_FLUSH_ALWAYS ? 0 : 100;
	else
		*value = attribute == DEVICE_GPUDIRECT || attribute == DEVICE_FLUSH_OPTIONS ||
			 attribute == DEVICE_DMABUF;
	return CUDA_OK;
}

static int describe(const struct sim_pointer *pointer, int attribute, void *value)
{
	switch (attribute) {
	case POINTER_TYPE:
		*(unsigned *)value = pointer->kind == SIM_MEMORY_PINNED ? MEMORY_HOST
				     : pointer->kind                    ? MEMORY_DEVICE
									: 0;
		return CUDA_OK;
	case POINTER_BUFFER_ID:
		*(unsigned long long *)value = pointer->id;
		return CUDA_OK;
	case POINTER_IS_MANAGED:
		*(unsigned *)value = pointer->kind == SIM_MEMORY_MANAGED;
		return CUDA_OK;
	case POINTER_DEVICE:
		*(int *)value = pointer->kind ? pointer->gpu : -2;
		return CUDA_OK;
	default:
		return CUDA_BAD_VALUE;
	}
}

int cuPointerGetAttribute(void *value, int attribute, uintptr_t ptr)
{
	struct sim_pointer pointer = rw_sim_classify((void *)ptr);

	CUDA_COUNT(cuda_calls);
	return pointer.kind ? describe(&pointer, attribute, value) : CUDA_BAD_VALUE;
}

/* Unlike the call above, this succeeds for memory that CUDA does not know. */
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, uintptr_t ptr)
{
	struct sim_pointer pointer = rw_sim_classify((void *)ptr);
	int err = CUDA_OK;

	CUDA_COUNT(cuda_calls);
	for (unsigned i = 0; i < count && !err; i++)
		err = describe(&pointer, attributes[i], values[i]);
	return err;
}

int cuMemGetHandleForAddressRange(int *fd, uintptr_t ptr, size_t size, int type,
				  unsigned long long flags)
{
	CUDA_COUNT(cuda_calls);
	if (*rw_sim_current_gpu() < 0)
		return CUDA_NO_CONTEXT;
	if (type != 1 || flags > 1 || !rw_sim_api.gpu_view((void *)ptr))
		return CUDA_BAD_VALUE;
	*fd = rw_sim_api.dmabuf_export((void *)ptr, size);
	return *fd < 0 ? CUDA_BAD_VALUE : CUDA_OK;
}
