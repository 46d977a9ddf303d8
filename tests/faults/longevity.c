/* What runs out or wraps in a large or a long job: descriptors (F19) and counters (F27). */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "faults/faults.h"

#define DESCRIPTOR_LIMIT 1024
#define CONNECTIONS 2000
#define CYCLES 1000
#define BATCH 50

static void limit_descriptors(rlim_t limit)
{
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }), 0);
}

static bool poll_side(struct side *side, void *handle, void *listener)
{
	if (!side->comm && side->sends)
		check_ok(rw_net_connect(side->net, 0, handle, &side->comm));
	else if (!side->comm)
		check_ok(rw_net_accept(side->net, listener, &side->comm));
	return side->comm;
}

/* NCCL opens many at a time too. */
static void open_batch(struct end *end, struct side sides[BATCH])
{
	char handles[BATCH][NCCL_HANDLE_BYTES];
	void *listeners[BATCH] = { NULL };

	for (int i = 0; i < BATCH; i++) {
		sides[i] = (struct side){ end, &end->net, NULL, !end->rank, !end->rank };
		if (sides[i].sends) {
			hear(end, 1, handles[i], NCCL_HANDLE_BYTES);
		} else {
			check_ok(rw_net_listen(&end->net, 0, handles[i], &listeners[i]));
			tell(end, 0, handles[i], NCCL_HANDLE_BYTES);
		}
	}
	for (int made = 0; made < BATCH;) {
		const int before = made;

		guarded_while(made == before) {
			made = 0;
			for (int i = 0; i < BATCH; i++)
				made += poll_side(&sides[i], handles[i], listeners[i]);
		}
	}
	for (int i = 0; i < BATCH && end->rank; i++)
		check_ok(rw_net_close_listen(&end->net, listeners[i]));
	exchange(&sides[BATCH - 1], &(struct traffic){ .slot = 256 }, 2);
}

static void close_all(struct side *sides, int count)
{
	barrier(sides->end);
	for (int i = 0; i < count; i++)
		side_close(&sides[i]);
}

static void f19_connections_take_no_descriptors(struct end *end)
{
	struct side *sides = test_alloc(CONNECTIONS * sizeof(*sides));
	int descriptors;

	limit_descriptors(DESCRIPTOR_LIMIT);
	open_batch(end, sides);
	descriptors = census_take(end).descriptors;
	for (int made = BATCH; made < CONNECTIONS; made += BATCH)
		open_batch(end, sides + made);
	assert_in_range(census_take(end).descriptors, 0, descriptors + 8);
	exchange(&sides[0], &(struct traffic){ .slot = 256 }, 8);
	close_all(sides, CONNECTIONS);
	free(sides);
}

static void f19_opening_and_closing_leaves_nothing_behind(struct end *end)
{
	struct side sides[BATCH];
	struct census first = { 0 };

	for (int cycles = 0; cycles <= CYCLES; cycles += BATCH) {
		open_batch(end, sides);
		close_all(sides, BATCH);
		if (cycles)
			continue;
		fault_together(end, "clock 1000 for=30s");
		test_sleep(30 * RW_SEC);
		wait_until(!sim_count(end, NULL).live_qps);
		first = census_take(end);
		barrier(end);
	}
	fault_together(end, "clock 100");
	census_expect(end, &first);
}

/* The watch for drains opens folders and /proc for a moment, which would leave one free. */
static bool take_every_descriptor(int *hoard, int *held, int limit)
{
	struct stat status, proc;

	assert_int_equal(stat("/proc/self", &proc), 0);
	while ((hoard[*held] = open("/dev/null", O_RDONLY)) >= 0)
		++*held;
	for (int fd = 0; fd < limit; fd++)
		if (fstat(fd, &status) || S_ISDIR(status.st_mode) || status.st_dev == proc.st_dev)
			return false;
	return true;
}

static void f19_running_out_of_descriptors_is_explained(struct end *end)
{
	const bool victim = end->rank == case_of(end)->number;
	char handle[NCCL_HANDLE_BYTES];
	int hoard[100], held = 0;
	struct side side;
	struct feed feed;
	void *listener;

	check_ok(rw_net_listen(&end->net, 0, handle, &listener));
	if (victim) {
		limit_descriptors(RW_ARRAY_SIZE(hoard));
		wait_until(take_every_descriptor(hoard, &held, RW_ARRAY_SIZE(hoard)));
	}
	fault_together(end, "clock 100");
	if (end->rank == 0)
		assert_true(side_try_connect(end, 1, 0, &side));
	else
		tell(end, 0, handle, sizeof(handle));
	fault_together(end, "clock 10");
	if (victim)
		expect_lines(end->rank, NCCL_LOG_WARN, "100 descriptors|RLIMIT_NOFILE|ulimit -n", 1,
			     2);
	while (held)
		close(hoard[--held]);
	barrier(end);
	check_ok(rw_net_close_listen(&end->net, listener));
	feed_open(end, &feed);
	feed_close(&feed);
}

