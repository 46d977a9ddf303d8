/* A port or a NIC fails where there is another: F5, F7 and F26. */
#include <string.h>
#include <time.h>

#include "faults/faults.h"

static bool a_path_uses_gid(struct end *end, const char *port, int index)
{
	struct rw_sim_qp_info qp;

	for (uint32_t cursor = 0; !end->sim->next_qp(&cursor, &qp);) {
		if (!strncmp(qp.port, port, strlen(port)) && qp.attr.qp_state == IBV_QPS_RTS &&
		    qp.attr.ah_attr.grh.sgid_index == index)
			return true;
	}
	return false;
}

/* F5: one of two fused ports drops, and its address comes back late and at another index. */
static void f5_a_moved_gid_is_found_again(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	feed_until_used(&feed, test->port);
	assert_true(a_path_uses_gid(end, test->port, 3));
	barrier(end);
	feed_survive(&feed, test->fault);
	fault_together(end, test->second_fault);
	feed_until_used(&feed, test->port);
	feed_until_used(&feed, test->other_port);
	assert_true(a_path_uses_gid(end, test->port, test->number));
	feed_close(&feed);
}

/* F7: an unfused port fails with sends in flight. other_port had carried nothing. */
static void f7_a_neighbouring_port_takes_over(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	assert_int_equal(port_bytes(end, test->other_port), 0);
	barrier(end);
	feed_survive(&feed, test->fault);
	feed_until_used(&feed, test->other_port);
	assert_true(sim_count(end, "*").packets_dropped);
	feed_close(&feed);
}

static void traffic_returns_to_its_home_port(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	feed_survive(&feed, test->fault);
	feed_until_used(&feed, test->other_port);
	fault_together(end, test->second_fault);
	fault_together(end, "clock 50");
	feed_until_used(&feed, test->port);
	feed_until_unused(&feed, test->other_port);
	feed_close(&feed);
}

/* Queue pair numbers are reused, so a late packet may meet a new queue pair instead of none. */
static uint64_t packets_without_their_path(struct end *end)
{
	const struct rw_sim_counters counters = sim_count(end, "*");

	return counters.packets_dropped + counters.packets_strayed;
}

/* The old path's packets are delivered when their buffers hold later messages, or none. */
static void packets_of_a_fenced_path_never_land(struct end *end)
{
	struct feed feed;
	uint64_t before;

	feed_open(end, &feed);
	feed_survive(&feed, case_of(end)->fault);
	feed_until_logged(&feed, OUTAGE_BEGUN, 1);
	wait_until(sim_count(end, "a").destroy_qp && sim_count(end, "b").destroy_qp);
	before = packets_without_their_path(end);
	fault_together(end, "heal b:mlx5_0");
	wait_until(packets_without_their_path(end) > before);
	check_ok(stream_run(feed.stream, 12));
	feed_close(&feed);
}

/* Gives the fault with work in flight, whichever port that is on. */
static void strike(struct feed *feed, const char *fault)
{
	bool progress = false;

	stream_allow(feed->stream, 12);
	guarded_while(!progress)
		check_ok(stream_poll(feed->stream, &progress));
	if (feed->side.sends)
		give_fault(feed->end, "%s", fault);
	check_ok(streams_drain(&feed->stream, 1));
}

static void two_rails_are_cut_in_turn(struct end *end)
{
	static const char *const turns[][3] = {
		{ "down a:mlx5_0", "a:mlx5_1", "up a:mlx5_0" },
		{ "down a:mlx5_1", "a:mlx5_0", "up a:mlx5_1" },
		{ "drop b:mlx5_0", "b:mlx5_1", "heal b:mlx5_0" },
		{ "drop b:mlx5_1", "b:mlx5_0", "heal b:mlx5_1" },
	};
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, "clock 50");
	for (size_t i = 0; i < RW_ARRAY_SIZE(turns); i++) {
		strike(&feed, turns[i][0]);
		feed_until_used(&feed, turns[i][1]);
		fault_together(end, turns[i][2]);
	}
	feed_close(&feed);
}

