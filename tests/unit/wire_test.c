/* The codec, and the frames made with it. */
#include <errno.h>
#include <string.h>

#include "control/frame.h"
#include "control/wire.h"
#include "unit/link_rig.h"

static void numbers_are_big_endian(void **state)
{
	uint8_t bytes[14];
	struct rw_wire wire = rw_wire_writer(bytes, sizeof(bytes));
	uint64_t wide = 0;

	rw_wire_u16(&wire, &(uint16_t){ 0x0102 });
	rw_wire_u32(&wire, &(uint32_t){ 0x03040506 });
	rw_wire_u64(&wire, &(uint64_t){ 0x0708090a0b0c0d0e });
	assert_false(wire.bad);
	assert_memory_equal(bytes, "\1\2\3\4\5\6\7\10\11\12\13\14\15\16", 14);

	wire = rw_wire_reader(bytes, sizeof(bytes));
	rw_wire_u64(&wire, &wide);
	assert_int_equal(wide, 0x0102030405060708);
}

static void error_sticks_and_later_reads_give_zero(void **state)
{
	struct rw_wire wire = rw_wire_reader("\5\1\1", 3);
	uint8_t index = 9, next = 9;

	rw_wire_upto(&wire, &index, 4);
	rw_wire_u8(&wire, &next);
	assert_true(wire.bad);
	assert_int_equal(index, 0);
	assert_int_equal(next, 0);
}

static void writing_stops_at_the_end_of_the_buffer(void **state)
{
	uint8_t bytes[4] = { 0 };
	struct rw_wire wire = rw_wire_writer(bytes, 3);

	rw_wire_u32(&wire, &(uint32_t){ UINT32_MAX });
	assert_true(wire.bad);
	assert_int_equal(bytes[3], 0);
}

static void text_from_a_peer_is_bounded_and_printable(void **state)
{
	struct rw_wire wire = rw_wire_reader("\0\5a\n\0\377b", 7);
	char text[6];

	rw_wire_text(&wire, text, sizeof(text));
	assert_string_equal(text, "a???b");

	wire = rw_wire_reader("\0\6abcdef", 8);
	rw_wire_text(&wire, text, sizeof(text));
	assert_true(wire.bad);
	assert_string_equal(text, "");
}

static void frame_is_read_only_when_whole(void **state)
{
	struct rw_frame frame = { RW_FRAME_MESSAGE, UINT64_C(1) << 32, 7, (const uint8_t *)"abc",
				  3 };
	uint8_t bytes[RW_FRAME_HEADER + 3];
	struct rw_frame read;

	rw_frame_write(&frame, bytes);
	for (size_t size = 0; size < sizeof(bytes); size++)
		assert_int_equal(rw_frame_read(bytes, size, RW_MAX_FRAME, &read), 0);
	assert_int_equal(rw_frame_read(bytes, sizeof(bytes), RW_MAX_FRAME, &read), sizeof(bytes));
	assert_int_equal(read.sent, frame.sent);
	assert_memory_equal(read.payload, "abc", 3);
	assert_int_equal(rw_frame_read(bytes, 2, sizeof(bytes) - 1, &read), -EPROTO);
}

static void largest_hello_and_address_fit(void **state)
{
	struct rw_hello hello = { .other_count = RW_MAX_ENDPOINTS - 1 }, read;
	struct rw_link_address address;
	uint8_t bytes[RW_MAX_HELLO];
	size_t size;

	memset(hello.from.host, 'h', sizeof(hello.from.host) - 1);
	hello.others[RW_MAX_ENDPOINTS - 2].port = 7;
	size = rw_hello_write(&hello, bytes);
	assert_int_equal(rw_hello_read(bytes, size, &read), 0);
	assert_int_equal(read.others[RW_MAX_ENDPOINTS - 2].port, 7);
	assert_int_equal(rw_hello_read(bytes, size - 1, &read), -EPROTO);
	bytes[4]++;
	assert_int_equal(rw_hello_read(bytes, size, &read), -EPROTONOSUPPORT);

	rw_identity_write(&hello.from, &address);
	assert_int_equal(rw_identity_read(&address, &read.from), 0);
	assert_string_equal(read.from.host, hello.from.host);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_big_endian),
		cmocka_unit_test(error_sticks_and_later_reads_give_zero),
		cmocka_unit_test(writing_stops_at_the_end_of_the_buffer),
		cmocka_unit_test(text_from_a_peer_is_bounded_and_printable),
		cmocka_unit_test(frame_is_read_only_when_whole),
		cmocka_unit_test(largest_hello_and_address_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
