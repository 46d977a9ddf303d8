/*
 * A shadow: host memory that stands for one GPU buffer, and that NICs know by the GPU's addresses.
 * LL128 data that comes through a far port lands here first; net/staging.c takes it on.
 *
 * Ownership: its buffer's, for as long as a loan has a key for it.
 */
#ifndef RW_TRANSPORT_PATH_SHADOW_H
#define RW_TRANSPORT_PATH_SHADOW_H

#include "base/list.h"
#include "transport/queue/pool.h"

/* net/staging.c: a chunk that lies in a shadow, and not yet in the GPU. */
struct rw_staged_chunk {
	struct rw_list node;
	void *owner;
	uint64_t address;
	uint32_t length;
	uint8_t borrowed; /* the slot that it came through */
	bool inverted;    /* its flags are, in the shadow */
	bool bodies_landed;
	uint64_t ticket; /* of the courier's copy; 0: none is posted */
};

struct rw_shadow {
	struct rw_region *region;
	char *memory;
	uintptr_t start; /* on the GPU */
	size_t size;
	unsigned loans RW_POOL_GUARDED;
	atomic_bool held; /* by the progress thread, outside the pool's lock */

	/* Enough for all the chunks that receives which do not overlap can be cut into. */
	struct rw_list free_chunks RW_POOL_GUARDED;
	struct rw_staged_chunk chunks[];
};

/* These are slow, and run with no lock. */
int rw_shadow_create(const void *data, size_t size, struct rw_shadow **shadow, struct rw_why *why);
void rw_shadow_destroy(struct rw_shadow *shadow); /* NULL is allowed */

#endif
