/* What travels by RDMA besides the payload: offers, credits and immediates. */
#include <stdlib.h>

#include "transport/net/arrival.h"
#include "unit/unit.h"

#define ROUNDS 20000
#define SEED UINT64_C(0x1234567890abcdef)

struct slot {
	rw_word words[64];
};

static uint64_t random_word(void)
{
	return (uint64_t)random() << 40 ^ (uint64_t)random() << 20 ^ (uint64_t)random();
}

static bool valid(const struct slot *slot, uint32_t seq)
{
	const struct rw_ring ring = { .seed = SEED, .stride = rw_ring_stride(RW_MAX_MEMBERS) };

	return rw_offer_valid((const struct rw_offer *)slot, seq, &ring);
}

/* Like a real successor, it keeps most of what the slot held. Returns its size. */
static unsigned rewrite(struct slot *slot, uint32_t seq, unsigned count, unsigned rkeys)
{
	struct rw_offer *offer = (struct rw_offer *)slot;
	struct rw_shape shape = { count, rkeys };
	unsigned bytes = rw_offer_bytes(shape);

	offer->head = rw_head(seq, count, rkeys, 0, 1);
	for (unsigned i = 2; i < bytes / 8; i++)
		if (random() % 2)
			slot->words[i] ^=
				random() % 2 ? random_word() : UINT64_C(1) << random() % 24;
	offer->check = rw_offer_check(offer, SEED, offer->head, shape, false);
	return bytes;
}

static void an_offer_is_valid_only_when_every_byte_has_landed(void **state)
{
	struct slot landed = { 0 }, written = { 0 };
	uint32_t seq = UINT32_MAX - 1000;

	unit_seed();
	for (int round = 0; round < ROUNDS / 10; round++, seq += RW_RING_SLOTS) {
		unsigned count = random() % 2 ? 1 : 1 + random() % RW_MAX_RECVS;
		unsigned bytes = rewrite(&written, seq, count, 1 + random() % RW_KEY_SLOTS);
		unsigned order[sizeof(written)];

		for (unsigned i = 0; i < bytes; i++) {
			unsigned j = random() % (i + 1);

			order[i] = j < i ? order[j] : i;
			order[j] = i;
		}
		for (unsigned i = 0; i < bytes; i++) {
			assert_int_equal(valid(&landed, seq), !memcmp(&landed, &written, bytes));
			((char *)&landed)[order[i]] = ((char *)&written)[order[i]];
		}
		assert_true(valid(&landed, seq));
		assert_false(valid(&landed, seq + RW_RING_SLOTS));
	}
}

static void an_offer_of_another_connection_is_not_valid(void **state)
{
	const struct rw_ring other = { .seed = SEED + 1, .stride = rw_ring_stride(1) };
	struct slot slot = { 0 };

	rewrite(&slot, 7, 1, 1);
	assert_true(valid(&slot, 7));
	assert_false(rw_offer_valid((struct rw_offer *)&slot, 7, &other));
}

static void an_offer_is_laid_out_as_documented(void **state)
{
	struct slot slot = { { 0, UINT64_C(0x0005210100000009), 0x1000,
			       UINT64_C(0xfffffffd00000200), UINT64_C(0xabc00000040) } };
	struct rw_offer *offer = (struct rw_offer *)&slot;
	struct rw_shape shape = rw_head_shape(offer->head);

	assert_int_equal(offer->head, rw_head(9, 1, 1, 2, 0x30005));
	assert_int_equal(rw_offer_bytes(shape), 40);
	assert_true(rw_head_credits(offer->head, 0x30005));
	assert_true(rw_head_grants(offer->head, 1) && !rw_head_grants(offer->head, 0));
	assert_int_equal(offer->buffers[0].address, 0x1000);
	assert_int_equal(offer->buffers[0].size, 512);
	assert_int_equal(offer->buffers[0].tag, -3);
	assert_int_equal(*rw_offer_credit(offer, shape), 64);
	assert_int_equal(rw_offer_rkeys(offer, shape, 0)[0], 0xabc);
}

static void the_largest_offer_leaves_room_for_a_credit(void **state)
{
	for (unsigned members = 1; members <= RW_MAX_MEMBERS; members++) {
		unsigned stride = rw_ring_stride(members);

		assert_true(rw_offer_bytes((struct rw_shape){ RW_MAX_RECVS,
							      members + RW_BORROWED_SLOTS }) +
				    8 <=
			    stride);
		assert_true(stride <= RW_SCRATCH_BYTES); /* a probe reads that much */
		assert_true((size_t)stride * RW_RING_SLOTS <= RW_BLOCK_MAX_BYTES);
	}
}

static void a_credit_for_an_earlier_path_in_the_slot_is_not_valid(void **state)
{
	for (uint32_t credit = 64; credit < ROUNDS; credit++) {
		assert_int_equal((uint32_t)rw_credit_word(SEED, 1, credit), credit);
		assert_int_not_equal(rw_credit_word(SEED, 1, credit),
				     rw_credit_word(SEED, 2, credit));
	}
}

