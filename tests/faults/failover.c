/* A port or a NIC fails where there is another: F5, F7 and F26. */
#include <string.h>
#include <time.h>

#include "faults/faults.h"

#define NEAREST_LAST                                                                 \
	RW_ON_BOTH("nic mlx5_0 pcie_switch=x\nnic mlx5_1 pcie_switch=y\nnic mlx5_2 " \
		   "pcie_switch=x\ngpu pcie_switch=x\n")

static bool a_path_uses_gid(struct rw_end *end, const char *port, int index)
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
static void f5_a_moved_gid_is_found_again(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_until_used(&flow, test->port);
	assert_true(a_path_uses_gid(end, test->port, 3));
	rw_barrier(end);
	rw_flow_survive(&flow, test->fault);
	rw_fault_together(end, test->second_fault);
	rw_flow_until_used(&flow, test->port);
	rw_flow_until_used(&flow, test->other_port);
	assert_true(a_path_uses_gid(end, test->port, test->number));
	rw_flow_close(&flow);
}

/* F7: an unfused port fails with sends in flight. other_port had carried nothing. */
static void f7_a_neighbouring_port_takes_over(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	assert_int_equal(rw_port_bytes(end, test->other_port), 0);
	rw_barrier(end);
	rw_flow_survive(&flow, test->fault);
	rw_flow_until_used(&flow, test->other_port);
	assert_true(rw_sim_count(end, "*").packets_dropped);
	rw_flow_close(&flow);
}

static bool spare_has_carried_data(void *end)
{
	return rw_port_bytes(end, "b:mlx5_1") > RW_PROBE_BYTES;
}

/* A probe cannot find this fault, so the spare port may be missed. The wait must still end. */
static void lost_offers_end_in_a_failover_or_an_error(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_arm(&flow, "drop b:mlx5_0 dir=out what=data");
	if (rw_stream_run_until(flow.stream, spare_has_carried_data, end))
		rw_expect_warnings(end->rank, RW_GIVING_UP, 1);
	else
		assert_true(spare_has_carried_data(end));
	assert_int_equal(rw_sim_count(end, "b:mlx5_0").faults_fired, 1);
	rw_flow_close(&flow);
}

/* Distances are loaded in the background, and only the first outage is sure to wait for them. */
static void the_nearest_port_takes_over(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_survive(&flow, "down a:mlx5_0");
	rw_fault_together(end, "up a:mlx5_0");
	rw_flow_until_logged(&flow, RW_OUTAGE_OVER, 1);
	rw_flow_until_unused(&flow, "a:mlx5_1");
	rw_flow_until_unused(&flow, "a:mlx5_2");
	rw_flow_survive(&flow, "down a:mlx5_0");
	rw_flow_until_used(&flow, "a:mlx5_2");
	rw_flow_until_unused(&flow, "a:mlx5_1");
	rw_flow_close(&flow);
}

static void traffic_returns_to_its_home_port(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_survive(&flow, test->fault);
	rw_flow_until_used(&flow, test->other_port);
	rw_fault_together(end, test->second_fault);
	rw_fault_together(end, "clock 50");
	rw_flow_until_used(&flow, test->port);
	rw_flow_until_unused(&flow, test->other_port);
	rw_flow_close(&flow);
}

/* Queue pair numbers are reused, so a late packet may meet a new queue pair instead of none. */
static uint64_t packets_without_their_path(struct rw_end *end)
{
	const struct rw_sim_counters counters = rw_sim_count(end, "*");

	return counters.packets_dropped + counters.packets_strayed;
}

/* The old path's packets are delivered when their buffers hold later messages, or none. */
static void packets_of_a_fenced_path_never_land(struct rw_end *end)
{
	struct rw_flow flow;
	uint64_t before;

	rw_flow_open(end, &flow);
	rw_flow_survive(&flow, rw_case_of(end)->fault);
	rw_flow_until_logged(&flow, RW_OUTAGE_BEGUN, 1);
	rw_wait_until(rw_sim_count(end, "a").destroy_qp && rw_sim_count(end, "b").destroy_qp);
	before = packets_without_their_path(end);
	rw_fault_together(end, "heal b:mlx5_0");
	rw_wait_until(packets_without_their_path(end) > before);
	rw_ok(rw_stream_run(flow.stream, 12));
	rw_flow_close(&flow);
}

