/*
 * What travels by RDMA besides the payload: offers and credits towards the sender, immediates
 * towards the receiver.
 *
 * The sender holds a ring of offers, and the receiver a copy from which it writes them. The bytes
 * of a write may land in any order, so offers and credits carry a check, seeded per connection.
 */
#ifndef RW_TRANSPORT_NET_OFFER_H
#define RW_TRANSPORT_NET_OFFER_H

#include <string.h>

#include "transport/net/transport.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "offers are little-endian");

#define RW_RING_SLOTS NCCL_MAX_REQUESTS

/* A lane is a port on which one end keeps keys: its device's members, then the ones it borrows. */
#define RW_SPARE_LANES 2
#define RW_MAX_LANES (RW_MAX_MEMBERS + RW_SPARE_LANES)

typedef uint64_t __attribute__((may_alias)) rw_word;
typedef uint32_t __attribute__((may_alias)) rw_half_word;

struct rw_offer_head {
	uint32_t seq;
	uint8_t count; /* buffers */
	uint8_t lanes; /* low half: keys per buffer; high half: the spare lanes that may be used */
	uint16_t path; /* low bits of the id of the path that the credit is for */
} __attribute__((may_alias));

struct rw_offer_buffer {
	uint64_t address;
	uint32_t size;
	int32_t tag;
} __attribute__((may_alias));

/* After the buffers come a credit, then the keys of each buffer in turn, all of 32 bits. */
struct rw_offer {
	rw_word check;
	struct rw_offer_head head;
	struct rw_offer_buffer buffers[];
};

#define RW_OFFER_GRANT_SHIFT 4

static RW_INLINE unsigned rw_offer_lanes(struct rw_offer_head head)
{
	return head.lanes & ((1U << RW_OFFER_GRANT_SHIFT) - 1);
}

static RW_INLINE unsigned rw_offer_bytes(unsigned count, unsigned lanes)
{
	return (unsigned)(sizeof(struct rw_offer) + count * sizeof(struct rw_offer_buffer)) +
	       RW_ROUND_UP(4 + 4 * count * lanes, 8U);
}

/* The last word of slot i holds the credit of the path in slot i of the connection. */
static inline unsigned rw_ring_stride(unsigned members)
{
	return RW_ROUND_UP(rw_offer_bytes(RW_MAX_RECVS, members + RW_SPARE_LANES) + 8U, 64U);
}

static RW_INLINE rw_half_word *rw_offer_credit(struct rw_offer *offer, unsigned count)
{
	return (rw_half_word *)&offer->buffers[count];
}

static RW_INLINE rw_half_word *rw_offer_keys(struct rw_offer *offer, unsigned count, unsigned lanes,
					     unsigned buffer)
{
	return rw_offer_credit(offer, count) + 1 + (size_t)buffer * lanes;
}

/* One-to-one in each argument, so a single wrong word always changes the result. */
static RW_INLINE uint64_t rw_mix(uint64_t check, uint64_t word)
{
	check = (check ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return check << 32 | check >> 32;
}

/* Acquiring loads: whatever reads the offer afterwards sees the words that were checked. */
static RW_INLINE uint64_t rw_word_read(const void *word)
{
	return __atomic_load_n((const rw_word *)word, __ATOMIC_ACQUIRE);
}

static RW_INLINE uint64_t rw_offer_check(const struct rw_offer *offer, uint64_t seed, uint64_t head,
					 unsigned bytes)
{
	const rw_word *words = (const rw_word *)offer;
	uint64_t check = rw_mix(seed, head);

	for (unsigned i = 2; i < bytes / 8; i++)
		check = rw_mix(check, rw_word_read(&words[i]));
	return check;
}

/* Whether offer seq has landed whole. */
static RW_INLINE bool rw_offer_valid(const struct rw_offer *offer, uint32_t seq, uint64_t seed,
				     unsigned stride)
{
	uint64_t word = rw_word_read(&offer->head);
	struct rw_offer_head head;
	unsigned bytes;

	memcpy(&head, &word, sizeof(head));
	if (head.seq != seq)
		return false;
	bytes = rw_offer_bytes(head.count, rw_offer_lanes(head));
	return head.count - 1U < RW_MAX_RECVS && bytes < stride &&
	       rw_word_read(offer) == rw_offer_check(offer, seed, word, bytes);
}

/* The usual offer, of one buffer with one key, as the words that it is made of. */
struct rw_plain_offer {
	rw_word check;
	rw_word head;
	rw_word address;
	rw_word size_and_tag;
	rw_word credit_and_key;
};

/* Its head, but for the sequence number. */
static inline uint64_t rw_plain_head(uint32_t path)
{
	return (uint64_t)path << 48 | UINT64_C(0x0101) << 32;
}

static RW_INLINE uint64_t rw_plain_check(uint64_t seed, uint64_t head, uint64_t address,
					 uint64_t size_and_tag, uint64_t credit_and_key)
{
	return rw_mix(rw_mix(rw_mix(rw_mix(seed, head), address), size_and_tag), credit_and_key);
}

/* A credit is the number of receives ever posted on a path. */
static inline uint64_t rw_credit_word(uint64_t seed, uint32_t path, uint32_t credit)
{
	return rw_mix(seed, (uint64_t)path << 32 | credit) << 32 | credit;
}

/*
 * An immediate is: slot (5 bits), buffer (3), kind (2), value (22). Chunks arrive in any order and
 * byte_len may be 0, so the size of a cut message is spread over them.
 */
enum rw_chunk_kind {
	RW_CHUNK_WHOLE, /* value: the size */
	RW_CHUNK_PART,  /* the low bits of the message's size */
	RW_CHUNK_LAST,  /* its high bits, above the number of chunks */
	RW_CHUNK_BATCH, /* whole messages of one size and one offer: a bit for each buffer, above
			   the size */
};

#define RW_IMM_VALUE_BITS 22
#define RW_IMM_VALUE_MASK ((1U << RW_IMM_VALUE_BITS) - 1)
#define RW_IMM_PIECE_MASK (0x1fU << RW_IMM_VALUE_BITS) /* 0: all of the first buffer */
#define RW_IMM_BATCH_BITS 14
#define RW_MAX_BATCHED ((1U << RW_IMM_BATCH_BITS) - 1)
#define RW_IMM_COUNT_BITS 13 /* the count may wrap: far fewer are ever in flight */
#define RW_IMM_COUNT_MASK ((1U << RW_IMM_COUNT_BITS) - 1)

static RW_INLINE uint32_t rw_imm(uint32_t seq, unsigned buffer, enum rw_chunk_kind kind,
				 uint32_t value)
{
	return seq << 27 | buffer << 24 | (uint32_t)kind << RW_IMM_VALUE_BITS | value;
}

static inline uint32_t rw_last_value(uint32_t size, uint32_t chunks)
{
	return size >> RW_IMM_VALUE_BITS << RW_IMM_COUNT_BITS | (chunks & RW_IMM_COUNT_MASK);
}

static RW_INLINE unsigned rw_imm_slot(uint32_t imm)
{
	return imm >> 27;
}

static RW_INLINE unsigned rw_imm_buffer(uint32_t imm)
{
	return imm >> 24 & 7;
}

static RW_INLINE enum rw_chunk_kind rw_imm_kind(uint32_t imm)
{
	return (enum rw_chunk_kind)(imm >> RW_IMM_VALUE_BITS & 3);
}

/* Order of two counters that wrap. */
static RW_INLINE bool rw_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

#endif