/* Chunks overtake each other by up to a few windows, as they do over several paths. */
static void deliver_in_pieces(uint32_t size, uint32_t chunks)
{
	static struct rw_recv_comm receiver = { .comm.conn.members = 1 };
	static struct rw_path path = { .conn = &receiver.comm.conn, .keys.local_bit = 1 };
	struct rw_recv recv = {
		.request = { .state = RW_REQUEST_RECEIVING, .count = 1, .sizes = { -1 } },
	};
	uint32_t last_at = chunks - 1 - random() % RW_MIN(chunks, RW_MAX_PATHS * RW_MAX_CHUNKS);

	receiver.open[3] = &recv;
	for (uint32_t i = 0; i < chunks; i++) {
		assert_int_equal(rw_request_state(&recv.request), RW_REQUEST_RECEIVING);
		rw_arrival_take_chunk(
			&path,
			i == last_at ? rw_imm(3, 0, RW_CHUNK_LAST, rw_last_value(size, chunks))
				     : rw_imm(3, 0, RW_CHUNK_PART, size & RW_IMM_VALUE_MASK),
			0);
	}
	assert_int_equal(rw_request_state(&recv.request), RW_REQUEST_DONE);
	assert_int_equal(recv.request.sizes[0], size);
}

static void a_cut_message_is_done_at_its_final_chunk_whichever_that_is(void **state)
{
	unit_seed();
	for (int round = 0; round < ROUNDS / 10; round++)
		deliver_in_pieces(random(), 2 + random() % 100);
}

static void the_count_of_chunks_may_wrap(void **state)
{
	unit_seed();
	for (uint32_t turns = 1; turns <= 16; turns++)
		for (int off = -2; off <= 2; off++)
			deliver_in_pieces(RW_MAX_MESSAGE, (turns << RW_IMM_COUNT_BITS) + off);
}

static void a_listed_piece_is_read_as_it_was_written(void **state)
{
	unit_seed();
	for (int round = 0; round < ROUNDS; round++) {
		struct rw_piece piece = { random() % RW_MAX_RECVS, random(),
					  random() & RW_IMM_COUNT_MASK, random() % 2 };
		unsigned first = random() % RW_MAX_RECVS, length = random() % (8 * RW_MIB);
		uint32_t imm = rw_imm_long_piece(round, first, piece, length);
		struct rw_piece read =
			rw_listed_piece(imm, rw_list_entry(piece.buffer, piece.size));

		assert_int_equal(rw_imm_kind(imm), RW_CHUNK_LISTED);
		assert_int_equal(rw_imm_slot(imm), round % RW_RING_SLOTS);
		assert_int_equal(rw_imm_buffer(imm), first);
		assert_true(imm & RW_IMM_LONG_PIECE);
		assert_int_equal(rw_imm_amount(imm), RW_MIN(length / RW_IMM_LENGTH_UNIT, 31));
		assert_int_equal(read.buffer, piece.buffer);
		assert_int_equal(read.size, piece.size);
		assert_int_equal(read.balance, piece.balance);
		assert_int_equal(read.last, piece.last);
	}
}

static void each_path_is_credited_with_its_own_long_piece(void **state)
{
	static rw_ring_lists lists;
	static struct rw_recv_comm receiver = { .comm.conn = { .members = 1,
							       .ring.lists = lists } };
	static struct rw_path first = { .conn = &receiver.comm.conn },
			      second = { .conn = &receiver.comm.conn };
	const uint32_t size = 5 * RW_MIB;
	struct rw_recv recv = { .request = { .state = RW_REQUEST_RECEIVING, .count = 1 } };

	receiver.open[3] = &recv;
	lists[3][0] = rw_list_entry(0, size);
	rw_arrival_take_chunk(
		&second, rw_imm_long_piece(3, 0, (struct rw_piece){ 0, size, 2, true }, 3 * RW_MIB),
		4);
	assert_int_equal(rw_request_state(&recv.request), RW_REQUEST_RECEIVING);
	rw_arrival_take_chunk(
		&first,
		rw_imm_long_piece(3, 0, (struct rw_piece){ 0, size, -2, false }, 2 * RW_MIB), 4);
	assert_int_equal(rw_request_state(&recv.request), RW_REQUEST_DONE);
	assert_int_equal(first.window.bytes, 2 * RW_MIB);
	assert_int_equal(second.window.bytes, 3 * RW_MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_offer_is_valid_only_when_every_byte_has_landed),
		cmocka_unit_test(an_offer_of_another_connection_is_not_valid),
		cmocka_unit_test(an_offer_is_laid_out_as_documented),
		cmocka_unit_test(the_largest_offer_leaves_room_for_a_credit),
		cmocka_unit_test(a_credit_for_an_earlier_path_in_the_slot_is_not_valid),
		cmocka_unit_test(a_cut_message_is_done_at_its_final_chunk_whichever_that_is),
		cmocka_unit_test(the_count_of_chunks_may_wrap),
		cmocka_unit_test(a_listed_piece_is_read_as_it_was_written),
		cmocka_unit_test(each_path_is_credited_with_its_own_long_piece),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
