/*
 * GPU memory. A device pointer lies in a mapping that the CPU cannot touch; the bytes are in a
 * second one, the view, which registrations keep alive after the pointer is freed.
 */
#include <fcntl.h>
#include <search.h>
#include <sys/mman.h>

#include "sim/verbs/driver.h"

#define GPU_PAGE 65536
#define DMABUF_MAGIC 0x6675622d616d6472ULL

struct sim_allocation {
	struct sim_pointer pointer;
	char *view;
	uint32_t gpu; /* in the spec */
	unsigned references;
};

/* What a dma-buf descriptor's file holds. */
struct dmabuf {
	uint64_t magic, id, address, size, pcie_mapping;
};

static struct sim_lock lock;
static void *allocations;
static uint64_t last_id;

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct sim_pointer *a = left, *b = right;

	if ((uintptr_t)a->start + a->size <= (uintptr_t)b->start)
		return -1;
	return (uintptr_t)b->start + b->size <= (uintptr_t)a->start;
}

/* Needs the lock. */
static struct sim_allocation *find(uint64_t address, uint64_t size)
{
	struct sim_pointer key = { .start = (void *)(uintptr_t)address, .size = size };
	struct sim_allocation **found = tfind(&key, &allocations, compare);

	return found ? *found : NULL;
}

const struct sim_gpu_spec *rw_sim_gpu(int index)
{
	const struct sim_host_spec *host;

	if (sim_join())
		return NULL;
	host = &sim_session.spec->hosts[sim_session.host];
	return (uint32_t)index < host->gpu_count
		       ? &sim_session.spec->gpus[host->first_gpu + (uint32_t)index]
		       : NULL;
}

