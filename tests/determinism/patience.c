/* Field cases in which hours, or the default grace period, have to pass. */
#include <stdio.h>

#include "determinism/script.h"

#define HOUR (60 * MINUTE)

static void check_long_repair(const char *fault, const char *cure, bool fused, unsigned hours)
{
	struct flow_plan plan = steady_flow(fused ? 2 : 0);
	uint64_t attempts, sent, back;
	char end[64];

	script_begin(1, 2, "");
	if (fused)
		job.fused[0] = job.fused[1] = 2;
	plan.least_size = plan.most_size = 256 * RW_KIB;
	plan.pace = 10 * RW_SEC;
	job_add(&plan);
	script_warm_up();
	fabric_fault("%s h0:n0", fault);
	world_run(hours * HOUR, NULL);
	assert_in_range(take_stall(job.flows[0]), 0, plan.pace + RW_SEC);
	attempts = fabric_counters("h0:n0").create_qp;
	assert_in_range(attempts, 1, hours * 3600 / 2);
	assert_int_equal(processes[0].warnings, 1);
	assert_in_range(processes[0].lines + processes[1].lines, 1, 30);

	job.flows[0]->plan.pace = 20 * RW_MSEC;
	world_run(plan.pace + RW_SEC, NULL);
	sent = fabric_counters("h0:n0").bytes_sent;
	fabric_fault("%s h0:n0", cure);
	for (back = world.now; fabric_counters("h0:n0").bytes_sent < sent + RW_MIB;) {
		assert_true(world.now < back + 10 * RW_SEC);
		world_run(10 * RW_MSEC, NULL);
	}
	print_message("%s for %u h: %lu queue pairs tried, in use again after %.2f s\n", fault,
		      hours, attempts, rw_seconds(world.now - back));
	script_end();
	snprintf(end, sizeof(end), "works again after %u", hours * 3600 / 100);
	assert_warned(&processes[0], end);
}

/* F6: one of two fused ports is out for hours. Retries back off, never stop, and stay quiet. */
static void f6_port_is_used_within_10_s_of_a_long_repair(void **state)
{
	check_long_repair("down", "up", true, 3);
	check_long_repair("drop", "heal", true, 3);
}

/* With one NIC for each GPU the traffic is on a borrowed port meanwhile. */
static void unfused_port_is_taken_back_after_days(void **state)
{
	check_long_repair("drop", "heal", false, 48);
}

/* F23: the only path drops every packet. One error gives the first cause; flushes are counted. */
static void f23_one_cause_gives_one_error(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 1, "");
	plan.depth = MAX_DEPTH;
	plan.pace = 0;
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("drop h0:n0");
	assert_in_range(time_to_error(&flow->ends[SENDER]), GRACE, GRACE + RW_SEC);
	assert_true(fabric_counters("*").flushed_completions >= 60);

	assert_int_equal(processes[0].warnings, 2); /* that traffic waits, and the error */
	assert_warned(&processes[0], "n0:1 (192.0.2.1/v2, port active)");
	assert_warned(&processes[0], "192.0.2.2/v2");
	assert_warned(&processes[0], "had carried data");
	assert_warned(&processes[0], "QP ");
	assert_warned(&processes[0], "status 12, vendor error 129");
	job_finish();
	assert_int_equal(processes[1].warnings, 1);
	job_end();
}

/* The port goes down at each moment between two visits of the watchdog, with nothing in flight. */
static void the_error_never_comes_before_the_grace_period_is_over(void **state)
{
	struct flow_plan plan = steady_flow(0);

	plan.pace = 300 * RW_MSEC;
	for (unsigned trial = 0; trial < 30; trial++) {
		struct flow *flow;

		world_begin(trial);
		job_begin("fabric 1\nhost h count=3\n nic n0\n", "NCCL_RAILWEAVE_GRACE_SECONDS=2");
		job.longest_nap = RW_MSEC;
		flow = job_add(&plan);
		script_warm_up();
		world_run(RW_SEC + 10 * RW_MSEC * trial, NULL);
		fabric_fault("down h1:n0");
		assert_in_range(time_to_error(&flow->ends[SENDER]), 2 * RW_SEC, 3 * RW_SEC);
		job_finish();
		job_end();
	}
}

