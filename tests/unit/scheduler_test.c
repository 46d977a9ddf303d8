/* How messages are cut and spread over paths of known rates. */
#include <stdlib.h>

#include "transport/net/offer.h"
#include "transport/path/scheduler.h"
#include "unit/unit.h"

#define MAX_PATHS 4

static struct rw_conn conn = { .schedule.measuring = true };
static struct rw_path storage[MAX_PATHS];
static struct rw_path *paths[MAX_PATHS];

/* Idle paths that have shown these rates, in Gbit/s. */
static void start(unsigned count, const unsigned *rates)
{
	conn.schedule.split_from = 2 * RW_SMALLEST_PIECE;
	conn.schedule.fair_rate = 1e9;
	conn.schedule.longest_chunk = 8 * RW_MIB;
	for (unsigned i = 0; i < count; i++) {
		storage[i] = (struct rw_path){ .conn = &conn,
					       .ends.speed = rates[i] * 1000,
					       .window.bytes = RW_GIB };
		paths[i] = &storage[i];
		rw_schedule_add(paths[i]);
	}
}

/* Returns the number of chunks. */
static unsigned spread(unsigned count, uint32_t size)
{
	unsigned chunks = 0;
	uint32_t left = size;
	struct rw_choices choices = { .paths = paths, .count = count };

	do {
		uint32_t length = left;
		struct rw_path *path = rw_schedule(&conn.schedule, &choices, &length, true);

		assert_non_null(path);
		assert_in_range(length, RW_MIN(size, RW_SMALLEST_PIECE), left);
		assert_true(length < conn.schedule.longest_chunk + RW_SMALLEST_PIECE);
		assert_true(length < RW_LONG_CHUNK || length == left || !(length % RW_CHUNK_BYTES));
		assert_int_equal((size - left) % 128, 0);
		rw_schedule_posting(&conn, path, length, &(uint64_t){ 0 });
		left -= length;
		chunks++;
	} while (left);
	return chunks;
}

static void every_cut_falls_on_a_line_and_leaves_no_sliver(void **state)
{
	unit_seed();
	for (int round = 0; round < 5000; round++) {
		unsigned count = 1 + random() % MAX_PATHS, rates[MAX_PATHS];

		for (unsigned i = 0; i < count; i++)
			rates[i] = 1 + random() % 800;
		start(count, rates);
		for (int message = 0; message < 3; message++)
			spread(count, random() % (4 * RW_MIB) >> random() % 12);
	}
}

static void one_path_takes_a_usual_message_whole(void **state)
{
	start(1, (unsigned[]){ 400 });
	assert_int_equal(spread(1, RW_MIB), 1);
	assert_int_equal(spread(1, 8 * RW_MIB), 1);
	assert_int_equal(spread(1, 20 * RW_MIB), 3);
}

static void a_long_chunk_counts_as_the_pieces_in_which_it_is_sent_again(void **state)
{
	unit_seed();
	for (int round = 0; round < 5000; round++) {
		uint32_t length = random() % 64 * RW_CHUNK_BYTES +
				  random() % 3 * RW_SMALLEST_PIECE + random() % 3 + RW_CHUNK_BYTES -
				  1;
		uint32_t pieces = 0;

		for (uint32_t left = length, piece; left; left -= piece, pieces++) {
			piece = rw_schedule_cut(left, RW_CHUNK_BYTES);
			assert_true(piece < RW_LONG_CHUNK);
		}
		assert_int_equal(rw_chunk_weight(length), pieces);
	}
}

static void a_message_behind_several_others_goes_whole_to_the_shorter_queue(void **state)
{
	start(2, (unsigned[]){ 400, 400 });
	paths[0]->estimate.queued = 4 * RW_MIB + 1;
	paths[1]->estimate.queued = 4 * RW_MIB;
	assert_int_equal(spread(2, RW_MIB), 1);
	assert_int_equal(paths[1]->estimate.queued, 5 * RW_MIB);
}

static void a_small_message_is_never_split(void **state)
{
	start(2, (unsigned[]){ 400, 400 });
	assert_int_equal(spread(2, 2 * RW_SMALLEST_PIECE - 1), 1);
}

static void paths_get_bytes_in_proportion_to_their_rates(void **state)
{
	start(2, (unsigned[]){ 400, 100 });
	assert_int_equal(spread(2, 1000 * 1024), 2);
	assert_in_range(paths[0]->estimate.queued, 799 * 1024, 801 * 1024);
}

static void a_slow_path_gets_no_long_chunk(void **state)
{
	start(2, (unsigned[]){ 400, 400 });
	assert_int_equal(spread(2, 8 * RW_MIB), 2);
	start(2, (unsigned[]){ 10, 10 });
	assert_int_equal(spread(2, 8 * RW_MIB), 8);
}

static void a_path_that_has_stopped_gets_nothing_more(void **state)
{
	start(2, (unsigned[]){ 400, 400 });
	paths[0]->estimate.queued = RW_MIB;
	for (int message = 0; message < 100; message++) {
		spread(2, RW_MIB / 2);
		paths[1]->estimate.queued = 0;
	}
	assert_int_equal(paths[0]->estimate.queued, RW_MIB);
}

static void a_chunk_that_is_sent_again_keeps_its_length(void **state)
{
	uint32_t length = RW_MIB;

	start(2, (unsigned[]){ 100, 400 });
	assert_ptr_equal(rw_schedule(&conn.schedule,
				     &(struct rw_choices){ .paths = paths, .count = 2 }, &length,
				     false),
			 paths[1]);
	assert_int_equal(length, RW_MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cut_falls_on_a_line_and_leaves_no_sliver),
		cmocka_unit_test(one_path_takes_a_usual_message_whole),
		cmocka_unit_test(a_long_chunk_counts_as_the_pieces_in_which_it_is_sent_again),
		cmocka_unit_test(a_message_behind_several_others_goes_whole_to_the_shorter_queue),
		cmocka_unit_test(a_small_message_is_never_split),
		cmocka_unit_test(paths_get_bytes_in_proportion_to_their_rates),
		cmocka_unit_test(a_slow_path_gets_no_long_chunk),
		cmocka_unit_test(a_path_that_has_stopped_gets_nothing_more),
		cmocka_unit_test(a_chunk_that_is_sent_again_keeps_its_length),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
