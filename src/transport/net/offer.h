/* Offers travel towards the sender, one in each slot of the ring. */
#ifndef RW_TRANSPORT_NET_OFFER_H
#define RW_TRANSPORT_NET_OFFER_H

#include "transport/net/transport.h"
#include "transport/path/conn.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "offers are little-endian");
_Static_assert(RW_MAX_RECVS == RW_SLOT_BUFFERS, "a slot holds one offer");

struct rw_offer_buffer {
	uint64_t address;
	uint32_t size;
	int32_t tag;
} __attribute__((may_alias));

/*
 * The head is, from its low end: sequence number (32 bits), buffers (8), rkeys for each buffer (4),
 * a bit for each borrowed slot that may be used (4), and the low bits of the id of the path that
 * the credit is for (16). After the buffers come that credit, then the rkeys of each buffer in
 * turn, all of 32 bits.
 */
struct rw_offer {
	rw_word check;
	rw_word head;
	struct rw_offer_buffer buffers[];
} __attribute__((may_alias));

static RW_INLINE uint64_t rw_head(uint32_t seq, unsigned count, unsigned rkeys, unsigned granted,
				  uint32_t path)
{
	return (uint64_t)path << 48 | (uint64_t)(granted << 12 | rkeys << 8 | count) << 32 | seq;
}

static RW_INLINE unsigned rw_head_count(uint64_t head)
{
	return (uint8_t)(head >> 32);
}

static RW_INLINE unsigned rw_head_rkeys(uint64_t head)
{
	return head >> 40 & 0xf;
}

static RW_INLINE bool rw_head_grants(uint64_t head, unsigned borrowed_slot)
{
	return head >> (44 + borrowed_slot) & 1;
}

static RW_INLINE bool rw_head_credits(uint64_t head, uint32_t path)
{
	return head >> 48 == (uint16_t)path;
}

/* How an offer is laid out. It is constant where the connection is single. */
struct rw_shape {
	unsigned count;
	unsigned rkeys;
};

#define RW_SINGLE_SHAPE ((struct rw_shape){ 1, 1 })

static RW_INLINE struct rw_shape rw_head_shape(uint64_t head)
{
	return (struct rw_shape){ rw_head_count(head), rw_head_rkeys(head) };
}

static RW_INLINE unsigned rw_offer_bytes(struct rw_shape shape)
{
	return (unsigned)(sizeof(struct rw_offer) + shape.count * sizeof(struct rw_offer_buffer)) +
	       (shape.count * shape.rkeys / 2 + 1) * 8;
}

/* The largest offer, and a path's credit. */
static inline unsigned rw_ring_stride(unsigned members)
{
	struct rw_shape largest = { RW_MAX_RECVS, members + RW_BORROWED_SLOTS };

	return RW_ROUND_UP(rw_offer_bytes(largest) + 8U, 64U);
}

static RW_INLINE rw_half_word *rw_offer_credit(struct rw_offer *offer, struct rw_shape shape)
{
	return (rw_half_word *)&offer->buffers[shape.count];
}

static RW_INLINE rw_half_word *rw_offer_rkeys(struct rw_offer *offer, struct rw_shape shape,
					      unsigned buffer)
{
	return rw_offer_credit(offer, shape) + 1 + (size_t)buffer * shape.rkeys;
}

/* landing: the NIC may be writing it meanwhile. Every offer has three words after its head. */
static RW_INLINE uint64_t rw_offer_check(const struct rw_offer *offer, uint64_t seed, uint64_t head,
					 struct rw_shape shape, bool landing)
{
	const rw_word *word = (const rw_word *)offer->buffers;
	const rw_word *end = (const rw_word *)offer + rw_offer_bytes(shape) / 8;
	uint64_t check = rw_mix(seed, head);

#pragma GCC unroll 3
	for (unsigned i = 0; i < 3; i++, word++)
		check = rw_mix(check, landing ? rw_word_read(word) : *word);
	for (; word < end; word++)
		check = rw_mix(check, landing ? rw_word_read(word) : *word);
	return check;
}

/* Whether the offer that has this head, and so this shape, has landed whole. */
static RW_INLINE bool rw_offer_whole(const struct rw_offer *offer, const struct rw_ring *ring,
				     uint64_t head, struct rw_shape shape)
{
	return rw_word_read(offer) == rw_offer_check(offer, ring->seed, head, shape, true);
}

/* Whether it is the head of offer seq, and its shape fits a slot. */
static RW_INLINE bool rw_head_valid(uint64_t head, struct rw_shape shape, uint32_t seq,
				    const struct rw_ring *ring)
{
	return (uint32_t)head == seq && shape.count - 1 < RW_MAX_RECVS &&
	       rw_offer_bytes(shape) < ring->stride;
}

static inline bool rw_offer_valid(const struct rw_offer *offer, uint32_t seq,
				  const struct rw_ring *ring)
{
	uint64_t head = rw_word_read(&offer->head);
	struct rw_shape shape = rw_head_shape(head);

	return rw_head_valid(head, shape, seq, ring) && rw_offer_whole(offer, ring, head, shape);
}

#endif