static char *map_aligned(size_t size, int protection)
{
	char *area = mmap(NULL, size + GPU_PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t before = -(uintptr_t)area % GPU_PAGE;

	if (area == MAP_FAILED)
		return NULL;
	if (before)
		munmap(area, before);
	munmap(area + before + size, GPU_PAGE - before);
	return area + before;
}

void *rw_sim_alloc(enum sim_memory kind, int gpu, size_t size)
{
	const struct sim_gpu_spec *spec = rw_sim_gpu(gpu);
	struct sim_allocation *allocation;
	char *start, *view;
	SIM_UNSEEN;

	if (!spec || !size || size > SIZE_MAX / 2)
		return sim_fail_with(spec ? EINVAL : ENODEV);
	size = sim_round_up(size, GPU_PAGE);
	start = view =
		map_aligned(size, kind == SIM_MEMORY_DEVICE ? PROT_NONE : PROT_READ | PROT_WRITE);
	if (start && kind == SIM_MEMORY_DEVICE)
		view = map_aligned(size, PROT_READ | PROT_WRITE);
	if (!view) {
		if (start)
			munmap(start, size);
		return sim_fail_with(ENOMEM);
	}
	allocation = sim_zalloc(1, sizeof(*allocation));
	sim_lock(&lock);
	*allocation = (struct sim_allocation){ .pointer = { kind, gpu, ++last_id, start, size },
					       .view = view,
					       .gpu = (uint32_t)(spec - sim_session.spec->gpus),
					       .references = 1 };
	sim_must(tsearch(allocation, &allocations, compare));
	sim_unlock(&lock);
	return start;
}

void *sim_gpu_alloc(int gpu, size_t size)
{
	return rw_sim_alloc(SIM_MEMORY_DEVICE, gpu, size);
}

void sim_unpin(struct sim_allocation *allocation)
{
	bool last;

	if (!allocation)
		return;
	sim_lock(&lock);
	last = !--allocation->references;
	sim_unlock(&lock);
	if (last) {
		munmap(allocation->view, allocation->pointer.size);
		free(allocation);
	}
}

/* Writes that have not landed must not find the next use of these addresses. */
static void tell_engine_of_free(const struct sim_allocation *allocation)
{
	struct sim_request request = { .op = SIM_OP_GPU_FREED,
				       .region = { .backing = (uintptr_t)allocation->view,
						   .length = allocation->pointer.size } };
	struct sim_reply reply;

	if (sim_session.joined)
		sim_call(NULL, &request, &reply);
}

int sim_gpu_free(void *ptr)
{
	struct sim_allocation *allocation;
	SIM_UNSEEN;

	sim_lock(&lock);
	allocation = find((uintptr_t)ptr, 1);
	if (allocation && allocation->pointer.start == ptr)
		tdelete(allocation, &allocations, compare);
	else
		allocation = NULL;
	sim_unlock(&lock);
	if (!allocation)
		return -EINVAL;
	if (allocation->view != ptr) {
		tell_engine_of_free(allocation);
		munmap(ptr, allocation->pointer.size);
	}
	sim_unpin(allocation);
	return 0;
}

struct sim_pointer rw_sim_classify(const void *ptr)
{
	struct sim_pointer pointer = { .kind = SIM_MEMORY_PLAIN };
	const struct sim_allocation *allocation;

	sim_lock(&lock);
	allocation = find((uintptr_t)ptr, 1);
	if (allocation)
		pointer = allocation->pointer;
	sim_unlock(&lock);
	return pointer;
}

void *sim_gpu_view(const void *ptr)
{
	const struct sim_allocation *allocation;
	char *view = NULL;

	sim_lock(&lock);
	allocation = find((uintptr_t)ptr, 1);
	if (allocation && allocation->pointer.kind == SIM_MEMORY_DEVICE)
		view = allocation->view + ((const char *)ptr - (char *)allocation->pointer.start);
	sim_unlock(&lock);
	return view;
}

int sim_pin_address(struct sim_region *region, struct sim_allocation **out)
{
	struct sim_allocation *allocation;
	int err = 0;

	region->gpu = SIM_NONE;
	sim_lock(&lock);
	allocation = find(region->backing, region->length);
	if (allocation && allocation->pointer.kind == SIM_MEMORY_DEVICE) {
		uint64_t offset = region->backing - (uintptr_t)allocation->pointer.start;

		if (offset >= allocation->pointer.size ||
		    region->length > allocation->pointer.size - offset) {
			err = EFAULT;
		} else {
			region->backing = (uintptr_t)allocation->view + offset;
			region->gpu = allocation->gpu;
			allocation->references++;
			*out = allocation;
		}
	}
	sim_unlock(&lock);
	return err;
}

static int export_range(const void *ptr, size_t size, bool pcie_mapping)
{
	struct sim_pointer pointer = rw_sim_classify(ptr);
	struct dmabuf dmabuf = { DMABUF_MAGIC, pointer.id, (uintptr_t)ptr, size, pcie_mapping };
	int err = sim_join(), fd;

	if (err)
		return -err;
	if (!size || (dmabuf.address | size) % sim_session.spec->hosts[sim_session.host].page ||
	    (pointer.kind && size > pointer.size - (dmabuf.address - (uintptr_t)pointer.start))) {
		sim_complain("a dma-buf is a whole number of pages, within one allocation");
		return -EINVAL;
	}
	fd = memfd_create("railweave-sim-dmabuf", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (syscall(SYS_write, fd, &dmabuf, sizeof(dmabuf)) == sizeof(dmabuf))
		return fd;
	close(fd);
	return -ENOMEM;
}

int sim_dmabuf_export(const void *ptr, size_t size)
{
	return export_range(ptr, size, false);
}

int sim_dmabuf_export_pcie(const void *ptr, size_t size)
{
	struct sim_pointer pointer = rw_sim_classify(ptr);
	const struct sim_gpu_spec *gpu =
		pointer.kind == SIM_MEMORY_DEVICE ? rw_sim_gpu(pointer.gpu) : NULL;

	return gpu && gpu->c2c ? export_range(ptr, size, true) : -EOPNOTSUPP;
}

int sim_pin_dmabuf(int fd, uint64_t offset, struct sim_region *region, struct sim_allocation **out)
{
	struct dmabuf dmabuf;

	if (fcntl(fd, F_GETFD) < 0)
		return EBADF;
	if (syscall(SYS_pread64, fd, &dmabuf, sizeof(dmabuf), 0) != sizeof(dmabuf) ||
	    dmabuf.magic != DMABUF_MAGIC || !region->length || offset > dmabuf.size ||
	    region->length > dmabuf.size - offset)
		return EINVAL;
	if (rw_sim_classify((void *)(uintptr_t)dmabuf.address).id != dmabuf.id)
		return EFAULT;
	region->backing = dmabuf.address + offset;
	region->pcie_mapping = dmabuf.pcie_mapping;
	return sim_pin_address(region, out);
}