/*
 * The receiver writes sequence numbers into the sender's registered memory. Counts the words there
 * that lie in a range, which needs no knowledge of the layout.
 */
__attribute__((no_sanitize("address", "thread"))) static int
count_numbers(struct end *end, const struct buffer *payload, uint32_t first, uint32_t span)
{
	struct rw_sim_mr_info mr;
	int count = 0;

	for (uint32_t cursor = 0; !end->sim->next_mr(&cursor, &mr);) {
		if (mr.process != getpid() || mr.iova == (uintptr_t)payload->data)
			continue;
		for (uint64_t at = 0; at < mr.length; at += 8)
			count += *(const volatile uint32_t *)(mr.iova + at) - first < span;
	}
	return count;
}

/* Whether the connection has begun just below the wrap. The sender looks, and tells the receiver.
 */
static bool starts_below(struct feed *feed, uint32_t wrap)
{
	bool below;

	if (feed->side.sends) {
		below = count_numbers(feed->end, &feed->stream->driver.buffer, wrap - 2000, 1990) >=
			4;
		tell(feed->end, 1, &below, sizeof(below));
	} else {
		hear(feed->end, 0, &below, sizeof(below));
	}
	return below;
}

/* Each connection starts its counters at random, just below 2^31 or just below 2^32. */
static void f27_counters_wrap(struct end *end)
{
	const struct fault_case *test = case_of(end);
	const uint32_t wrap = (uint32_t)(UINT64_C(1) << test->number);
	struct feed feed;

	for (int tries = 0;; tries++) {
		check(tries < 64, "no connection starts below 2^%d", test->number);
		check_ok(rw_net_init(&end->net));
		feed_open(end, &feed);
		if (starts_below(&feed, wrap))
			break;
		feed_close(&feed);
		check_ok(rw_net_finalize(&end->net));
	}
	if (test->fault)
		fault_together(end, test->fault);
	check_ok(stream_run(feed.stream, test->fault ? 2500 : 10000));
	if (feed.side.sends)
		assert_true(count_numbers(end, &feed.stream->driver.buffer, wrap + 400, 10000) >=
			    32);
	assert_true(!test->fault || sim_count(end, "*").faults_fired > 8);
	feed_close(&feed);
	check_ok(rw_net_finalize(&end->net));
}

#define WRAP \
	.oldest_abi = 11, .own_init = true, .traffic = { .slot = 200, .least = 100, .depth = 32 }
#define ERRORS_AROUND_THE_WRAP .fault = "error a:mlx5_0 12 after=12K times=16"

const struct fault_case longevity_cases[] = {
	FAULT_CASE(f19_connections_take_no_descriptors, "2000 under a limit of 1024", ONE_NIC,
		   .not_striped = true),
	FAULT_CASE(f19_opening_and_closing_leaves_nothing_behind, "1000 times", ONE_NIC,
		   .not_striped = true),
	FAULT_CASE(f19_running_out_of_descriptors_is_explained, "at the sender", ONE_NIC,
		   "NCCL_RAILWEAVE_GRACE_SECONDS=8", .not_striped = true, .number = 0),
	FAULT_CASE(f19_running_out_of_descriptors_is_explained, "at the receiver", ONE_NIC,
		   "NCCL_RAILWEAVE_GRACE_SECONDS=8", .not_striped = true, .number = 1),
	FAULT_CASE(f27_counters_wrap, "at 2^31", ONE_NIC, WRAP, .number = 31),
	FAULT_CASE(f27_counters_wrap, "at 2^32", ONE_NIC, WRAP, .number = 32),
	FAULT_CASE(f27_counters_wrap, "at 2^31 among failovers", ONE_NIC, WRAP,
		   ERRORS_AROUND_THE_WRAP, .not_striped = true, .number = 31),
	FAULT_CASE(f27_counters_wrap, "at 2^32 among failovers", ONE_NIC, WRAP,
		   ERRORS_AROUND_THE_WRAP, .not_striped = true, .number = 32),
	{ NULL },
};