/* Gives the fault with work in flight, whichever port that is on. */
static void strike(struct rw_flow *flow, const char *fault)
{
	bool progress = false;

	rw_stream_allow(flow->stream, 12);
	rw_while(!progress)
		rw_ok(rw_stream_poll(flow->stream, &progress));
	if (flow->side.sends)
		rw_fault(flow->end, "%s", fault);
	rw_ok(rw_streams_drain(&flow->stream, 1));
}

static void two_rails_are_cut_in_turn(struct rw_end *end)
{
	static const char *const turns[][3] = {
		{ "down a:mlx5_0", "a:mlx5_1", "up a:mlx5_0" },
		{ "down a:mlx5_1", "a:mlx5_0", "up a:mlx5_1" },
		{ "drop b:mlx5_0", "b:mlx5_1", "heal b:mlx5_0" },
		{ "drop b:mlx5_1", "b:mlx5_0", "heal b:mlx5_1" },
	};
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_fault_together(end, "clock 50");
	for (size_t i = 0; i < RW_ARRAY_SIZE(turns); i++) {
		strike(&flow, turns[i][0]);
		rw_flow_until_used(&flow, turns[i][1]);
		rw_fault_together(end, turns[i][2]);
	}
	rw_flow_close(&flow);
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

	rw_while(used > 4 * RW_MSEC) {
		used = cpu_time();
		rw_real_sleep(40 * RW_MSEC);
		used = cpu_time() - used;
	}
}

/* F26: IBV_EVENT_DEVICE_FATAL, after which every verb on that NIC fails. */
static void f26_another_nic_takes_over_from_a_dead_one(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	if (test->number) {
		rw_fault_together(end, test->fault);
		rw_wait_until(rw_logs_find(1, RW_ANY_LEVEL, "IBV_EVENT_DEVICE_FATAL"));
	} else {
		rw_flow_survive(&flow, test->fault);
	}
	rw_flow_until_used(&flow, test->other_port);
	rw_flow_close(&flow);

	/* NCCL still asks for the dead device. */
	rw_flow_open(end, &flow);
	rw_flow_close(&flow);
	wait_until_no_thread_spins();

	/* A failed verb may be seen, and the outage logged, before the event is. */
	rw_expect_lines(0, NCCL_LOG_WARN, RW_OUTAGE_BEGUN "|mlx5_0", 1, 4);
	rw_expect_logged(RW_ANY_END, "IBV_EVENT_DEVICE_FATAL|mlx5_0");
}

static void check_fatal_error(struct rw_flow *flow)
{
	rw_barrier(flow->end);
	wait_until_no_thread_spins();
	rw_flow_close(flow);
	rw_expect_lines(flow->end->rank, NCCL_LOG_WARN, RW_GIVING_UP "|IBV_EVENT_DEVICE_FATAL", 1,
			1);
}

static void f26_with_no_other_nic_the_error_names_the_event(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_fault_together(end, "clock 200");
	rw_flow_succumb(&flow, rw_case_of(end)->fault);
	rw_fault_together(end, "clock 1");
	check_fatal_error(&flow);
}

/* The receiver's count died with its NIC, so whether a chunk is in doubt is a matter of timing. */
static void f26_a_dead_receiver_nic_gives_right_data_or_an_error(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_arm(&flow, "fatal b:mlx5_0");
	if (rw_stream_run(flow.stream, 40)) {
		check_fatal_error(&flow);
		return;
	}
	assert_true(rw_port_bytes(end, "b:mlx5_1") > RW_PROBE_BYTES);
	rw_flow_close(&flow);
}

#define FUSED .fused = { 2, 2 }
#define F7(label, hosts, text, spare, ...)                                      \
	RW_CASE(f7_a_neighbouring_port_takes_over, label, hosts, .fault = text, \
		.other_port = spare, __VA_ARGS__)