static uint64_t cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * RW_SEC + (uint64_t)time.tv_nsec;
}

/* A thread that spins uses every stretch of real time; background work ends. */
static void wait_until_no_thread_spins(void)
{
	uint64_t used = UINT64_MAX;

	guarded_while(used > 4 * RW_MSEC) {
		used = cpu_time();
		real_sleep(40 * RW_MSEC);
		used = cpu_time() - used;
	}
}

/* F26: IBV_EVENT_DEVICE_FATAL, after which every verb on that NIC fails. */
static void f26_another_nic_takes_over_from_a_dead_one(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	if (test->number) {
		fault_together(end, test->fault);
		wait_until(logs_find(1, ANY_LEVEL, "IBV_EVENT_DEVICE_FATAL"));
	} else {
		feed_survive(&feed, test->fault);
	}
	feed_until_used(&feed, test->other_port);
	feed_close(&feed);

	/* NCCL still asks for the dead device. */
	feed_open(end, &feed);
	feed_close(&feed);
	wait_until_no_thread_spins();

	/* A failed verb may be seen, and the outage logged, before the event is. */
	expect_lines(0, NCCL_LOG_WARN, OUTAGE_BEGUN "|mlx5_0", 1, 4);
	expect_logged(ANY_END, "IBV_EVENT_DEVICE_FATAL|mlx5_0");
}

static void check_fatal_error(struct feed *feed)
{
	barrier(feed->end);
	wait_until_no_thread_spins();
	feed_close(feed);
	expect_lines(feed->end->rank, NCCL_LOG_WARN, GIVING_UP "|IBV_EVENT_DEVICE_FATAL", 1, 1);
}

static void f26_with_no_other_nic_the_error_names_the_event(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, "clock 200");
	feed_succumb(&feed, case_of(end)->fault);
	fault_together(end, "clock 1");
	check_fatal_error(&feed);
}

/* The receiver's count died with its NIC, so whether a chunk is in doubt is a matter of timing. */
static void f26_a_dead_receiver_nic_gives_right_data_or_an_error(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	feed_arm(&feed, "fatal b:mlx5_0");
	if (stream_run(feed.stream, 40)) {
		check_fatal_error(&feed);
		return;
	}
	assert_true(port_has_carried_data(end, "b:mlx5_1"));
	feed_close(&feed);
}

#define FUSED .fused = { 2, 2 }
#define F7(label, hosts, text, spare, ...)                                         \
	FAULT_CASE(f7_a_neighbouring_port_takes_over, label, hosts, .fault = text, \
		   .other_port = spare, __VA_ARGS__)

