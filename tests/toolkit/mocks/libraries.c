/*
 * NVML, the CUDA runtime, hwloc and NCCL as doctor and topo use them, for linking under any of
 * their names. MOCK_NVML, MOCK_HWLOC and MOCK_NCCL say how they behave. The runtime fails,
 * unless MOCK_CUDA is "exclusive": then it shows the GPUs, and only refuses to use them.
 *
 * The host has GPUs at buses 0x11 and 0x21. Their links 0 and 1 join them; link 2 leads to a
 * switch.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dl/cuda.h"
#include "dl/nvml.h"

#define GPU_IS_LOST 15
#define VERSION_MISMATCH 18
#define LINKS 3

static bool told(const char *variable, const char *behaviour)
{
	const char *value = getenv(variable);

	return value && !strcmp(value, behaviour);
}

int nvmlInit_v2(void)
{
	if (told("MOCK_NVML", "hang"))
		pause();
	if (told("MOCK_NVML", "crash"))
		raise(SIGKILL);
	if (told("MOCK_NVML", "no-driver"))
		return RW_NVML_NO_DRIVER;
	return told("MOCK_NVML", "mismatch") ? VERSION_MISMATCH : 0;
}

int nvmlShutdown(void)
{
	return 0;
}

const char *nvmlErrorString(int result)
{
	return result == GPU_IS_LOST ? "GPU is lost" : "mock failure";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = 2;
	return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *device)
{
	*device = index;
	return index && told("MOCK_NVML", "lost") ? GPU_IS_LOST : 0;
}

int nvmlDeviceGetPciInfo_v3(size_t device, struct rw_nvml_pci *pci)
{
	*pci = (struct rw_nvml_pci){ .bus = device ? 0x21 : 0x11 };
	return 0;
}

int nvmlDeviceGetCudaComputeCapability(size_t device, int *major, int *minor)
{
	*major = device ? 9 : 8;
	*minor = 0;
	return 0;
}

#ifndef WITHOUT_OPTIONAL_CALLS
int nvmlDeviceGetName(size_t device, char *name, unsigned size)
{
	snprintf(name, size, "Mock GPU");
	return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(size_t device, unsigned *count, void *processes)
{
	*count = device && told("MOCK_NVML", "busy");
	return *count ? RW_NVML_INSUFFICIENT_SIZE : 0;
}

static int link_state(unsigned link, int *up)
{
	*up = !(link == 1 && told("MOCK_NVML", "link-down"));
	return link < LINKS ? 0 : RW_NVML_NOT_SUPPORTED;
}

/* The newer GPU tells its links' state only through the field. */
int nvmlDeviceGetNvLinkState(size_t device, unsigned link, int *up)
{
	return device ? RW_NVML_NOT_SUPPORTED : link_state(link, up);
}

int nvmlDeviceGetFieldValues(size_t device, int count, struct rw_nvml_field *field)
{
	int up;

	field->result = link_state(field->scope, &up);
	field->value.u32 = (unsigned)up;
	return 0;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(size_t device, unsigned link, struct rw_nvml_pci *pci)
{
	if (link < 2)
		return nvmlDeviceGetPciInfo_v3(!device, pci);
	memset(pci, 0xff, sizeof(*pci));
	return 0;
}

int nvmlDeviceGetNvLinkCapability(size_t device, unsigned link, int capability, unsigned *result)
{
	*result = !told("MOCK_NVML", "no-p2p");
	return 0;
}
#endif

#define FAILS(name)         \
	int name(void)      \
	{                   \
		return 999; \
	}

FAILS(cudaPointerGetAttributes)
FAILS(cudaMalloc)
FAILS(cudaFree)
FAILS(cudaMemcpy)
FAILS(cudaDeviceSynchronize)

const char *cudaGetErrorString(int error)
{
	return "mock failure";
}

int cudaGetDeviceCount(int *count)
{
	*count = 2;
	return told("MOCK_CUDA", "exclusive") ? 0 : 999;
}

int cudaDeviceGetPCIBusId(char *text, int size, int device)
{
	snprintf(text, (size_t)size, "0000:%d1:00.0", device + 1);
	return 0;
}

int cudaSetDevice(int device)
{
	return RW_CUDA_DEVICE_UNAVAILABLE;
}

unsigned hwloc_get_api_version(void)
{
	return told("MOCK_HWLOC", "old") ? 0x10b00 : 0x20000;
}

int hwloc_topology_init(void)
{
	return -1;
}

FAILS(hwloc_topology_set_type_filter)
FAILS(hwloc_topology_set_flags)
FAILS(hwloc_topology_load)
FAILS(hwloc_topology_destroy)
FAILS(hwloc_get_type_depth)
FAILS(hwloc_get_obj_by_depth)
FAILS(hwloc_bitmap_first)
FAILS(hwloc_bitmap_weight)
FAILS(hwloc_bitmap_intersects)
FAILS(hwloc_bitmap_list_snprintf)

/* MOCK_NCCL is the version code; without it the call fails. */
int ncclGetVersion(int *version)
{
	const char *code = getenv("MOCK_NCCL");

	*version = code ? (int)strtol(code, NULL, 10) : 0;
	return !code;
}

#ifndef WITHOUT_OPTIONAL_CALLS
FAILS(ncclGetErrorString)
FAILS(ncclGetUniqueId)
FAILS(ncclCommInitRank)
FAILS(ncclCommDestroy)
FAILS(ncclCommAbort)
FAILS(ncclCommGetAsyncError)
FAILS(ncclAllReduce)
FAILS(ncclSend)
FAILS(ncclRecv)
FAILS(ncclGroupStart)
FAILS(ncclGroupEnd)
#endif