const struct rw_case rw_failover_cases[] = {
	RW_CASE(f5_a_moved_gid_is_found_again, "at the sender", RW_TWO_NICS, FUSED,
		.fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0 gid_delay=2s gid_shift=2",
		.port = "a:mlx5_0", .other_port = "a:mlx5_1", .number = 5),
	RW_CASE(f5_a_moved_gid_is_found_again, "at the receiver", RW_TWO_NICS, FUSED,
		.fault = "down b:mlx5_1", .second_fault = "up b:mlx5_1 gid_delay=1s gid_shift=6",
		.port = "b:mlx5_1", .other_port = "b:mlx5_0", .number = 9),
	RW_CASE(f5_a_moved_gid_is_found_again, "with the link up", RW_TWO_NICS, FUSED,
		.fault = "unaddress a:mlx5_1", .second_fault = "address a:mlx5_1 gid_shift=4",
		.port = "a:mlx5_1", .other_port = "a:mlx5_0", .number = 7),

	F7("the sender's port", RW_TWO_NICS, "down a:mlx5_0", "a:mlx5_1"),
	F7("the receiver's port", RW_TWO_IB_NICS, "down b:mlx5_0", "b:mlx5_1"),
	F7("the second device", RW_TWO_NICS, "down a:mlx5_1", "a:mlx5_0", .dev = { 1, 1 }),
	F7("delivered but not acknowledged", RW_TWO_NICS, "drop a:mlx5_0 what=acks", "a:mlx5_1"),
	F7("a black hole", RW_TWO_IB_NICS, "drop b:mlx5_0", "b:mlx5_1"),
	F7("one direction", RW_TWO_NICS, "drop b:mlx5_0 dir=out", "b:mlx5_1"),
	F7("rails that do not meet",
	   "switch r{n} count=2\n" RW_ON_BOTH("nic mlx5_{n} count=2 switch=r{n}\n"),
	   "down a:mlx5_0", "b:mlx5_1"),
	F7("small grouped messages", RW_TWO_NICS, "drop a:mlx5_0 what=acks", "a:mlx5_1",
	   .traffic = { .slot = 32 * RW_KIB, .group = 8, .depth = 32 }),

	RW_CASE(lost_offers_end_in_a_failover_or_an_error, "two ports", RW_TWO_NICS,
		"NCCL_RAILWEAVE_GRACE_SECONDS=8"),
	RW_CASE(the_nearest_port_takes_over, "of two", NEAREST_LAST, .oldest_abi = 9,
		.traffic.memory = RW_GPU_PEERMEM),
	RW_CASE(traffic_returns_to_its_home_port, "after an event", RW_TWO_NICS,
		.fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0", .port = "a:mlx5_0",
		.other_port = "a:mlx5_1"),
	RW_CASE(traffic_returns_to_its_home_port, "after a silent repair", RW_TWO_IB_NICS,
		.fault = "drop b:mlx5_0", .second_fault = "heal b:mlx5_0", .port = "b:mlx5_0",
		.other_port = "b:mlx5_1"),
	RW_CASE(packets_of_a_fenced_path_never_land, "data", RW_TWO_NICS,
		.fault = "hold b:mlx5_0 dir=in"),
	RW_CASE(packets_of_a_fenced_path_never_land, "offers, fused", RW_TWO_NICS, FUSED,
		.fault = "hold b:mlx5_0 dir=out"),
	RW_CASE(two_rails_are_cut_in_turn, "fused", RW_TWO_NICS, FUSED),
	RW_CASE(two_rails_are_cut_in_turn, "fused, into a GPU", RW_TWO_IB_NICS, FUSED,
		.traffic.memory = RW_GPU_PEERMEM),
	RW_CASE(two_rails_are_cut_in_turn, "unfused", RW_TWO_NICS),

	RW_CASE(f26_another_nic_takes_over_from_a_dead_one, "the sender's", RW_TWO_NICS,
		.fault = "fatal a:mlx5_0", .other_port = "a:mlx5_1"),
	RW_CASE(f26_another_nic_takes_over_from_a_dead_one, "the sender's, fused", RW_TWO_IB_NICS,
		FUSED, .fault = "fatal a:mlx5_0", .other_port = "a:mlx5_1"),
	RW_CASE(f26_another_nic_takes_over_from_a_dead_one, "an idle receiver's", RW_TWO_NICS,
		.fault = "fatal b:mlx5_0", .other_port = "b:mlx5_1", .number = 1),
	RW_CASE(f26_a_dead_receiver_nic_gives_right_data_or_an_error, "in mid-message",
		RW_TWO_NICS),
	RW_CASE(f26_with_no_other_nic_the_error_names_the_event, "the sender's", RW_ONE_NIC,
		.fault = "fatal a:mlx5_0"),
	RW_CASE(f26_with_no_other_nic_the_error_names_the_event, "the receiver's", RW_ONE_IB_NIC,
		.fault = "fatal b:mlx5_0"),
	{ NULL },
};
