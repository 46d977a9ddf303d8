/* A stand-in libcuda for the fabric's GPUs. Nothing here creates a context. */
#include <errno.h>

#include "sim/extras/cuda.h"

#define MAX_PUSHED 64
#define HANDLE_DMABUF 1
#define MAPPING_PCIE 1

enum {
	POINTER_CONTEXT = 1,
	POINTER_TYPE = 2,
	POINTER_BUFFER_ID = 7,
	POINTER_IS_MANAGED = 8,
	POINTER_DEVICE = 9,
	POINTER_RANGE_START = 11,
	POINTER_RANGE_SIZE = 12
};
enum {
	MEMORY_HOST = 1,
	MEMORY_DEVICE = 2
};
enum {
	DEVICE_CAPABILITY_MAJOR = 75,
	DEVICE_HOST_PAGE_TABLES = 100,
	DEVICE_GPUDIRECT = 116,
	DEVICE_FLUSH_OPTIONS = 117,
	DEVICE_WRITE_ORDERING = 118,
	DEVICE_DMABUF = 124,
};

static char contexts[SIM_MAX_DEVICES_PER_HOST];

/* What lies below the thread's current context. */
static __thread struct {
	uint8_t gpus[MAX_PUSHED]; /* each plus one */
	unsigned count;
} below;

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

int cuCtxPushCurrent_v2(void *context)
{
	int *gpu = rw_sim_current_gpu();

	CUDA_COUNT(cuda_calls);
	if ((uintptr_t)context - (uintptr_t)contexts >= sizeof(contexts))
		return context ? CUDA_NO_CONTEXT : CUDA_BAD_VALUE;
	if (below.count == MAX_PUSHED)
		return CUDA_NO_MEMORY;
	below.gpus[below.count++] = (uint8_t)(*gpu + 1);
	*gpu = (int)((char *)context - contexts);
	return CUDA_OK;
}

int cuCtxPopCurrent_v2(void **context)
{
	int *gpu = rw_sim_current_gpu();

	CUDA_COUNT(cuda_calls);
	if (*gpu < 0)
		return CUDA_NO_CONTEXT;
	if (context)
		*context = &contexts[*gpu];
	*gpu = below.count ? below.gpus[--below.count] - 1 : -1;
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
		*value = gpu->flush == SIM_FLUSH_ALWAYS && !gpu->c2c ? 8 : 9;
	else if (attribute == DEVICE_WRITE_ORDERING)
		*value = gpu->c2c ? 200 : gpu->flush == SIM_FLUSH_ALWAYS ? 0 : 100;
	else if (attribute == DEVICE_HOST_PAGE_TABLES)
		*value = gpu->c2c;
	else if (attribute == DEVICE_DMABUF)
		*value = gpu->gpudirect && gpu->dmabuf;
	else
		*value = attribute == DEVICE_GPUDIRECT ? gpu->gpudirect
						       : attribute == DEVICE_FLUSH_OPTIONS;
	return CUDA_OK;
}

static int describe(const struct sim_pointer *pointer, int attribute, void *value)
{
	switch (attribute) {
	case POINTER_CONTEXT:
		*(void **)value = pointer->kind ? &contexts[pointer->gpu] : NULL;
		return CUDA_OK;
	case POINTER_RANGE_START:
		*(uintptr_t *)value = (uintptr_t)pointer->start;
		return CUDA_OK;
	case POINTER_RANGE_SIZE:
		*(size_t *)value = pointer->size;
		return CUDA_OK;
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
	int exported;

	CUDA_COUNT(cuda_calls);
	if (*rw_sim_current_gpu() < 0)
		return CUDA_NO_CONTEXT;
	if (type != HANDLE_DMABUF || flags > MAPPING_PCIE || !rw_sim_api.gpu_view((void *)ptr))
		return CUDA_BAD_VALUE;
	exported = flags ? rw_sim_api.dmabuf_export_pcie((void *)ptr, size)
			 : rw_sim_api.dmabuf_export((void *)ptr, size);
	if (exported < 0)
		return exported == -EOPNOTSUPP ? CUDA_NOT_SUPPORTED : CUDA_BAD_VALUE;
	*fd = exported;
	return CUDA_OK;
}
