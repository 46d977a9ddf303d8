/*
 * A libnvidia-ml.so.1 for the pretend GPUs, which asks the preloaded CUDA stand-in about them. A
 * device handle is its index plus one. NCCL takes the functions left out here, such as NVLink's,
 * for unsupported.
 */
#include "gpu.h"
#include "runtime.h"

#include <driver_types.h>
#include <string.h>
#include <strings.h>

/* NCCL declares nvmlPciInfo_t shorter than NVML does. */
#define NCCL_PCI_INFO_BYTES 52
#define NVML_NOT_FOUND 6

STANDIN_NO_OP(nvmlInit_v2)
STANDIN_NO_OP(nvmlShutdown)

__attribute__((visibility("default"))) const char *nvmlErrorString(void)
{
	return "error in the NVML stand-in";
}

STANDIN_API nvmlDeviceGetCount_v2(int *count)
{
	*count = gpu_count();
	return 0;
}

STANDIN_API nvmlDeviceGetHandleByIndex(int index, long *device)
{
	*device = index + 1;
	return 0;
}

STANDIN_API nvmlDeviceGetHandleByPciBusId(const char *id, long *device)
{
	char own[GPU_BUS_ID_BYTES];

	/* The domain may have four digits or eight. */
	for (int index = 0; index < gpu_count(); index++)
		if (!cudaDeviceGetPCIBusId(own, sizeof(own), index) &&
		    strcasecmp(strchr(id, ':'), strchr(own, ':')) == 0)
			return nvmlDeviceGetHandleByIndex(index, device);
	return NVML_NOT_FOUND;
}

STANDIN_API nvmlDeviceGetIndex(long device, int *index)
{
	*index = (int)device - 1;
	return 0;
}

STANDIN_API nvmlDeviceGetCudaComputeCapability(long device, int *major, int *minor)
{
	*minor = 0;
	return cudaDeviceGetAttribute(major, cudaDevAttrComputeCapabilityMajor, (int)device - 1);
}

STANDIN_API nvmlDeviceGetP2PStatus(long device, long peer, int capability, int *status)
{
	*status = 0; /* available */
	return 0;
}

/* From 2.30 NCCL calls the rest without checking that they exist. */

STANDIN_API nvmlDeviceGetPciInfo_v3(long device, void *info)
{
	memset(info, 0, NCCL_PCI_INFO_BYTES);
	return 0;
}

STANDIN_API nvmlDeviceGetCurrPcieLinkGeneration(long device, int *generation)
{
	*generation = 5;
	return 0;
}

STANDIN_API nvmlDeviceGetCurrPcieLinkWidth(long device, int *lanes)
{
	*lanes = 16;
	return 0;
}
