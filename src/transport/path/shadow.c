#include "transport/path/shadow.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/counters.h"
#include "transport/path/scheduler.h"

#define HELD_PAUSE_US 100U

RW_UNCHECKED_LOCKING int rw_shadow_create(const void *data, size_t size, struct rw_shadow **out,
					  struct rw_why *why)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE),
	       count = size / RW_SMALLEST_PIECE + RW_RING_SLOTS;
	struct rw_shadow *shadow = calloc(1, sizeof(*shadow) + count * sizeof(*shadow->chunks));
	int err;

	if (!shadow)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	shadow->start = (uintptr_t)data / page * page;
	shadow->size = RW_ROUND_UP((uintptr_t)data + size - shadow->start, page);
	shadow->memory = mmap(NULL, shadow->size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (shadow->memory == MAP_FAILED) {
		err = rw_explain(why, -ENOMEM, RW_NO_MEMORY);
		goto free_shadow;
	}
	err = rw_region_get(&(struct rw_buffer){ .data = shadow->memory,
						 .size = shadow->size,
						 .nccl_type = NCCL_PTR_HOST,
						 .dmabuf_fd = -1,
						 .alias = shadow->start },
			    NULL, 0, &shadow->region, why);
	if (err)
		goto unmap;

	rw_list_init(&shadow->free_chunks);
	for (size_t i = 0; i < count; i++)
		rw_list_append(&shadow->free_chunks, &shadow->chunks[i].node);
	rw_counters_add_shadow((int64_t)shadow->size);
	*out = shadow;
	return 0;

unmap:
	munmap(shadow->memory, shadow->size);
free_shadow:
	free(shadow);
	return err;
}

void rw_shadow_destroy(struct rw_shadow *shadow)
{
	if (!shadow)
		return;
	while (shadow->held)
		usleep(HELD_PAUSE_US);
	rw_region_put(shadow->region);
	munmap(shadow->memory, shadow->size);
	rw_counters_add_shadow(-(int64_t)shadow->size);
	free(shadow);
}