/* Two kinds of access error have one wording, and different remedies. */
static void only_a_repeated_cause_is_logged_as_info(void **state)
{
	static const struct {
		enum ibv_wc_status status;
		unsigned warnings;
	} steps[] = { { IBV_WC_LOC_PROT_ERR, 1 },
		      { IBV_WC_LOC_PROT_ERR, 1 },
		      { IBV_WC_LOC_LEN_ERR, 2 } };
	const struct flow_plan plan = steady_flow(0);

	script_begin(1, 1, "");
	for (size_t i = 0; i < RW_ARRAY_SIZE(steps); i++)
		job_add(&plan);
	script_warm_up();
	job_excuse(0, world.now);

	for (size_t i = 0; i < RW_ARRAY_SIZE(steps); i++) {
		fabric_fault("error h0:n0 %d", steps[i].status);
		world_run(RW_SEC, NULL);
		assert_int_equal(messages_seen[RW_MSG_FAIL], i + 1);
		assert_int_equal(processes[0].warnings, steps[i].warnings);
		assert_int_equal(processes[1].warnings, steps[i].warnings);
	}
	job_finish();
	job_end();
}

/* h1 waits on posted receives, and h0 has stopped sending. */
static struct flow *waiting_receiver(void)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 2, "");
	network.nics_with_ip = 2;
	flow = job_add(&plan);
	script_warm_up();
	flow->ends[SENDER].resume_at = world.now + HOUR + MINUTE;
	world_run(17 * RW_SEC, NULL);
	assert_true(flow->ends[RECEIVER].posted > flow->ends[RECEIVER].done);
	return flow;
}

/* F24: a receiver that has nothing to send must still learn that its peer is dead. */
static void f24_killed_peer_is_named_within_5_s(void **state)
{
	struct flow *flow = waiting_receiver();
	uint64_t time;

	world_run(2 * GRACE, NULL); /* which is no part of the wait that follows */
	job_kill(0);
	world_run(5 * RW_SEC, NULL);
	assert_warned(&processes[1], "h0 (203.0.113.1, pid 100) has exited or was killed");
	assert_false(flow->ends[RECEIVER].cut_short);
	time = 5 * RW_SEC + time_to_error(&flow->ends[RECEIVER]);
	print_message("killed peer: error after %.2f s\n", rw_seconds(time));
	assert_in_range(time, RETRY_BUDGET, RETRY_BUDGET + 2 * RW_SEC);
	assert_int_equal(processes[1].warnings, 1);
	job_finish();
	job_end();
}

/* The silence is dated from the last keepalive, up to 10 s before the cut. */
static void f24_silent_peer_is_named_at_the_end_of_the_grace_period(void **state)
{
	struct flow *flow = waiting_receiver();
	uint64_t time;

	for (int nic = 0; nic < 2; nic++) {
		fabric_fault("drop h0:n%d", nic);
		network.down[0][nic] = 1;
	}
	network.down[0][MANAGEMENT] = 1;
	time = time_to_error(&flow->ends[RECEIVER]);
	print_message("silent peer: error after %.2f s\n", rw_seconds(time));
	assert_in_range(time, GRACE - 10 * RW_SEC, GRACE + RW_SEC);
	assert_warned(&processes[1], "h0 (203.0.113.1, pid 100)");
	job_kill(0);
	job_finish();
	job_end();
}

static void f24_peer_that_sends_nothing_for_an_hour_is_no_error(void **state)
{
	struct flow *flow = waiting_receiver();

	world_run(HOUR, NULL);
	assert_true(take_stall(flow) > HOUR);
	script_end();
	assert_int_equal(processes[0].warnings + processes[1].warnings, 0);
	assert_int_equal(messages_seen[RW_MSG_FENCE], 0);
}

static void time_for_which_the_peer_is_stopped_uses_no_grace(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 1, "");
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("down h0:n0");
	processes[1].stopped_until = world.now + 4 * GRACE;
	world_run(4 * GRACE + GRACE / 2, NULL);
	assert_true(take_stall(flow) > 4 * GRACE);
	fabric_fault("up h0:n0");
	script_await_traffic();
	script_end();
}

