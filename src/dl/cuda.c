#include "dl/cuda.h"

#define RUNTIME(field) offsetof(struct rw_cudart, field)
#define DRIVER(field) offsetof(struct rw_cuda_driver, field)

static const char *const cudart_files[] = { "libcudart.so.13", "libcudart.so.12",
					    "libcudart.so.11.0", NULL };

static const struct rw_symbol cudart_symbols[] = {
	{ "cudaPointerGetAttributes", RUNTIME(pointer_get_attributes), NULL, false },
	{ "cudaDeviceGetPCIBusId", RUNTIME(device_get_pci_bus_id), NULL, false },
	{ "cudaGetLastError", RUNTIME(get_last_error), NULL, true },
	{ "cudaGetErrorString", RUNTIME(get_error_string), NULL, true },
	{ "cudaDeviceFlushGPUDirectRDMAWrites", RUNTIME(flush_rdma_writes), NULL, true },
	{ "cudaRuntimeGetVersion", RUNTIME(runtime_get_version), NULL, true },
	{ "cudaGetDeviceCount", RUNTIME(get_device_count), NULL, true },
	{ "cudaDeviceGetAttribute", RUNTIME(device_get_attribute), NULL, true },
	{ "cudaSetDevice", RUNTIME(set_device), NULL, true },
	{ "cudaDeviceSynchronize", RUNTIME(device_synchronize), NULL, true },
	{ "cudaMalloc", RUNTIME(malloc), NULL, true },
	{ "cudaFree", RUNTIME(free), NULL, true },
	{ "cudaMemcpy", RUNTIME(memcpy), NULL, true },
	{ "cudaStreamCreateWithFlags", RUNTIME(stream_create_with_flags), NULL, true },
	{ "cudaStreamQuery", RUNTIME(stream_query), NULL, true },
	{ "cudaStreamDestroy", RUNTIME(stream_destroy), NULL, true },
};

struct rw_cudart rw_cudart;
struct rw_library rw_cudart_library =
	RW_LIBRARY(cudart_files, cudart_symbols, rw_cudart,
		   "Put the CUDA runtime's folder on LD_LIBRARY_PATH.");

static const char *const cuda_driver_files[] = { "libcuda.so.1", NULL };

static const struct rw_symbol cuda_driver_symbols[] = {
	{ "cuCtxGetCurrent", DRIVER(ctx_get_current), NULL, false },
	{ "cuInit", DRIVER(init), NULL, true },
	{ "cuPointerGetAttributes", DRIVER(pointer_get_attributes), NULL, true },
	{ "cuDeviceGet", DRIVER(device_get), NULL, true },
	{ "cuDeviceGetPCIBusId", DRIVER(device_get_pci_bus_id), NULL, true },
	{ "cuDeviceGetAttribute", DRIVER(device_get_attribute), NULL, true },
	{ "cuCtxPushCurrent_v2", DRIVER(ctx_push_current), NULL, true },
	{ "cuCtxPopCurrent_v2", DRIVER(ctx_pop_current), NULL, true },
	{ "cuMemGetHandleForAddressRange", DRIVER(get_handle_for_range), NULL, true },
};

struct rw_cuda_driver rw_cuda_driver;
struct rw_library rw_cuda_driver_library = RW_LIBRARY(cuda_driver_files, cuda_driver_symbols,
						      rw_cuda_driver, "Install the NVIDIA driver.");
