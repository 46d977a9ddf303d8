/* The CUDA driver, which NCCL reaches only through cudaGetDriverEntryPoint and its successor. */
#include "kernel.h"
#include "runtime.h"

#include <cuda.h>
#include <string.h>
#include <unistd.h>

static int not_supported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

static int get_device(int *device, int ordinal)
{
	*device = ordinal;
	return 0;
}

static int get_uuid(CUuuid *uuid, int device)
{
	const int unique[4] = { getpid(), device };

	memcpy(uuid, unique, sizeof(unique));
	return 0;
}

static int get_error_string(int error, const char **text)
{
	*text = "error in the CUDA stand-in";
	return 0;
}

static int get_context(void **context)
{
	static char only_context;

	*context = &only_context;
	return 0;
}

static int get_pointer_attribute(int *value, int attribute, const char *address)
{
	size_t size;

	if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		return cudaGetDevice(value);
	if (!has_virtual_memory() || memory_range(NULL, NULL, address))
		return not_supported();
	if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*value = CU_MEMORYTYPE_DEVICE;
	else if (attribute == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
		*value = !mapping_around(address, &size);
	else
		return not_supported();
	return 0;
}

static int launch_kernel(const CUlaunchConfig *config, void *function, void **params, void **extra)
{
	/* `extra` is { BUFFER_POINTER, arguments, BUFFER_SIZE, &size, END }. */
	if (!extra || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER)
		standin_die("unknown style of kernel arguments");
	stream_enqueue((struct marker *)config->hStream,
		       launch_of_batches(extra[1], *(size_t *)extra[3]));
	return 0;
}

static int batch_memory_operations(struct marker *stream, unsigned count, const void *operations)
{
	stream_enqueue(stream, launch_of_memory_operations(operations, count));
	return 0;
}

static void *find_in(const struct entry_point *entry, const char *name)
{
	while (entry->name && strcmp(name, entry->name) != 0)
		entry++;
	return entry->function;
}

static void *entry_point(const char *name)
{
	static const struct entry_point entries[] = {
		{ "cuCtxGetCurrent", get_context },
		{ "cuCtxGetDevice", cudaGetDevice },
		{ "cuDeviceGet", get_device },
		{ "cuDeviceGetAttribute", cudaDeviceGetAttribute }, /* numbered alike */
		{ "cuDeviceGetUuid", get_uuid },
		{ "cuGetErrorName", get_error_string },
		{ "cuGetErrorString", get_error_string },
		{ "cuLaunchKernelEx", launch_kernel },
		{ "cuMemGetAddressRange", memory_range },
		{ "cuPointerGetAttribute", get_pointer_attribute },
		{ "cuStreamBatchMemOp", batch_memory_operations },
		{ NULL, NULL },
	};
	void *function = find_in(entries, name);

	if (!function && has_virtual_memory())
		function = find_in(virtual_memory_entry_points, name);
	return function ? function : not_supported;
}

STANDIN_API cudaGetDriverEntryPointByVersion(const char *name, void **function, int version,
					     long flags, int *status)
{
	*function = entry_point(name);
	if (status)
		*status = 0;
	return 0;
}

STANDIN_API cudaGetDriverEntryPoint(const char *name, void **function, long flags, int *status)
{
	/* CUDA 11 has no status argument, so that register holds garbage. */
	return cudaGetDriverEntryPointByVersion(name, function, 0, flags,
						standin_nccl_has_cuda12() ? status : NULL);
}
