/* The GPU's addresses are the first half of a reserved range, and their views the second. */
#include "connectx/nic/gpu.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "connectx/nic/fabric.h"

#define GPU_BYTES (16ULL << 30)
#define GPU_PAGE_BYTES 65536UL
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* What the descriptor's file holds. */
struct dmabuf {
	uint8_t *start;
	uint64_t size;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint8_t *_Atomic range;
static atomic_size_t used; /* no address is given out twice, so a late access faults */

static void reserve(void)
{
	uint8_t *start = mmap(NULL, 2 * GPU_BYTES + GPU_PAGE_BYTES, PROT_NONE, RESERVED, -1, 0);

	if (start == MAP_FAILED)
		die("no addresses for GPU memory");
	range = start + -(uintptr_t)start % GPU_PAGE_BYTES;
}

void *gpu_view(const void *pointer)
{
	const uintptr_t offset = (uintptr_t)pointer - (uintptr_t)range;

	return range && offset < GPU_BYTES ? range + GPU_BYTES + offset : NULL;
}

/* A page before each view holds its size. */
void *gpu_alloc(size_t size)
{
	const size_t total = GPU_PAGE_BYTES + roundup(size, GPU_PAGE_BYTES);
	const size_t offset = atomic_fetch_add(&used, total);
	size_t *head;

	pthread_once(&once, reserve);
	if (offset + total > GPU_BYTES) {
		errno = ENOMEM;
		return NULL;
	}
	head = gpu_view(range + offset);
	if (mprotect(head, total, PROT_READ | PROT_WRITE))
		return NULL;
	*head = total;
	return range + offset + GPU_PAGE_BYTES;
}

void gpu_free(void *pointer)
{
	size_t *head = gpu_view((uint8_t *)pointer - GPU_PAGE_BYTES);

	if (!head || mmap(head, *head, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) == MAP_FAILED)
		die("cannot free %p as GPU memory", pointer);
}

int dmabuf_export(const void *pointer, size_t size)
{
	const struct dmabuf dmabuf = { (uint8_t *)pointer, size };
	const int fd = memfd_create("dmabuf", MFD_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (pwrite(fd, &dmabuf, sizeof(dmabuf), 0) < 0 || ftruncate(fd, (off_t)size))
		die("cannot write a dma-buf's file");
	return fd;
}

int dmabuf_import(int fd, uint64_t offset, uint64_t length, uint8_t **start)
{
	struct dmabuf dmabuf;
	const ssize_t got = pread(fd, &dmabuf, sizeof(dmabuf), 0);

	if (got < 0 && errno == EBADF)
		return EBADF;
	if (got != sizeof(dmabuf) || length > dmabuf.size || offset > dmabuf.size - length)
		return EINVAL;
	*start = dmabuf.start + offset;
	return 0;
}
