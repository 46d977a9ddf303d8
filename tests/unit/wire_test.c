/* The codec, and the frames and messages made with it. */
#include <errno.h>
#include <string.h>

#include "control/frame.h"
#include "control/wire.h"
#include "transport/path/message.h"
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

static bool can_be_read(const uint8_t *bytes, size_t size, struct rw_message *message)
{
	struct rw_wire wire = rw_wire_reader(bytes, size);

	memset(message, 0, sizeof(*message));
	return rw_message_code(&wire, message);
}

/* As the peer reads it. It must take no other length. */
static struct rw_message carry(struct rw_message message)
{
	uint8_t bytes[RW_LINK_MAX_MESSAGE] = { 0 };
	struct rw_wire wire = rw_wire_writer(bytes, sizeof(bytes));
	struct rw_message read;

	assert_true(rw_message_code(&wire, &message));
	for (size_t size = 0; size < wire.used; size++)
		assert_false(can_be_read(bytes, size, &read));
	assert_false(can_be_read(bytes, wire.used + 1, &read));
	assert_true(can_be_read(bytes, wire.used, &read));
	assert_int_equal(read.type, message.type);
	return read;
}

static void counts_planes_and_borrowing_reach_the_peer(void **state)
{
	struct rw_message read;

	read = carry((struct rw_message){ .type = RW_MSG_FENCE, .chunks = 9, .completed = 7 });
	assert_int_equal(read.chunks, 9);
	assert_int_equal(read.completed, 7);

	read = carry((struct rw_message){ .type = RW_MSG_OFFERED, .chunks = UINT32_MAX });
	assert_int_equal(read.chunks, UINT32_MAX);

	read = carry((struct rw_message){ .type = RW_MSG_PORT, .port.about.plane = -1 });
	assert_true(read.port.about.plane == -1);

	read = carry((struct rw_message){ .type = RW_MSG_OPEN,
					  .open = { .borrows = true, .from_port = 3 } });
	assert_true(read.open.borrows);
	assert_int_equal(read.open.from_port, 3);
}

static void lifeline_messages_reach_the_peer(void **state)
{
	static const uint8_t types[] = { RW_MSG_LINE_OPEN, RW_MSG_LINE_OPENED, RW_MSG_LINE_DROP };
	static struct rw_message sent = {
		.line = { .id = UINT64_MAX - 1,
			  .qp = { .qpn = 2, .psn = 3, .mtu = IBV_MTU_1024 },
			  .address = UINT64_MAX - 4,
			  .key = 5,
			  .port = RW_MAX_PORTS - 1,
			  .gid = { .raw[15] = 6, .index = 7, .roce_version = 2 } },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(types); i++) {
		struct rw_message read;

		sent.type = types[i];
		read = carry(sent);
		assert_int_equal(read.line.id, sent.line.id);
		assert_int_equal(read.line.qp.qpn, 2);
		assert_int_equal(read.line.qp.psn, 3);
		assert_int_equal(read.line.qp.mtu, IBV_MTU_1024);
		assert_int_equal(read.line.address, sent.line.address);
		assert_int_equal(read.line.key, 5);
		assert_int_equal(read.line.port, RW_MAX_PORTS - 1);
		assert_memory_equal(read.line.gid.raw, sent.line.gid.raw, 16);
		assert_int_equal(read.line.gid.index, 7);
		assert_int_equal(read.line.gid.roce_version, 2);
	}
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
		cmocka_unit_test(counts_planes_and_borrowing_reach_the_peer),
		cmocka_unit_test(lifeline_messages_reach_the_peer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