const struct fault_case failover_cases[] = {
	FAULT_CASE(f5_a_moved_gid_is_found_again, "at the sender", TWO_NICS, FUSED,
		   .fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0 gid_delay=2s gid_shift=2",
		   .port = "a:mlx5_0", .other_port = "a:mlx5_1", .number = 5),
	FAULT_CASE(f5_a_moved_gid_is_found_again, "at the receiver", TWO_NICS, FUSED,
		   .fault = "down b:mlx5_1", .second_fault = "up b:mlx5_1 gid_delay=1s gid_shift=6",
		   .port = "b:mlx5_1", .other_port = "b:mlx5_0", .number = 9),
	FAULT_CASE(f5_a_moved_gid_is_found_again, "with the link up", TWO_NICS, FUSED,
		   .fault = "unaddress a:mlx5_1", .second_fault = "address a:mlx5_1 gid_shift=4",
		   .port = "a:mlx5_1", .other_port = "a:mlx5_0", .number = 7),

	F7("the sender's port", TWO_NICS, "down a:mlx5_0", "a:mlx5_1"),
	F7("the receiver's port", TWO_IB_NICS, "down b:mlx5_0", "b:mlx5_1"),
	F7("the second device", TWO_NICS, "down a:mlx5_1", "a:mlx5_0", .dev = { 1, 1 }),
	F7("delivered but not acknowledged", TWO_NICS, "drop a:mlx5_0 what=acks", "a:mlx5_1"),
	F7("a black hole", TWO_IB_NICS, "drop b:mlx5_0", "b:mlx5_1"),
	F7("one direction", TWO_NICS, "drop b:mlx5_0 dir=out", "b:mlx5_1"),
	F7("rails that do not meet",
	   "switch r{n} count=2\n" ON_BOTH("nic mlx5_{n} count=2 switch=r{n}\n"), "down a:mlx5_0",
	   "b:mlx5_1"),
	F7("small grouped messages", TWO_NICS, "drop a:mlx5_0 what=acks", "a:mlx5_1",
	   .traffic = { .slot = 32 * RW_KIB, .group = 8, .depth = 32 }),

	FAULT_CASE(f7_a_neighbouring_port_takes_over, "only offers are lost", TWO_NICS,
		   .fault = "drop b:mlx5_0 dir=out what=data", .other_port = "b:mlx5_1"),
	FAULT_CASE(f7_a_neighbouring_port_takes_over, "only long messages are lost", TWO_NICS,
		   .fault = "drop b:mlx5_0 above=4K", .other_port = "b:mlx5_1"),
	FAULT_CASE(traffic_returns_to_its_home_port, "after an event", TWO_NICS,
		   .fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0", .port = "a:mlx5_0",
		   .other_port = "a:mlx5_1"),
	FAULT_CASE(traffic_returns_to_its_home_port, "after a silent repair", TWO_IB_NICS,
		   .fault = "drop b:mlx5_0", .second_fault = "heal b:mlx5_0", .port = "b:mlx5_0",
		   .other_port = "b:mlx5_1"),
	FAULT_CASE(packets_of_a_fenced_path_never_land, "data", TWO_NICS,
		   .fault = "hold b:mlx5_0 dir=in"),
	FAULT_CASE(packets_of_a_fenced_path_never_land, "offers, fused", TWO_NICS, FUSED,
		   .fault = "hold b:mlx5_0 dir=out"),
	FAULT_CASE(two_rails_are_cut_in_turn, "fused", TWO_NICS, FUSED),
	FAULT_CASE(two_rails_are_cut_in_turn, "fused, into a GPU", TWO_IB_NICS, FUSED,
		   .traffic.memory = GPU_PEERMEM),
	FAULT_CASE(two_rails_are_cut_in_turn, "unfused", TWO_NICS),

	FAULT_CASE(f26_another_nic_takes_over_from_a_dead_one, "the sender's", TWO_NICS,
		   .fault = "fatal a:mlx5_0", .other_port = "a:mlx5_1"),
	FAULT_CASE(f26_another_nic_takes_over_from_a_dead_one, "the sender's, fused", TWO_IB_NICS,
		   FUSED, .fault = "fatal a:mlx5_0", .other_port = "a:mlx5_1"),
	FAULT_CASE(f26_another_nic_takes_over_from_a_dead_one, "an idle receiver's", TWO_NICS,
		   .fault = "fatal b:mlx5_0", .other_port = "b:mlx5_1", .number = 1),
	FAULT_CASE(f26_a_dead_receiver_nic_gives_right_data_or_an_error, "in mid-message",
		   TWO_NICS),
	FAULT_CASE(f26_with_no_other_nic_the_error_names_the_event, "the sender's", ONE_NIC,
		   .fault = "fatal a:mlx5_0"),
	FAULT_CASE(f26_with_no_other_nic_the_error_names_the_event, "the receiver's", ONE_IB_NIC,
		   .fault = "fatal b:mlx5_0"),
	{ NULL },
};
