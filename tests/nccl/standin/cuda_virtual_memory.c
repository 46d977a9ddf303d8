/*
 * The driver's virtual memory management, on which NCCL builds its windows. A handle is a memory
 * file, so that it can be mapped at several addresses.
 */
#include "runtime.h"

#include <cuda.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define GRANULE (2UL << 20)
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

struct handle {
	int fd;
	atomic_int references; /* each mapping holds one */
	CUmemAllocationProp properties;
};

struct mapping {
	char *base;
	size_t size;
	struct handle *handle;
	struct mapping *next;
};

static struct mapping *mappings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool has_virtual_memory(void)
{
	const bool wanted = getenv("RW_STANDIN_WINDOWS");

	if (wanted && getenv("RW_STANDIN_SIM_MEMORY"))
		standin_die("the simulator's GPU memory cannot be mapped twice, as windows need; "
			    "unset RW_STANDIN_SIM_MEMORY");
	return wanted;
}

static int get_granularity(size_t *bytes)
{
	*bytes = GRANULE;
	return 0;
}

static int create(struct handle **out, size_t size, const CUmemAllocationProp *properties)
{
	struct handle *handle;

	if (!size || size % GRANULE)
		return CUDA_ERROR_INVALID_VALUE;
	handle = standin_alloc(sizeof(*handle));
	*handle = (struct handle){ memory_file(size), 1, *properties };
	*out = handle;
	return 0;
}

static int release(struct handle *handle)
{
	if (!--handle->references) {
		close(handle->fd);
		free(handle);
	}
	return 0;
}

static int get_properties(CUmemAllocationProp *properties, const struct handle *handle)
{
	*properties = handle->properties;
	return 0;
}

static int export_handle(int *fd, const struct handle *handle, CUmemAllocationHandleType type)
{
	if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_NOT_SUPPORTED;
	*fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
	return *fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : 0;
}

static int reserve(char **address, size_t size, size_t alignment)
{
	size_t before;
	char *area;

	alignment = alignment > GRANULE ? alignment : GRANULE;
	area = mmap(NULL, size + alignment, PROT_NONE, RESERVED, -1, 0);
	if (area == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	before = -(uintptr_t)area % alignment;
	if (before)
		munmap(area, before);
	munmap(area + before + size, alignment - before);
	*address = area + before;
	return 0;
}

static int free_addresses(char *address, size_t size)
{
	return munmap(address, size) ? CUDA_ERROR_INVALID_VALUE : 0;
}

/* Nothing can touch it before set_access. */
static int map(char *address, size_t size, size_t offset, struct handle *handle)
{
	struct mapping *mapping = standin_alloc(sizeof(*mapping));

	if (mmap(address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handle->fd, (off_t)offset) ==
	    MAP_FAILED)
		standin_die("cannot map %zu bytes: %m", size);
	handle->references++;
	pthread_mutex_lock(&lock);
	*mapping = (struct mapping){ address, size, handle, mappings };
	mappings = mapping;
	pthread_mutex_unlock(&lock);
	return 0;
}

static int set_access(char *address, size_t size)
{
	return mprotect(address, size, PROT_READ | PROT_WRITE) ? CUDA_ERROR_INVALID_VALUE : 0;
}

/* The addresses stay reserved. */
static int unmap(char *address, size_t size)
{
	pthread_mutex_lock(&lock);
	for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
		if (mapping->base < address || mapping->base >= address + size) {
			link = &mapping->next;
			continue;
		}
		*link = mapping->next;
		release(mapping->handle);
		free(mapping);
	}
	pthread_mutex_unlock(&lock);
	if (mmap(address, size, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) == MAP_FAILED)
		standin_die("cannot unmap %zu bytes: %m", size);
	return 0;
}

/* Returns a copy, whose base is NULL if nothing is mapped there. */
static struct mapping find(const char *address)
{
	struct mapping found = { 0 };

	pthread_mutex_lock(&lock);
	for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
		if (address >= mapping->base && address < mapping->base + mapping->size)
			found = *mapping;
	pthread_mutex_unlock(&lock);
	return found;
}

static int retain(struct handle **handle, const char *address)
{
	*handle = find(address).handle;
	if (!*handle)
		return CUDA_ERROR_INVALID_VALUE;
	(*handle)->references++;
	return 0;
}

char *mapping_around(const void *address, size_t *size)
{
	struct mapping mapping = find(address);

	*size = mapping.size;
	return mapping.base;
}

const struct entry_point virtual_memory_entry_points[] = {
	{ "cuMemAddressFree", free_addresses },
	{ "cuMemAddressReserve", reserve },
	{ "cuMemCreate", create },
	{ "cuMemExportToShareableHandle", export_handle },
	{ "cuMemGetAllocationGranularity", get_granularity },
	{ "cuMemGetAllocationPropertiesFromHandle", get_properties },
	{ "cuMemMap", map },
	{ "cuMemRelease", release },
	{ "cuMemRetainAllocationHandle", retain },
	{ "cuMemSetAccess", set_access },
	{ "cuMemUnmap", unmap },
	{ NULL, NULL },
};
