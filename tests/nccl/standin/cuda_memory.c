/*
 * The CUDA runtime's memory. Unless the simulator supplies it, "device" memory is host memory. Each
 * allocation is a memory file, which another process can map for CUDA IPC.
 */
#include "device_memory.h"
#include "gpu.h"
#include "runtime.h"

#include <driver_types.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct allocation {
	char *base;
	size_t size;
	int fd; /* -1 for the simulator's memory, and for a cuMemMap */
	int device;
	enum cudaMemoryType type;
	struct allocation *next;
};

struct ipc_handle {
	pid_t owner;
	int fd;
	size_t size;
};

static struct allocation *allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *track(char *base, size_t size, int fd, enum cudaMemoryType type)
{
	struct allocation *allocation = standin_alloc(sizeof(*allocation));

	*allocation = (struct allocation){ .base = base, .size = size, .fd = fd, .type = type };
	cudaGetDevice(&allocation->device);

	pthread_mutex_lock(&lock);
	allocation->next = allocations;
	allocations = allocation;
	pthread_mutex_unlock(&lock);
	return base;
}

int memory_file(size_t size)
{
	int fd = memfd_create("cuda-standin", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, (off_t)size))
		standin_die("cannot allocate %zu bytes: %m", size);
	return fd;
}

/* Takes over `fd`. */
static void *map_file(int fd, size_t size, enum cudaMemoryType type)
{
	char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (base == MAP_FAILED)
		standin_die("cannot map %zu bytes: %m", size);
	return track(base, size, fd, type);
}

static void *allocate(size_t size, enum cudaMemoryType type)
{
	void *simulated;
	int device;

	size = size ? size : 1;
	cudaGetDevice(&device);
	simulated = type == cudaMemoryTypeDevice ? device_memory_alloc(device, size) : NULL;
	if (simulated)
		return track(simulated, size, -1, type);
	return map_file(memory_file(size), size, type);
}

/* Returns the link to the allocation around `address`, or the list's last link. Needs the lock. */
static struct allocation **link_to(const char *address)
{
	struct allocation **link = &allocations;

	while (*link && (address < (*link)->base || address >= (*link)->base + (*link)->size))
		link = &(*link)->next;
	return link;
}

/* Returns a copy, whose base is NULL if there is no such allocation. */
static struct allocation find(const void *address)
{
	struct allocation copy = { .type = cudaMemoryTypeUnregistered };
	struct allocation *found;

	pthread_mutex_lock(&lock);
	found = *link_to(address);
	if (found)
		copy = *found;
	pthread_mutex_unlock(&lock);
	if (!found && (copy.base = mapping_around(address, &copy.size))) {
		copy.fd = -1;
		copy.type = cudaMemoryTypeDevice;
		cudaGetDevice(&copy.device);
	}
	return copy;
}

STANDIN_API cudaMalloc(void **address, size_t size)
{
	*address = allocate(size, cudaMemoryTypeDevice);
	return 0;
}
STANDIN_ALIAS(cudaMallocAsync, cudaMalloc);
STANDIN_ALIAS(cudaMallocFromPoolAsync, cudaMalloc);

STANDIN_API cudaHostAlloc(void **address, size_t size)
{
	*address = allocate(size, cudaMemoryTypeHost);
	return 0;
}
STANDIN_ALIAS(cudaMallocHost, cudaHostAlloc);

STANDIN_API cudaFree(void *address)
{
	struct allocation **link, *allocation;

	pthread_mutex_lock(&lock);
	link = link_to(address);
	allocation = *link;
	if (allocation)
		*link = allocation->next;
	pthread_mutex_unlock(&lock);
	if (!allocation)
		return address ? cudaErrorInvalidValue : 0;
	if (allocation->fd < 0) {
		device_memory_free(allocation->base);
	} else {
		munmap(allocation->base, allocation->size);
		close(allocation->fd);
	}
	free(allocation);
	return 0;
}
STANDIN_ALIAS(cudaFreeHost, cudaFree);
STANDIN_ALIAS(cudaIpcCloseMemHandle, cudaFree);

STANDIN_API cudaFreeAsync(void *address, struct marker *stream)
{
	cudaStreamSynchronize(stream);
	return cudaFree(address);
}

int memory_range(char **base, size_t *size, const char *address)
{
	struct allocation allocation = find(address);

	if (base)
		*base = allocation.base;
	if (size)
		*size = allocation.size;
	return allocation.base ? 0 : cudaErrorInvalidValue;
}

STANDIN_API cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, void *address)
{
	struct allocation allocation = find(address);

	attributes->type = allocation.type;
	attributes->device = allocation.device;
	attributes->devicePointer = allocation.base ? address : NULL;
	attributes->hostPointer = allocation.type == cudaMemoryTypeDevice ? NULL : address;
	return 0;
}

STANDIN_API cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *address)
{
	struct allocation allocation = find(address);
	struct ipc_handle ours = { getpid(), allocation.fd, allocation.size };

	memset(handle, 0, sizeof(*handle));
	memcpy(handle, &ours, sizeof(ours));
	return allocation.base ? 0 : cudaErrorInvalidValue;
}

STANDIN_API cudaIpcOpenMemHandle(void **address, cudaIpcMemHandle_t handle)
{
	struct ipc_handle theirs;
	char path[64];
	int fd;

	memcpy(&theirs, &handle, sizeof(theirs));
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", theirs.owner, theirs.fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return cudaErrorInvalidValue;
	*address = map_file(fd, theirs.size, cudaMemoryTypeDevice);
	return 0;
}

STANDIN_API cudaMemcpyAsync(void *to, const void *from, size_t size, int kind,
			    struct marker *stream)
{
	cudaStreamSynchronize(stream);
	memmove(device_view(to), device_view(from), size);
	return 0;
}

STANDIN_API cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
	return cudaMemcpyAsync(to, from, size, kind, NULL);
}

STANDIN_API cudaMemsetAsync(void *address, int byte, size_t size, struct marker *stream)
{
	cudaStreamSynchronize(stream);
	device_memory_fill(address, byte, size);
	return 0;
}

STANDIN_API cudaMemset(void *address, int byte, size_t size)
{
	return cudaMemsetAsync(address, byte, size, NULL);
}

STANDIN_API cudaMemGetInfo(size_t *available, size_t *total)
{
	*available = GPU_MEMORY_BYTES;
	*total = GPU_MEMORY_BYTES;
	return 0;
}

STANDIN_API cudaHostGetDevicePointer(void **device, void *host)
{
	*device = host;
	return 0;
}

STANDIN_API cudaMemPoolCreate(void **pool)
{
	static char only_pool;

	*pool = &only_pool;
	return 0;
}

STANDIN_NO_OP(cudaHostRegister)
STANDIN_NO_OP(cudaHostUnregister)
STANDIN_NO_OP(cudaMemPoolDestroy)
STANDIN_NO_OP(cudaMemPoolSetAttribute)
