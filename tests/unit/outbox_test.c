/* A link's outbox: what a relay copies from it, and what it does while malloc fails. */
#include <errno.h>
#include <string.h>

#include "control/outbox.h"
#include "unit/link_rig.h"

#define PAYLOAD 1005
#define FRAME ((size_t)RW_FRAME_HEADER + PAYLOAD)
#define SPARES 4
#define FRAMES_IN_A_SPARE (16 * RW_KIB / FRAME)

static bool no_memory;

/* The linker puts the one in malloc's place, and makes the other malloc. */
void *failing_malloc(size_t size) __asm__("__wrap_malloc");
void *real_malloc(size_t size) __asm__("__real_malloc");

void *failing_malloc(size_t size)
{
	return no_memory ? NULL : real_malloc(size);
}

static int restore_memory(void **state)
{
	no_memory = false;
	return 0;
}

static int append(struct rw_outbox *outbox, unsigned number)
{
	uint8_t payload[PAYLOAD];

	memset(payload, (int)number, sizeof(payload));
	return rw_outbox_append(
		outbox, &(struct rw_frame){ RW_FRAME_MESSAGE, number, 0, payload, PAYLOAD });
}

static void expect_oldest(struct rw_outbox *outbox, unsigned first, unsigned last)
{
	uint8_t payload[RW_LINK_MAX_MESSAGE], expected[PAYLOAD];

	for (unsigned number = first; number <= last; number++) {
		memset(expected, (int)number, sizeof(expected));
		assert_int_equal(rw_outbox_take(outbox, payload), PAYLOAD);
		assert_memory_equal(payload, expected, PAYLOAD);
	}
}

static void copy_has_whole_unacknowledged_messages_and_takes_none(void **state)
{
	struct rw_outbox outbox = { 0 };
	uint8_t bytes[4 * FRAME];
	struct rw_frame frame;

	for (unsigned number = 1; number <= 5; number++) {
		struct rw_frame ping = { .kind = RW_FRAME_PING, .sent = number };

		assert_int_equal(append(&outbox, number), 0);
		assert_int_equal(rw_outbox_append(&outbox, &ping), 0);
	}
	assert_int_equal(rw_outbox_copy(&outbox, 5, bytes, sizeof(bytes)), 0);
	assert_int_equal(rw_outbox_copy(&outbox, 2, bytes, sizeof(bytes)), 3 * FRAME);
	assert_int_equal(rw_outbox_copy(&outbox, 1, bytes, 3 * FRAME - 1), 2 * FRAME);
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(rw_frame_read(bytes + i * FRAME, FRAME, RW_MAX_FRAME, &frame),
				 FRAME);
		assert_int_equal(frame.sent, 2 + i);
	}
	expect_oldest(&outbox, 1, 1);
	rw_outbox_clear(&outbox);
}

static void without_memory_four_outboxes_get_a_spare_until_they_are_empty(void **state)
{
	struct rw_outbox outboxes[SPARES + 1] = { 0 };

	no_memory = true;
	for (unsigned i = 0; i < SPARES; i++)
		assert_int_equal(append(&outboxes[i], i), 0);
	assert_int_equal(append(&outboxes[SPARES], SPARES), -ENOMEM);
	expect_oldest(&outboxes[0], 0, 0);
	assert_int_equal(append(&outboxes[SPARES], SPARES), 0);
	for (unsigned i = 1; i <= SPARES; i++)
		expect_oldest(&outboxes[i], i, i);
}

static void messages_move_to_a_spare_and_back(void **state)
{
	struct rw_outbox outbox = { 0 }, others[SPARES] = { 0 };

	assert_int_equal(append(&outbox, 1), 0);
	no_memory = true;
	for (unsigned number = 2; number <= FRAMES_IN_A_SPARE; number++)
		assert_int_equal(append(&outbox, number), 0);
	assert_int_equal(append(&outbox, FRAMES_IN_A_SPARE + 1), -ENOMEM);
	no_memory = false;
	assert_int_equal(append(&outbox, FRAMES_IN_A_SPARE + 1), 0);

	no_memory = true;
	for (unsigned i = 0; i < SPARES; i++)
		assert_int_equal(append(&others[i], 0), 0);
	for (unsigned i = 0; i < SPARES; i++)
		rw_outbox_clear(&others[i]);
	expect_oldest(&outbox, 1, FRAMES_IN_A_SPARE + 1);
}

static void with_no_spare_left_the_room_of_dropped_frames_is_used(void **state)
{
	struct rw_outbox outbox = { 0 }, others[SPARES] = { 0 };

	assert_int_equal(append(&outbox, 1), 0);
	no_memory = true;
	for (unsigned i = 0; i < SPARES; i++)
		assert_int_equal(append(&others[i], 0), 0);
	for (unsigned number = 2; number < 100; number++) {
		assert_int_equal(append(&outbox, number), 0);
		assert_int_equal(append(&outbox, number + 1), -ENOMEM);
		expect_oldest(&outbox, number - 1, number - 1);
	}
	expect_oldest(&outbox, 99, 99);
	for (unsigned i = 0; i < SPARES; i++)
		rw_outbox_clear(&others[i]);
}

#define TEST(name) cmocka_unit_test_teardown(name, restore_memory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(copy_has_whole_unacknowledged_messages_and_takes_none),
		TEST(without_memory_four_outboxes_get_a_spare_until_they_are_empty),
		TEST(messages_move_to_a_spare_and_back),
		TEST(with_no_spare_left_the_room_of_dropped_frames_is_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