/* Each request for a path goes unanswered for most of a minute, while the receiver's RTR blocks. */
static void peer_whose_verbs_are_slow_is_not_taken_for_a_stopped_one(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\ncost resolve=50s\nhost h count=3\n nic n0 ip=198.18.{h}.1/24\n", "");
	flow = job_add(&plan);
	job_start();
	assert_in_range(time_to_error(&flow->ends[SENDER]), GRACE, GRACE + 5 * RW_SEC);
	assert_warned(&processes[0], "no pair of ports has worked");
	job_finish();
	job_end();
}

static void traffic_outlives_a_control_link_that_is_lost_for_an_hour(void **state)
{
	struct flow_plan plan = steady_flow(0);

	script_begin(1, 1, "");
	plan.pace = 5 * MINUTE;
	job_add(&plan);
	script_warm_up();
	network.down[0][MANAGEMENT] = 1;
	world_run(HOUR, NULL);
	assert_in_range(job.flows[0]->ends[RECEIVER].done, 12, 13);
	network.down[0][MANAGEMENT] = 0;
	job.patience = HOUR;
	script_end();
	assert_true(network.connections > 1);
}

static void lose_tcp_and_hang_the_flush(struct flow *flow)
{
	if (flow->ends[RECEIVER].posted) {
		network.down[0][MANAGEMENT] = 1;
		network_break(&processes[1], false);
		fabric_fault("hang h1:n0 for=5s");
	}
}

/* The sender closes, and that news is lost. The first flush waits for its QP to be made. */
static void flush_outlives_its_sender_without_recovery(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\nhost h count=2 peermem=yes\n gpu\n nic n0\n",
		  "NCCL_RAILWEAVE_RECOVERY=0 NCCL_IB_TIMEOUT=13");
	plan.ends[RECEIVER].memory = GPU_PEERMEM;
	plan.receives = 1;
	flow = job_add(&plan);
	flow->on_post = lose_tcp_and_hang_the_flush;
	job_start();
	world_run(4 * RW_SEC, NULL);
	assert_int_equal(flow->ends[SENDER].state, CLOSED);
	assert_true(fabric_counters("h1:n0").commands_blocked);
	assert_int_equal(flow->ends[RECEIVER].done, 0);
	script_end();
}

/* Only the pair that ranks last of 64 works, and only from that long into the outage. */
static void check_last_pair(uint64_t repair_time)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;
	uint64_t repaired;

	script_begin(1, 8, "profile=connectx-ib");
	flow = job_add(&plan);
	script_warm_up();
	for (int port = 0; port < 16; port++)
		fabric_fault("drop h%d:n%d", port / 8, port % 8);
	world_run(repair_time, NULL);
	assert_true(take_stall(flow) >= repair_time - 10 * RW_MSEC);
	fabric_fault("heal h0:n7");
	fabric_fault("heal h1:n7");
	repaired = world.now;
	script_await_traffic();
	print_message("the last pair of 64 is found after %.1f s\n",
		      rw_seconds(world.now - repaired));
	assert_in_range(world.now - repaired, 0, 35 * RW_SEC);
	script_end();
}

static void dead_pairs_do_not_keep_a_worse_one_from_its_turn(void **state)
{
	check_last_pair(100 * RW_MSEC);
	for (int seconds = 10; seconds <= 90; seconds += 10)
		check_last_pair(seconds * RW_SEC);
}

