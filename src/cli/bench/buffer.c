#include "cli/bench/buffer.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/bench/failure.h"
#include "cli/bench/gpu.h"

/* The CUDA runtime gives smaller allocations a part of a page, which cannot be exported. */
#define GPU_PAGE (2 * RW_MIB)

int rw_bench_buffer_create(size_t size, bool on_gpu, struct rw_bench_buffer *buffer)
{
	const size_t page = on_gpu ? GPU_PAGE : (size_t)getpagesize();
	const size_t used = RW_MAX(size, 1);
	void *view, *data;
	int err;

	size = RW_ROUND_UP(used, page);
	view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (view == MAP_FAILED)
		return rw_fail(-ENOMEM, "cannot allocate %zu bytes: %s. Use smaller sizes.", size,
			       strerror(errno));
	data = view;
	err = on_gpu ? rw_gpu_allocate(size, &data) : 0;
	if (err) {
		munmap(view, size);
		return err;
	}
	*buffer = (struct rw_bench_buffer){
		.data = data, .view = view, .size = size, .used = used, .on_gpu = on_gpu
	};
	return 0;
}

void rw_bench_buffer_destroy(struct rw_bench_buffer *buffer)
{
	if (buffer->on_gpu)
		rw_gpu_free(buffer->data);
	if (buffer->view)
		munmap(buffer->view, buffer->size);
	*buffer = (struct rw_bench_buffer){ 0 };
}

int rw_bench_buffer_publish(const struct rw_bench_buffer *buffer, size_t offset, size_t size)
{
	if (!buffer->on_gpu || !size)
		return 0;
	return rw_gpu_upload(buffer->data + offset, buffer->view + offset, size);
}

int rw_bench_buffer_fetch(const struct rw_bench_buffer *buffer, size_t offset, size_t size)
{
	if (!buffer->on_gpu || !size)
		return 0;
	return rw_gpu_download(buffer->view + offset, buffer->data + offset, size);
}

int rw_bench_buffer_register(const struct rw_bench_buffer *buffer, const struct rw_net *net,
			     void *comm, int ptr_support, bool pcie_mapping, void **mr)
{
	const int type = buffer->on_gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
	nccl_result_t result;
	int fd;

	if (buffer->on_gpu && (ptr_support & NCCL_PTR_DMABUF) &&
	    !rw_gpu_export(buffer->data, buffer->size, pcie_mapping, &fd)) {
		result = rw_net_reg_dmabuf(net, comm, buffer->data, buffer->used, type, 0, fd, mr);
		close(fd);
		return rw_check_call("regMrDmaBuf", result);
	}
	if (buffer->on_gpu && !(ptr_support & NCCL_PTR_CUDA))
		return rw_fail(-ENOTSUP,
			       "%s cannot reach GPU memory here: %s. 'railweave doctor' says what "
			       "this host lacks.",
			       net->name,
			       ptr_support & NCCL_PTR_DMABUF
				       ? "the NIC takes only a dma-buf, and the GPU exports none"
				       : "the NIC takes neither a dma-buf nor a GPU's address");
	return rw_check_call("regMr",
			     rw_net_reg_mr(net, comm, buffer->data, buffer->used, type, mr));
}
