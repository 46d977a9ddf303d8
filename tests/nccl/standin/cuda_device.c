/* The CUDA runtime's device queries. */
#include "device_memory.h"
#include "gpu.h"
#include "runtime.h"

#include <cuda.h>
#include <driver_types.h>
#include <stdio.h>
#include <string.h>

/* What CUDA 11, 12 and 13 all have room for; the later fields of cudaDeviceProp differ. */
#define COMMON_PROPERTY_BYTES 640

/* Of a GPU that is not the simulator's. */
enum {
	FIRST_BUS = 0xe0,
	CAPABILITY_MAJOR = 8 /* before 9.0, so NCCL asks for flushes */
};

static _Thread_local int current_device;

STANDIN_API cudaGetDevice(int *device)
{
	*device = current_device;
	return 0;
}

STANDIN_API cudaSetDevice(int device)
{
	if (device < 0 || device >= gpu_count())
		return cudaErrorInvalidDevice;
	current_device = device;
	return 0;
}

STANDIN_API cudaGetDeviceCount(int *count)
{
	*count = gpu_count();
	return 0;
}

STANDIN_API cudaDriverGetVersion(int *version)
{
	*version = 13000;
	return 0;
}
STANDIN_ALIAS(cudaRuntimeGetVersion, cudaDriverGetVersion);

__attribute__((visibility("default"))) const char *cudaGetErrorString(int error)
{
	return error ? "error in the CUDA stand-in" : "no error";
}

STANDIN_API cudaDeviceGetPCIBusId(char *id, int size, int device)
{
	int (*simulated)(char *, int, int) = simulated_driver("cuDeviceGetPCIBusId");

	if (simulated)
		return simulated(id, size, device);
	snprintf(id, (size_t)size, "0000:%02x:00.0", FIRST_BUS + device);
	return 0;
}

static int attribute_value(int attribute)
{
	switch (attribute) {
	case cudaDevAttrComputeCapabilityMajor:
		return CAPABILITY_MAJOR;
	case cudaDevAttrMaxSharedMemoryPerBlockOptin:
		return 163 << 10;
	case cudaDevAttrMultiProcessorCount:
		return 108;
	case cudaDevAttrGPUDirectRDMASupported:
		return 1;
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
		return has_virtual_memory();
	default:
		return 0; /* no dma-buf, NVLS or any other optional feature */
	}
}

STANDIN_API cudaDeviceGetAttribute(int *value, int attribute, int device)
{
	int (*simulated)(int *, int, int) = simulated_driver("cuDeviceGetAttribute");

	if (simulated && attribute == cudaDevAttrComputeCapabilityMajor)
		return simulated(value, attribute, device);
	*value = attribute_value(attribute);
	return 0;
}

STANDIN_API cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
	memset(properties, 0, COMMON_PROPERTY_BYTES);
	snprintf(properties->name, sizeof(properties->name), "CUDA stand-in");
	properties->uuid.bytes[0] = (char)(1 + device);
	properties->totalGlobalMem = GPU_MEMORY_BYTES;
	return 0;
}
STANDIN_ALIAS(cudaGetDeviceProperties_v2, cudaGetDeviceProperties);

STANDIN_API cudaDeviceCanAccessPeer(int *can)
{
	*can = 1;
	return 0;
}

STANDIN_API cudaGetFuncBySymbol(const void **function, const void *symbol)
{
	*function = symbol;
	return 0;
}

STANDIN_API cudaFuncGetAttributes(struct cudaFuncAttributes *attributes)
{
	attributes->sharedSizeBytes = 0;
	attributes->localSizeBytes = 0;
	return 0;
}

STANDIN_NO_OP(cudaDeviceEnablePeerAccess)
STANDIN_NO_OP(cudaDeviceReset)
STANDIN_NO_OP(cudaDeviceSetLimit)
STANDIN_NO_OP(cudaFuncSetAttribute)
STANDIN_NO_OP(cudaGetLastError)
