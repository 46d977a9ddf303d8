#include "memory/slab.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory/registration.h"

/* Pages double in size, so that few connections lock little and many need few registrations. */
#define FIRST_PAGE_BYTES (128 * RW_KIB)
#define LAST_PAGE_BYTES RW_BLOCK_MAX_BYTES
#define UNIT_BYTES 128
#define MAX_NUMA_NODES 1024
#define LONG_BITS (8 * sizeof(long))

/* The books are kept apart from the memory, which peers can write. */
struct rw_slab_page {
	struct rw_slab *slab;
	struct rw_slab_page *next;
	char *memory;
	size_t units;
	size_t free_units;
	_Atomic(struct ibv_mr *) mrs[RW_MAX_PORTS]; /* by the index of the NIC */
	bool used[];
};

struct rw_slab {
	pthread_mutex_t lock;
	struct rw_slab_page *pages; /* the newest first */
	int numa_node;
	pthread_mutex_t registering[RW_MAX_PORTS]; /* by the index of the NIC */
};

int rw_slab_create(struct rw_port *near, struct rw_slab **slab)
{
	struct rw_slab *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	pthread_mutex_init(&made->lock, NULL);
	for (unsigned nic = 0; nic < RW_MAX_PORTS; nic++)
		pthread_mutex_init(&made->registering[nic], NULL);
	made->numa_node = near ? near->numa_node : -1;
	*slab = made;
	return 0;
}

void rw_slab_destroy(struct rw_slab *slab)
{
	struct rw_slab_page *page;

	if (!slab)
		return;
	while ((page = slab->pages)) {
		slab->pages = page->next;
		for (unsigned nic = 0; nic < RW_MAX_PORTS; nic++)
			if (page->mrs[nic])
				rw_deregister(rw_nic_at(nic), page->mrs[nic], false);
		munmap(page->memory, page->units * UNIT_BYTES);
		free(page);
	}
	for (unsigned nic = 0; nic < RW_MAX_PORTS; nic++)
		pthread_mutex_destroy(&slab->registering[nic]);
	pthread_mutex_destroy(&slab->lock);
	free(slab);
}

/* Only a preference, and containers often forbid the call. */
static void prefer_node(void *memory, size_t size, int node)
{
	unsigned long mask[MAX_NUMA_NODES / LONG_BITS] = { 0 };

	if (node < 0 || node >= MAX_NUMA_NODES)
		return;
	mask[(size_t)node / LONG_BITS] = 1UL << (size_t)node % LONG_BITS;
	syscall(SYS_mbind, memory, size, MPOL_PREFERRED, mask, MAX_NUMA_NODES + 1UL, 0);
}

static struct rw_slab_page *add_page(struct rw_slab *slab, size_t least)
{
	size_t next = slab->pages ? RW_MIN(2 * slab->pages->units * UNIT_BYTES, LAST_PAGE_BYTES)
				  : FIRST_PAGE_BYTES;
	size_t size = RW_MAX(next, RW_ROUND_UP(least, FIRST_PAGE_BYTES));
	struct rw_slab_page *page = calloc(1, sizeof(*page) + size / UNIT_BYTES * sizeof(bool));

	if (!page)
		return NULL;
	page->memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page->memory == MAP_FAILED) {
		free(page);
		return NULL;
	}
	prefer_node(page->memory, size, slab->numa_node);
	page->slab = slab;
	page->units = size / UNIT_BYTES;
	page->free_units = page->units;
	page->next = slab->pages;
	slab->pages = page;
	return page;
}

/* The first free run that is long enough; NULL if there is none. */
static void *take_units(struct rw_slab_page *page, size_t count)
{
	bool *end = page->used + page->units;
	bool *first = page->used;

	while (page->free_units >= count && (first = memchr(first, false, (size_t)(end - first))) &&
	       (size_t)(end - first) >= count) {
		bool *obstacle = memchr(first, true, count);

		if (!obstacle) {
			memset(first, true, count);
			page->free_units -= count;
			return page->memory + (first - page->used) * UNIT_BYTES;
		}
		first = obstacle;
	}
	return NULL;
}

int rw_block_alloc(struct rw_slab *slab, size_t size, struct rw_block *block)
{
	size_t count = RW_DIV_UP(size, UNIT_BYTES);
	struct rw_slab_page *page;
	void *data = NULL;

	if (!size || size > RW_BLOCK_MAX_BYTES)
		return -EINVAL;
	pthread_mutex_lock(&slab->lock);
	page = slab->pages;
	while (page && !(data = take_units(page, count)))
		page = page->next;
	if (!page && (page = add_page(slab, size)))
		data = take_units(page, count);
	pthread_mutex_unlock(&slab->lock);

	if (!data)
		return -ENOMEM;
	*block = (struct rw_block){ .data = memset(data, 0, size), .size = size, .page = page };
	return 0;
}

void rw_block_free(struct rw_block *block)
{
	struct rw_slab_page *page = block->page;
	size_t count = RW_DIV_UP(block->size, UNIT_BYTES);

	if (!block->data)
		return;
	pthread_mutex_lock(&page->slab->lock);
	memset(page->used + ((char *)block->data - page->memory) / UNIT_BYTES, false, count);
	page->free_units += count;
	pthread_mutex_unlock(&page->slab->lock);
	block->data = NULL;
}

/* One at a time on a NIC, so that a herd of new paths registers each page once. */
static int register_page(struct rw_slab_page *page, struct rw_port *port, unsigned nic,
			 struct rw_why *why)
{
	const struct rw_pages pages = { .start = (uintptr_t)page->memory,
					.size = page->units * UNIT_BYTES,
					.dmabuf_fd = -1 };
	struct ibv_mr *mr;
	int err = 0;

	pthread_mutex_lock(&page->slab->registering[nic]);
	if (!page->mrs[nic] && !(err = rw_register(port, &pages, &mr, why)))
		page->mrs[nic] = mr;
	pthread_mutex_unlock(&page->slab->registering[nic]);
	return err;
}

int rw_block_keys(const struct rw_block *block, struct rw_port *port, struct rw_keys *keys,
		  struct rw_why *why)
{
	struct rw_slab_page *page = block->page;
	unsigned nic = port->nic->index;
	int err = page->mrs[nic] ? 0 : register_page(page, port, nic, why);
	const struct ibv_mr *mr = page->mrs[nic];

	if (!err)
		*keys = (struct rw_keys){ mr->lkey, mr->rkey };
	return err;
}
