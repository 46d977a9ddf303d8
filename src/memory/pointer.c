#include "memory/pointer.h"

#include <errno.h>

#include "dl/cuda.h"

#define BUS_ID_BYTES 32

static bool have_driver(void)
{
	struct rw_why unused;

	return !rw_library_attach(&rw_cuda_driver_library, &unused);
}

/*
 * On a thread with no context the runtime would create one, at a cost of hundreds of MB on GPU 0.
 * With no driver in sight, only a runtime that is already there may be asked, about GPU memory.
 */
static int find_runtime(bool said_to_be_gpu, struct rw_why *why)
{
	void *context = NULL;

	if (!have_driver())
		return said_to_be_gpu ? rw_library_attach(&rw_cudart_library, why) : -ENOENT;
	if (rw_cuda_driver.ctx_get_current(&context) || !context)
		return rw_explain(why, -ENODEV, "This thread has no CUDA context.");
	return rw_library_load(&rw_cudart_library, NULL, why);
}

/* The runtime may be the application's, which must not find our error later. */
static bool succeeded(int result)
{
	if (result && rw_cudart.get_last_error)
		rw_cudart.get_last_error();
	return !result;
}

static bool ask_runtime(const void *address, struct rw_pointer *pointer, int *ordinal)
{
	static const enum rw_memory_kind kinds[] = {
		[RW_CUDA_UNREGISTERED] = RW_MEMORY_HOST,
		[RW_CUDA_HOST] = RW_MEMORY_PINNED,
		[RW_CUDA_DEVICE] = RW_MEMORY_DEVICE,
		[RW_CUDA_MANAGED] = RW_MEMORY_MANAGED,
	};
	struct rw_cuda_pointer_attributes attributes = { .type = RW_CUDA_UNREGISTERED };
	char bus_id[BUS_ID_BYTES] = "";

	if (!succeeded(rw_cudart.pointer_get_attributes(&attributes, address)) ||
	    (size_t)attributes.type >= RW_ARRAY_SIZE(kinds))
		return false;
	pointer->kind = kinds[attributes.type];
	*ordinal = attributes.device;
	if (pointer->kind == RW_MEMORY_DEVICE &&
	    succeeded(rw_cudart.device_get_pci_bus_id(bus_id, sizeof(bus_id), attributes.device)))
		pointer->gpu = rw_pci_parse(bus_id);
	return true;
}

static rw_pci_id ask_driver_for_gpu(int ordinal)
{
	char bus_id[BUS_ID_BYTES] = "";
	int device;

	if (!rw_cuda_driver.device_get || !rw_cuda_driver.device_get_pci_bus_id ||
	    rw_cuda_driver.device_get(&device, ordinal) ||
	    rw_cuda_driver.device_get_pci_bus_id(bus_id, sizeof(bus_id), device))
		return RW_PCI_UNKNOWN;
	return rw_pci_parse(bus_id);
}

/* Needs neither a context nor libcudart, which NCCL links statically and an image may lack. */
static void ask_driver(const void *address, struct rw_pointer *pointer, int *ordinal)
{
	int wanted[] = { RW_CU_POINTER_MEMORY_TYPE, RW_CU_POINTER_IS_MANAGED,
			 RW_CU_POINTER_DEVICE_ORDINAL };
	int type = 0, managed = 0;
	void *values[] = { &type, &managed, ordinal };

	if (!rw_library_bound(&rw_cuda_driver_library) || !rw_cuda_driver.pointer_get_attributes ||
	    rw_cuda_driver.pointer_get_attributes(RW_ARRAY_SIZE(wanted), wanted, values,
						  (uintptr_t)address))
		return;
	if (managed) {
		pointer->kind = RW_MEMORY_MANAGED;
	} else if (type == RW_CUDA_DEVICE) {
		pointer->kind = RW_MEMORY_DEVICE;
		pointer->gpu = ask_driver_for_gpu(*ordinal);
	} else {
		pointer->kind = type == RW_CUDA_HOST ? RW_MEMORY_PINNED : RW_MEMORY_HOST;
	}
}

/* Of GPUs that NCCL serves, only those on a coherent link walk the CPU's own page tables. */
static bool is_c2c(int ordinal)
{
	int device, value = 0;

	return rw_cuda_driver.device_get && rw_cuda_driver.device_get_attribute &&
	       !rw_cuda_driver.device_get(&device, ordinal) &&
	       !rw_cuda_driver.device_get_attribute(&value, RW_CU_DEVICE_USES_HOST_PAGE_TABLES,
						    device) &&
	       value;
}

struct rw_pointer rw_pointer_classify(const void *address, bool said_to_be_gpu)
{
	struct rw_pointer pointer = { .kind = RW_MEMORY_UNKNOWN, .gpu = RW_PCI_UNKNOWN };
	struct rw_why unused;
	int ordinal = 0;

	if (find_runtime(said_to_be_gpu, &unused) || !ask_runtime(address, &pointer, &ordinal))
		ask_driver(address, &pointer, &ordinal);
	if (pointer.kind == RW_MEMORY_DEVICE && rw_library_bound(&rw_cuda_driver_library)) {
		pointer.c2c = is_c2c(ordinal);
		rw_cuda_driver.ctx_get_current(&pointer.context);
	}
	return pointer;
}

int rw_cuda_export(const struct rw_pointer *pointer, uintptr_t start, size_t size, bool over_pcie)
{
	void *popped;
	int fd, result;

	if (!pointer->context || !rw_cuda_driver.get_handle_for_range ||
	    !rw_cuda_driver.ctx_push_current || !rw_cuda_driver.ctx_pop_current ||
	    rw_cuda_driver.ctx_push_current(pointer->context))
		return -ENOSYS;
	result = rw_cuda_driver.get_handle_for_range(&fd, start, size, RW_CU_HANDLE_DMABUF,
						     over_pcie ? RW_CU_DMABUF_OVER_PCIE : 0);
	rw_cuda_driver.ctx_pop_current(&popped);
	return result ? -EIO : fd;
}

int rw_cuda_flush(struct rw_why *why)
{
	int err = find_runtime(true, why);
	int result;

	if (!err && !rw_cudart.flush_rdma_writes)
		err = rw_explain(why, -ENOSYS, "The CUDA runtime is older than 11.3.");
	if (err)
		return rw_explain(
			why, err,
			"NCCL_RAILWEAVE_FLUSH=cuda cannot work; unset it, or mend this: %s",
			why->text);
	result = rw_cudart.flush_rdma_writes(RW_CUDA_FLUSH_CURRENT_DEVICE, RW_CUDA_FLUSH_TO_OWNER);
	if (succeeded(result))
		return 0;
	return rw_explain(
		why, -EIO,
		"cudaDeviceFlushGPUDirectRDMAWrites failed with error %d. If this GPU lacks "
		"it, unset NCCL_RAILWEAVE_FLUSH.",
		result);
}
