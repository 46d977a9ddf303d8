/*
 * What a chunk tells the receiver. Its immediate is: slot (5 bits), buffer (3), kind (2), value
 * (22). Chunks arrive in any order and byte_len may be 0, so the size of a cut message is spread
 * over them, and the last says how many there are.
 *
 * A long chunk or a batch needs more room, so it is listed: its last write puts an entry for each
 * message into the ring's list for that slot. A send has the entry of its turn among the offer's
 * sends, so no two write the same one.
 */
#ifndef RW_TRANSPORT_NET_IMMEDIATE_H
#define RW_TRANSPORT_NET_IMMEDIATE_H

#include "base/compiler.h"
#include "transport/path/ring.h"

enum rw_chunk_kind {
	RW_CHUNK_WHOLE,  /* value: the size */
	RW_CHUNK_PART,   /* the low bits of the message's size */
	RW_CHUNK_LAST,   /* its high bits, above the number of chunks */
	RW_CHUNK_LISTED, /* see rw_imm_whole() and rw_imm_long_piece() */
};

#define RW_IMM_VALUE_BITS 22
#define RW_IMM_VALUE_MASK ((1U << RW_IMM_VALUE_BITS) - 1)
#define RW_IMM_PIECE_MASK (0x1fU << RW_IMM_VALUE_BITS) /* 0: all of the first buffer */
#define RW_IMM_COUNT_BITS 13 /* the count may wrap: far fewer are ever in flight */
#define RW_IMM_COUNT_MASK ((1U << RW_IMM_COUNT_BITS) - 1)
#define RW_IMM_LONG_PIECE 32U
#define RW_IMM_LENGTH_UNIT (128U << 10)

/* An entry is the buffer, above the low bits of the message's size. */
#define RW_ENTRY_SIZE_BITS 29
#define RW_ENTRY_SIZE_MASK ((1U << RW_ENTRY_SIZE_BITS) - 1)

/* What any chunk says of one message. */
struct rw_piece {
	unsigned buffer;
	uint32_t size;    /* some bits of it, or all */
	uint16_t balance; /* the other chunks that it announces, or less the ones that it counts as
			   */
	bool last;
};

static RW_INLINE uint32_t rw_imm(uint32_t seq, unsigned buffer, enum rw_chunk_kind kind,
				 uint32_t value)
{
	return seq << 27 | buffer << 24 | (uint32_t)kind << RW_IMM_VALUE_BITS | value;
}

static inline uint32_t rw_last_value(uint32_t size, uint32_t chunks)
{
	return size >> RW_IMM_VALUE_BITS << RW_IMM_COUNT_BITS | (chunks & RW_IMM_COUNT_MASK);
}

static RW_INLINE uint32_t rw_list_entry(unsigned buffer, uint32_t size)
{
	return buffer << RW_ENTRY_SIZE_BITS | (size & RW_ENTRY_SIZE_MASK);
}

/* A listed chunk has its first entry in place of the buffer. This is so many whole messages. */
static RW_INLINE uint32_t rw_imm_whole(uint32_t seq, unsigned first, unsigned entries)
{
	return rw_imm(seq, first, RW_CHUNK_LISTED, entries);
}

/*
 * From the low end: its length in units (5 bits, which is enough where there are several paths), a
 * set bit, the size's high bits (2), whether it is the last (1), and the balance.
 */
static RW_INLINE uint32_t rw_imm_long_piece(uint32_t seq, unsigned entry, struct rw_piece piece,
					    uint32_t length)
{
	return rw_imm(seq, entry, RW_CHUNK_LISTED,
		      (piece.balance & RW_IMM_COUNT_MASK) << 9 | (unsigned)piece.last << 8 |
			      piece.size >> RW_ENTRY_SIZE_BITS << 6 | RW_IMM_LONG_PIECE |
			      RW_MIN(length / RW_IMM_LENGTH_UNIT, RW_IMM_LONG_PIECE - 1));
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

/* Of a listed chunk: its messages, or else its length in units. */
static RW_INLINE unsigned rw_imm_amount(uint32_t imm)
{
	return imm % RW_IMM_LONG_PIECE;
}

/* Of a chunk that is not listed. */
static RW_INLINE struct rw_piece rw_imm_piece(uint32_t imm)
{
	uint32_t value = imm & RW_IMM_VALUE_MASK;

	if (rw_imm_kind(imm) == RW_CHUNK_WHOLE)
		return (struct rw_piece){ rw_imm_buffer(imm), value, 0, true };
	if (rw_imm_kind(imm) == RW_CHUNK_PART)
		return (struct rw_piece){ rw_imm_buffer(imm), value, UINT16_MAX, false };
	return (struct rw_piece){ rw_imm_buffer(imm),
				  value >> RW_IMM_COUNT_BITS << RW_IMM_VALUE_BITS,
				  (uint16_t)(value - 1), true };
}

static RW_INLINE struct rw_piece rw_listed_piece(uint32_t imm, uint32_t entry)
{
	return (struct rw_piece){ entry >> RW_ENTRY_SIZE_BITS,
				  (imm >> 6 & 3) << RW_ENTRY_SIZE_BITS |
					  (entry & RW_ENTRY_SIZE_MASK),
				  imm >> 9 & RW_IMM_COUNT_MASK, imm >> 8 & 1 };
}

#endif
