/*
 * Control memory: small zeroed blocks cut from a few large, strictly ordered registrations.
 *
 * Ownership: a slab outlives its blocks.
 * Threading: any thread. Only rw_block_keys() and rw_slab_destroy() make slow verbs calls, and
 *            only a call for the same NIC waits for those.
 */
#ifndef RW_MEMORY_SLAB_H
#define RW_MEMORY_SLAB_H

#include "memory/region.h"

#define RW_BLOCK_MAX_BYTES (2 * RW_MIB)

struct rw_slab;
struct rw_slab_page;

struct rw_block {
	void *data; /* aligned to a cache line */
	size_t size;
	struct rw_slab_page *page;
};

/* Its memory lies on the NUMA node of this port, where that can be had. */
int rw_slab_create(struct rw_port *near, struct rw_slab **slab);
void rw_slab_destroy(struct rw_slab *slab);

int rw_block_alloc(struct rw_slab *slab, size_t size, struct rw_block *block);

/* Does nothing if block->data is NULL. */
void rw_block_free(struct rw_block *block);

/* Registers the block's page on this port the first time. */
int rw_block_keys(const struct rw_block *block, struct rw_port *port, struct rw_keys *keys,
		  struct rw_why *why);

#endif
