/*
 * The ring: memory at the sender that the receiver writes by RDMA, from a copy of its own. The
 * connection's user fills the slots. The last word of slot i is the credit of the path in slot i.
 *
 * The bytes of a write may land in any order, so all that is written there carries a check.
 *
 * After the slots comes a list for each, which goes the other way. A completion vouches for it.
 */
#ifndef RW_TRANSPORT_PATH_RING_H
#define RW_TRANSPORT_PATH_RING_H

#include "memory/slab.h"

#define RW_RING_SLOTS NCCL_MAX_REQUESTS
#define RW_SLOT_BUFFERS 8 /* that one slot may describe */

typedef uint64_t __attribute__((may_alias)) rw_word;
typedef uint32_t __attribute__((may_alias)) rw_half_word;

typedef uint32_t rw_ring_lists[RW_RING_SLOTS][RW_SLOT_BUFFERS];

struct rw_ring {
	struct rw_block block;
	uint32_t (*lists)[RW_SLOT_BUFFERS];
	uint64_t seed; /* of the checks; random for each connection */
	unsigned stride;
};

static RW_INLINE void *rw_ring_slot(const struct rw_ring *ring, uint32_t seq)
{
	return (char *)ring->block.data + (size_t)(seq % RW_RING_SLOTS * ring->stride);
}

static inline rw_word *rw_ring_credit(const struct rw_ring *ring, unsigned path_slot)
{
	return (rw_word *)((char *)rw_ring_slot(ring, path_slot) + ring->stride) - 1;
}

static RW_INLINE uint32_t *rw_ring_list(const struct rw_ring *ring, uint32_t seq)
{
	return ring->lists[seq % RW_RING_SLOTS];
}

/* One-to-one in each argument, so a single wrong word always changes the result. */
static RW_INLINE uint64_t rw_mix(uint64_t check, uint64_t word)
{
	check = (check ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return check << 32 | check >> 32;
}

/* An acquiring load: whatever reads the slot afterwards sees the words that were checked. */
static RW_INLINE uint64_t rw_word_read(const void *word)
{
	return __atomic_load_n((const rw_word *)word, __ATOMIC_ACQUIRE);
}

/* A credit is the number of receives ever posted on a path. */
static inline uint64_t rw_credit_word(uint64_t seed, uint32_t path, uint32_t credit)
{
	return rw_mix(seed, (uint64_t)path << 32 | credit) << 32 | credit;
}

/* Order of two counters that wrap. */
static RW_INLINE bool rw_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

#endif