/* Returns whether the port carried the offers. If not, nothing needs the link. */
static bool lose_idle_port_and_control_link(int nic)
{
	const struct flow_plan plan = steady_flow(2);
	struct flow *flow;
	uint64_t offered;

	script_begin(1, 2, "");
	job.fused[0] = job.fused[1] = 2;
	job.longest_nap = 50 * RW_MSEC; /* a sender that calls less often counts as idle */
	flow = job_add(&plan);
	script_warm_up();
	world_run(RW_SEC, NULL);
	offered = fabric_counters(nic ? "h1:n1" : "h1:n0").bytes_sent;
	world_run(RW_SEC, NULL);
	if (fabric_counters(nic ? "h1:n1" : "h1:n0").bytes_sent == offered) {
		script_end();
		return false;
	}

	/* The sender uses up its offers, and the next are lost. */
	flow->ends[RECEIVER].resume_at = world.now + 2 * RW_SEC;
	world_run(RW_SEC, NULL);
	fabric_fault("down h0:n%d", nic);
	network.down[0][MANAGEMENT] = 1;
	job.control_troubled = true;
	assert_in_range(time_to_error(&flow->ends[SENDER]), GRACE - 10 * RW_SEC, GRACE + RW_SEC);
	assert_warned(&processes[0], "on the control link and on a failed path");
	job_finish();
	job_end();
	return true;
}

/* Its other path answers probes, but cannot bring the offers. */
static void sender_that_cannot_fence_a_lost_port_gets_an_error(void **state)
{
	assert_true(lose_idle_port_and_control_link(0) || lose_idle_port_and_control_link(1));
}

static void own_stop_is_not_taken_for_silence_of_the_peer(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 1, "");
	flow = job_add(&plan);
	script_warm_up();
	flow->ends[SENDER].resume_at = world.now + 5 * GRACE;
	world_run(2 * GRACE, NULL);
	processes[1].stopped_until = world.now + 2 * GRACE;
	network.down[0][MANAGEMENT] = 1;
	world_run(3 * GRACE, NULL);
	script_await_traffic();
	network.down[0][MANAGEMENT] = 0;
	world_run(10 * RW_SEC, NULL);
	script_end();
	assert_true(network.connections > 1);
}

/* At some moment the first path comes up, and the other two can no longer be opened. */
static void port_lost_during_set_up_gives_an_error_without_recovery(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	for (unsigned moment = 0; moment < 400; moment++) {
		struct flow *flow;

		world_begin(moment);
		job_begin(
			"fabric 1\ncost command=1ms\nhost h count=3\n nic n0 profile=connectx-ib\n",
			"NCCL_RAILWEAVE_RECOVERY=0 NCCL_IB_QPS_PER_CONNECTION=3 "
			"NCCL_RAILWEAVE_GRACE_SECONDS=2");
		flow = job_add(&plan);
		job_start();
		script_await_message(RW_MSG_OPEN, RW_MSEC);
		script_await_message(RW_MSG_OPENED, 10 * RW_USEC);
		world_run(10 * RW_USEC * moment, NULL);
		fabric_fault("down h%u:n0", moment % 2);
		flow_excuse(flow, world.now);
		job_finish();
		assert_true(flow->ends[SENDER].cut_short || flow->ends[RECEIVER].cut_short);
		job_end();
	}
}

int patience_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f6_port_is_used_within_10_s_of_a_long_repair),
		cmocka_unit_test(unfused_port_is_taken_back_after_days),
		cmocka_unit_test(f23_one_cause_gives_one_error),
		cmocka_unit_test(the_error_never_comes_before_the_grace_period_is_over),
		cmocka_unit_test(only_a_repeated_cause_is_logged_as_info),
		cmocka_unit_test(f24_killed_peer_is_named_within_5_s),
		cmocka_unit_test(f24_silent_peer_is_named_at_the_end_of_the_grace_period),
		cmocka_unit_test(f24_peer_that_sends_nothing_for_an_hour_is_no_error),
		cmocka_unit_test(time_for_which_the_peer_is_stopped_uses_no_grace),
		cmocka_unit_test(peer_whose_verbs_are_slow_is_not_taken_for_a_stopped_one),
		cmocka_unit_test(traffic_outlives_a_control_link_that_is_lost_for_an_hour),
		cmocka_unit_test(flush_outlives_its_sender_without_recovery),
		cmocka_unit_test(dead_pairs_do_not_keep_a_worse_one_from_its_turn),
		cmocka_unit_test(sender_that_cannot_fence_a_lost_port_gets_an_error),
		cmocka_unit_test(own_stop_is_not_taken_for_silence_of_the_peer),
		cmocka_unit_test(port_lost_during_set_up_gives_an_error_without_recovery),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
