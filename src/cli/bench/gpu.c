#include "cli/bench/gpu.h"

#include <stdint.h>
#include <stdlib.h>

#include "cli/bench/failure.h"
#include "dl/cuda.h"

#define RANGE_HANDLE_DMABUF 1
#define RANGE_MAPPED_FOR_PCIE 1

#define CUDA_NO_DEVICE 100

static struct driver {
	int (*get_handle_for_range)(void *handle, uintptr_t data, size_t size, int type,
				    unsigned long long flags);
} driver;

static const char *const driver_files[] = { "libcuda.so.1", NULL };
static const struct rw_symbol driver_symbols[] = {
	{ "cuMemGetHandleForAddressRange", offsetof(struct driver, get_handle_for_range), NULL,
	  false },
};
static struct rw_library driver_library = RW_LIBRARY(driver_files, driver_symbols, driver, "");

static struct rw_gpu_traits traits;

static int load(void)
{
	struct rw_why why;
	int err = rw_library_load(&rw_cudart_library, NULL, &why);

	if (err)
		return rw_fail(err, "%s", why.text);
	if (!rw_cudart.get_error_string || !rw_cudart.get_device_count || !rw_cudart.set_device ||
	    !rw_cudart.malloc || !rw_cudart.free || !rw_cudart.memcpy ||
	    !rw_cudart.device_synchronize)
		return rw_fail(-ENOSYS, "the CUDA runtime lacks its memory calls. Reinstall it.");
	return 0;
}

static int check(const char *call, int error)
{
	if (!error)
		return 0;
	return rw_fail(error == RW_CUDA_DEVICE_UNAVAILABLE ? -EBUSY : -EIO,
		       "%s failed: %s. Check the GPU with nvidia-smi.", call,
		       rw_cudart.get_error_string(error));
}

static int attribute_of(int device, int attribute)
{
	int value = 0;

	if (!rw_cudart.device_get_attribute ||
	    rw_cudart.device_get_attribute(&value, attribute, device))
		return 0;
	return value;
}

static void read_traits(int device)
{
	char pci[32] = "";

	rw_cudart.device_get_pci_bus_id(pci, sizeof(pci) - 1, device);
	traits = (struct rw_gpu_traits){
		.pci = rw_pci_parse(pci),
		.major = attribute_of(device, RW_CUDA_CAPABILITY_MAJOR),
		.c2c = attribute_of(device, RW_CUDA_USES_HOST_PAGE_TABLES),
	};
}

const struct rw_gpu_traits *rw_gpu_traits(void)
{
	return &traits;
}

static int count_gpus(int *count)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	const int error = rw_cudart.get_device_count(count);

	if (error ? error != CUDA_NO_DEVICE : *count > 0)
		return check("cudaGetDeviceCount", error);
	if (visible)
		return rw_fail(-ENODEV, "there is no GPU, with CUDA_VISIBLE_DEVICES='%s'.",
			       visible);
	return rw_fail(-ENODEV, "there is no GPU. Check that nvidia-smi lists one here.");
}

int rw_gpu_select(int index)
{
	int count = 0, err = load();

	if (!err)
		err = count_gpus(&count);
	if (err)
		return err;
	read_traits(index % count);
	err = check("cudaSetDevice", rw_cudart.set_device(index % count));

	/* Before CUDA 12, only a later call makes the context. */
	return err ? err : check("cudaDeviceSynchronize", rw_cudart.device_synchronize());
}

int rw_gpu_allocate(size_t size, void **data)
{
	return check("cudaMalloc", rw_cudart.malloc(data, size));
}

void rw_gpu_free(void *data)
{
	rw_cudart.free(data);
}

int rw_gpu_upload(void *to, const void *from, size_t size)
{
	int err = check("cudaMemcpy", rw_cudart.memcpy(to, from, size, RW_CUDA_COPY_TO_DEVICE));

	/* From pageable memory, cudaMemcpy may return while the last bytes are on their way. */
	return err ? err : check("cudaDeviceSynchronize", rw_cudart.device_synchronize());
}

int rw_gpu_download(void *to, const void *from, size_t size)
{
	return check("cudaMemcpy", rw_cudart.memcpy(to, from, size, RW_CUDA_COPY_TO_HOST));
}

int rw_gpu_export(void *data, size_t size, bool pcie_mapping, int *fd)
{
	struct rw_why why;

	if (rw_library_attach(&driver_library, &why) ||
	    driver.get_handle_for_range(fd, (uintptr_t)data, size, RANGE_HANDLE_DMABUF,
					pcie_mapping ? RANGE_MAPPED_FOR_PCIE : 0))
		return -ENOTSUP;
	return 0;
}

int rw_gpu_stream_create(void **stream)
{
	if (!rw_cudart.stream_create_with_flags || !rw_cudart.stream_query ||
	    !rw_cudart.stream_destroy)
		return rw_fail(-ENOSYS, "the CUDA runtime lacks streams. Reinstall it.");
	return check("cudaStreamCreateWithFlags",
		     rw_cudart.stream_create_with_flags(stream, RW_CUDA_STREAM_NON_BLOCKING));
}

void rw_gpu_stream_destroy(void *stream)
{
	rw_cudart.stream_destroy(stream);
}

int rw_gpu_stream_idle(void *stream)
{
	const int state = rw_cudart.stream_query(stream);

	if (state == RW_CUDA_NOT_READY)
		return 0;
	return state ? check("cudaStreamQuery", state) : 1;
}
