/*
 * Flaps that NCCL's own transport rides out, in which something that only recovery needs is then
 * lost for good: TCP, the spare port, its NIC, or memory.
 */
#include "determinism/script.h"

#define FLAP (500 * RW_MSEC)

/* Two NICs of that profile. The receiver's buffers lie in that memory. */
static struct flow *start(uint64_t seed, const char *profile, enum memory memory)
{
	struct flow_plan plan = steady_flow(0);
	char fabric[256] = "fabric 1\ncost command=300us\nhost h count=3 peermem=yes\n gpu\n";
	struct flow *flow;

	for (int n = 0; n < 2; n++)
		rw_append(fabric, sizeof(fabric), " nic n%d profile=%s ip=192.0.2.{h+%d}/24\n", n,
			  profile, 16 * n + 1);
	world_begin(seed);
	job_begin(fabric, "NCCL_RAILWEAVE_BORROW=any NCCL_RAILWEAVE_BORROW_LL128=1");
	job.longest_nap = RW_MSEC;
	plan.ends[RECEIVER].memory = memory;
	flow = job_add(&plan);
	script_warm_up();
	world_run(100 * RW_MSEC, NULL);
	return flow;
}

static void expect_traffic_within(uint64_t limit)
{
	const uint64_t start = world.now;

	script_await_traffic();
	assert_in_range(world.now - start, 0, limit);
}

static void end_with_tcp(void)
{
	network.down[0][MANAGEMENT] = network.rejects[0] = network.rejects[1] = 0;
	script_end();
}

/* TCP goes at each step of the move to the spare, and then the spare does. */
static void lifeline_leads_home_without_tcp(void **state)
{
	static const unsigned steps[] = { RW_MSG_LINE_OPEN, RW_MSG_LINE_OPENED, RW_MSG_KEYS,
					  RW_MSG_QUERY,     RW_MSG_ANSWER,      RW_MSG_FENCE,
					  RW_MSG_COUNT };

	for (unsigned trial = 0; trial < 2 * RW_ARRAY_SIZE(steps); trial++) {
		struct flow *flow = start(trial, "connectx-roce", HOST_MEMORY);
		const unsigned connections = network.connections;

		flow->plan.pace = 50 * RW_MSEC;
		fabric_fault("down h1:n0 for=%luns", FLAP);
		script_await_message(steps[trial / 2], 10 * RW_USEC);
		(trial % 2 ? network.rejects : &network.down[0][MANAGEMENT])[0] = 1;
		world_run(10 * RW_MSEC, NULL);
		fabric_fault("down h0:n1");
		fabric_fault("down h1:n1");
		world_run(FLAP, NULL);
		expect_traffic_within(RETRY_BUDGET);
		world_run(GRACE + MINUTE, NULL);
		expect_traffic_within(RW_SEC);
		assert_int_equal(network.connections, connections);
		end_with_tcp();
	}
}

/* TCP goes after the move, and the sender is stopped before it has connected its end. */
static void lifeline_outlasts_a_stopped_sender(void **state)
{
	for (unsigned rejects = 0; rejects < 2; rejects++) {
		struct flow *flow = start(rejects, "connectx-roce", HOST_MEMORY);
		const unsigned connections = network.connections;

		fabric_fault("down h1:n0 for=%luns", FLAP);
		script_await_message(RW_MSG_COUNT, 10 * RW_USEC);
		(rejects ? &network.rejects[1] : &network.down[0][MANAGEMENT])[0] = 1;
		processes[0].stopped_until = world.now + 5 * GRACE;
		world_run(5 * GRACE, NULL);
		assert_true(world.now - flow->last_done_at > 4 * GRACE);
		fabric_fault("down h0:n1");
		fabric_fault("down h1:n1");
		world_run(MINUTE, NULL);
		expect_traffic_within(RW_SEC);
		assert_int_equal(network.connections, connections);
		end_with_tcp();
	}
}

/* The sender connects its end, and is stopped before the receiver can. Its mail is lost. */
static void stop_sender_whose_mail_is_lost(bool has_sound_connection)
{
	const struct flow_plan plan = steady_flow(0), sound = steady_flow(2);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\nhost h count=3\n nic n{n} count=3 profile=connectx-ib\n",
		  "NCCL_IB_TIMEOUT=18");
	flow = job_add(&plan);
	if (has_sound_connection)
		job_add(&sound);
	script_warm_up();
	fabric_fault("down h1:n0");
	world_run(FLAP, NULL);
	assert_true(messages_seen[RW_MSG_COUNT]);
	flow->ends[SENDER].resume_at = world.now + FLAP;
	world_run(FLAP / 2, NULL);
	network.rejects[1] = 1;
	fabric_fault("down h1:n1");
	world_run(5 * RW_SEC, NULL);
	processes[0].stopped_until = world.now + MINUTE;
	fabric_fault("up h1:n0");
	world_run(MINUTE, NULL);
	assert_warned(&processes[1], "firewall");
	expect_traffic_within(RETRY_BUDGET);
	end_with_tcp();
}

static void receiver_writes_first_while_no_qp_answers(void **state)
{
	stop_sender_whose_mail_is_lost(false);
}

static void receiver_writes_first_for_one_silent_connection(void **state)
{
	stop_sender_whose_mail_is_lost(true);
}

/* The receiver's NIC is too slow to make its end, and TCP goes before it has. */
static void home_path_is_kept_until_there_is_a_lifeline(void **state)
{
	start(1, "connectx-roce", HOST_MEMORY);
	fabric_fault("hang h1:n0 for=%luns", FLAP);
	fabric_fault("down h1:n0 for=%luns", FLAP);
	world_run(FLAP / 2, NULL);
	assert_true(messages_seen[RW_MSG_LINE_OPEN] && messages_seen[RW_MSG_OPENED] > 1);
	network.down[0][MANAGEMENT] = 1;
	fabric_fault("down h0:n1");
	fabric_fault("down h1:n1");
	world_run(FLAP, NULL);
	expect_traffic_within(RETRY_BUDGET);
	end_with_tcp();
}

/* The port goes down between two receives: a flush that it caught would wait for the courier. */
static struct flow *move_receiver_to_spare(enum memory memory)
{
	struct flow *flow = start(1, "connectx-roce", memory);

	flow->ends[SENDER].resume_at = world.now + 10 * RW_MSEC;
	world_run(5 * RW_MSEC, NULL);
	fabric_fault("down h1:n0 for=%luns", FLAP);
	world_run(FLAP / 2, NULL);
	assert_true(fabric_counters("h1:n1").arrivals > 100);
	return flow;
}

/* The NIC acknowledges chunks whose completions the receiver never sees. */
static void borrowed_nic_may_die_with_chunks_unpolled(void **state)
{
	struct flow *flow = move_receiver_to_spare(HOST_MEMORY);
	uint64_t arrivals;

	flow->ends[SENDER].resume_at = world.now + 10 * RW_MSEC;
	world_run(5 * RW_MSEC, NULL);
	arrivals = fabric_counters("h1:n1").arrivals;
	processes[1].stopped_until = world.now + 20 * RW_MSEC;
	world_run(15 * RW_MSEC, NULL);
	assert_true(fabric_counters("h1:n1").arrivals > arrivals);
	fabric_fault("fatal h1:n1");
	world_run(10 * RW_MSEC, NULL);
	expect_traffic_within(2 * RW_SEC);
	script_end();
}

/* Writes land in any order, and after their ACKs. */
static void last_credit_from_a_spare_is_not_overwritten(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\nrandom reorder=words\nhost h count=3\n nic n{n} count=2\n", "");
	job.longest_nap = RW_MSEC;
	plan.least_size = plan.most_size = 8;
	plan.depth = 2;
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("down h1:n0");
	flow->plan.pace = 0;
	for (int i = 0; i < 2000; i++) {
		flow->ends[RECEIVER].resume_at = world.now + 300 * RW_USEC;
		world_run(320 * RW_USEC, NULL);
	}
	world_run(400 * RW_MSEC, NULL);
	assert_in_range(take_stall(flow), 100 * RW_MSEC, 400 * RW_MSEC);
	script_end();
}

static void home_port_flushes_what_a_lost_spare_brought(void **state)
{
	static const char *const faults[] = { "down h1:n1", "fatal h1:n1" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(faults); i++) {
		struct flow *flow = move_receiver_to_spare(GPU_PEERMEM);
		const struct flow_end *receiver = &flow->ends[RECEIVER];

		/* The service thread takes the chunks, and nobody flushes them. */
		flow->ends[SENDER].resume_at = world.now + 10 * RW_MSEC;
		world_run(5 * RW_MSEC, NULL);
		processes[1].stopped_until = world.now + 20 * RW_MSEC;
		world_run(15 * RW_MSEC, NULL);
		assert_true(flow->ends[SENDER].posted > receiver->driver.arrived);
		fabric_fault("%s", faults[i]);
		world_run(10 * RW_MSEC, NULL);
		expect_traffic_within(2 * RW_SEC);
		script_end();
	}
}

static void spare_that_cannot_reach_the_gpu_is_named_once(void **state)
{
	struct flow_plan plan = steady_flow(0);

	world_begin(1);
	job_begin(
		"fabric 1\nhost h count=3 peermem=yes\n gpu\n nic n0\n nic n1 gpu_access=broken\n",
		"NCCL_RAILWEAVE_BORROW=any NCCL_RAILWEAVE_BORROW_LL128=1");
	watch_warnings("n1:1 is of no use as a spare, since it cannot read");
	plan.ends[RECEIVER].memory = GPU_PEERMEM;
	job_add(&plan);
	script_warm_up();
	for (int i = 0; i < 3; i++) {
		fabric_fault("down h1:n0 for=%luns", FLAP);
		world_run(MINUTE, NULL);
		expect_traffic_within(RW_SEC);
	}
	assert_int_equal(watched_warnings, 1);
	script_end();
}

/* Its provider gives up flushing once receives have been posted again, and then fails a poll. */
static void ionic_rides_out_flaps(void **state)
{
	struct flow *flow = start(1, "ionic", HOST_MEMORY);
	uint64_t stall;

	for (int i = 0; i < 6; i++) {
		fabric_fault("down h%d:n0 for=%luns", i % 2, FLAP);
		world_run(8 * RW_SEC, NULL);
	}
	stall = take_stall(flow);
	print_message("ionic: %.1f ms\n", rw_seconds(stall) * 1000);
	assert_in_range(stall, 0, 50 * RW_MSEC);
	assert_int_equal(messages_seen[RW_MSG_COUNT], 12);
	assert_true(fabric_counters("h1").modify_qp >= 12UL * 5);
	script_end();
}

/* ionic drops a success that is still unpolled at the error state, and its ACK may be long gone. */
static void receiver_catches_up_before_it_stops(void **state)
{
	struct flow_plan plan = steady_flow(0);

	world_begin(1);
	job_begin("fabric 1\ncost command=10us\nrandom jitter=5ms\nhost h count=3\n nic n0 "
		  "profile=ionic\n",
		  "");
	job.longest_nap = 20 * RW_USEC;
	plan.least_size = plan.most_size = 64;
	plan.depth = MAX_DEPTH;
	plan.pace = 0;
	job_add(&plan);
	script_warm_up();
	for (int i = 0; i < 100; i++) {
		fabric_fault("error h0:n0 %d", IBV_WC_RETRY_EXC_ERR);
		world_run(200 * RW_MSEC, NULL);
	}
	assert_true(messages_seen[RW_MSG_COUNT] > 50);
	script_end();
}

static void fence_waits_for_memory(void **state)
{
	for (int host = 0; host < 2; host++) {
		start(1, "connectx-roce", HOST_MEMORY);
		fabric_fault("drop h1:n0 what=data dir=in");
		script_await_message(RW_MSG_QUERY, 10 * RW_USEC);
		processes[host].allocations_refused = true;
		world_run(10 * RW_SEC, NULL);
		assert_true(messages_seen[RW_MSG_COUNT] > 0);
		processes[host].allocations_refused = false;
		expect_traffic_within(RW_SEC);
		fabric_fault("heal h1:n0");
		script_end();
	}
}

/* The command that stops the QP fails after a minute. */
static void fence_outlasts_hung_firmware(void **state)
{
	for (int host = 0; host < 2; host++) {
		start(1, "connectx-roce", HOST_MEMORY);
		fabric_fault("down h1:n0 for=%luns", FLAP);
		script_await_message(RW_MSG_QUERY, 10 * RW_USEC);
		fabric_fault("hang h%d:n0 for=70s", host);
		world_run(70 * RW_SEC, NULL);
		assert_true(fabric_counters("*").commands_timed_out > 0);
		expect_traffic_within(RW_SEC);
		script_end();
	}
}

/* The port goes and returns unseen, as the firewall has begun. */
static void idle_sender_probes_a_far_port_that_it_last_knew_as_down(void **state)
{
	struct flow *flow = start(1, "connectx-roce", HOST_MEMORY);

	flow->ends[RECEIVER].next_post_at = world.now + 3 * GRACE;
	world_run(RW_SEC, NULL);
	flow->ends[SENDER].resume_at = world.now + 3 * RW_SEC;
	world_run(RW_SEC, NULL);
	fabric_fault("down h1:n0 for=%luns", FLAP);
	world_run(FLAP / 2, NULL);
	network.rejects[0] = 1;
	world_run(MINUTE, NULL);
	assert_warned(&processes[0], "though its QPs answer");
	world_run(3 * GRACE - MINUTE, NULL);
	assert_int_equal(messages_seen[RW_MSG_LINE_OPENED], 0);
	expect_traffic_within(RW_SEC);
	end_with_tcp();
}

/* Its receives go to another member, whichever NIC is asked first for a lifeline. */
static void hung_member_does_not_hold_up_the_failover_of_another(void **state)
{
	for (unsigned trial = 0; trial < 4; trial++) {
		const struct flow_plan plan = steady_flow(3);
		struct flow *flow;

		script_begin(trial, 3, "");
		job.fused[0] = job.fused[1] = 3;
		flow = job_add(&plan);
		script_warm_up();
		fabric_fault("hang h%u:n%u for=50s", trial % 2, trial / 2 * 2);
		fabric_fault("down h0:n1");
		world_run(2 * RW_SEC, NULL);
		assert_true(messages_seen[RW_MSG_COUNT] > 0);
		assert_in_range(take_stall(flow), 0, 500 * RW_MSEC);
		script_end();
	}
}

/* The new handle has no key on the spare. The old one goes with the connection. */
static void *register_again(void *argument)
{
	struct flow_end *end = argument;
	struct buffer *buffer = &end->driver.buffer;

	buffer->mr = register_host_memory(end, buffer->data, buffer->size);
	return NULL;
}

static void hung_spare_does_not_hold_up_receives_at_home(void **state)
{
	struct flow *flow = move_receiver_to_spare(HOST_MEMORY);
	struct task *task;

	fabric_fault("hang h1:n1 for=50s");
	world_run(RW_SEC, NULL);
	task = task_start(&processes[1], register_again, &flow->ends[RECEIVER]);
	world_run(RW_SEC, NULL);
	task_join(task);
	assert_int_equal(messages_seen[RW_MSG_FENCE], 2);
	assert_int_equal(messages_seen[RW_MSG_COUNT], 1);
	assert_in_range(take_stall(flow), 0, 50 * RW_MSEC);
	script_end();
}

/* Its QP cannot be stopped, but nothing is waiting for that. The stream pauses for long, too. */
static void spare_that_hangs_for_long_ends_nothing(void **state)
{
	for (int host = 0; host < 2; host++) {
		struct flow *flow = start(1, "connectx-roce", HOST_MEMORY);

		flow->plan.pace = 50 * RW_MSEC;
		fabric_fault("down h%d:n0 for=%luns", host, FLAP);
		world_run(FLAP / 2, NULL);
		fabric_fault("hang h%d:n1 for=%luns", host, 6 * GRACE);
		world_run(2 * GRACE, NULL);
		expect_traffic_within(RW_SEC);
		flow->ends[SENDER].next_post_at = world.now + 3 * GRACE;
		world_run(3 * GRACE, NULL);
		assert_true(fabric_counters("*").commands_timed_out >= 5);
		assert_int_equal(messages_seen[RW_MSG_COUNT], 1);
		expect_traffic_within(RW_SEC);
		world_run(2 * GRACE, NULL);
		assert_int_equal(messages_seen[RW_MSG_COUNT], 2);
		script_end();
	}
}

/* What is held up is a chunk in even trials, and an offer in odd ones. */
static void hung_qp_that_holds_traffic_up_gives_an_error(void **state)
{
	for (int trial = 0; trial < 3; trial++) {
		struct flow *flow = start(1, "connectx-roce", HOST_MEMORY);
		const int host = trial / 2;

		fabric_fault("drop h1:n0 what=data dir=%s", trial % 2 ? "out" : "in");
		script_await_message(RW_MSG_QUERY, 10 * RW_USEC);
		fabric_fault("hang h%d:n0 for=%luns", host, 2 * GRACE);
		flow_excuse(flow, world.now + GRACE);
		assert_true(world_run(2 * GRACE, &flow->ends[host].cut_short));
		assert_warned(&processes[host], "cannot stop QP");
		fabric_fault("heal h%d:n0", host);
		job_finish();
		job_end();
	}
}

/* A firewall has come, and no completion does. */
static void peer_is_not_gone_while_the_nic_still_tries(void **state)
{
	start(1, "connectx-roce", HOST_MEMORY);
	network.rejects[1] = 1;
	fabric_fault("rnr h1:n0 for=%luns", 2 * RETRY_BUDGET);
	world_run(2 * RETRY_BUDGET, NULL);
	assert_warned(&processes[0], "look for a firewall");
	expect_traffic_within(RW_SEC);
	end_with_tcp();
}

/* The retry budget is half a second, and only a keepalive tells the receiver that TCP is lost. */
static void peer_is_not_gone_before_its_lifeline_can_answer(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\nhost h count=3\n nic n{n} count=2\n", "NCCL_IB_TIMEOUT=14");
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("down h0:n0 for=400ms");
	world_run(20 * RW_MSEC, NULL);
	flow->ends[SENDER].resume_at = world.now + 400 * RW_MSEC;
	world_run(350 * RW_MSEC, NULL);
	network.rejects[1] = 1;
	fabric_fault("down h0:n1");
	world_run(5 * RW_SEC, NULL);
	assert_warned(&processes[0], "look for a firewall");
	expect_traffic_within(10 * RW_SEC);
	end_with_tcp();
}

/* TCP is away for a moment, while the far port is known to be down. */
static void idle_qp_is_not_used_up_by_a_passing_doubt(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	world_begin(1);
	job_begin("fabric 1\nhost h count=3\n nic n0\n", "NCCL_RAILWEAVE_RECOVERY=0");
	flow = job_add(&plan);
	script_warm_up();
	flow->ends[RECEIVER].next_post_at = world.now + 2 * MINUTE;
	world_run(5 * RW_SEC, NULL);
	fabric_fault("down h1:n0 for=%luns", MINUTE);
	world_run(10 * RW_MSEC, NULL);
	network.down[0][MANAGEMENT] = 1;
	network_break(&processes[0], false);
	world_run(250 * RW_MSEC, NULL);
	network.down[0][MANAGEMENT] = 0;
	world_run(2 * MINUTE, NULL);
	assert_true(network.connections > 1);
	expect_traffic_within(RW_SEC);
	script_end();
}

int spare_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lifeline_leads_home_without_tcp),
		cmocka_unit_test(lifeline_outlasts_a_stopped_sender),
		cmocka_unit_test(receiver_writes_first_while_no_qp_answers),
		cmocka_unit_test(receiver_writes_first_for_one_silent_connection),
		cmocka_unit_test(home_path_is_kept_until_there_is_a_lifeline),
		cmocka_unit_test(borrowed_nic_may_die_with_chunks_unpolled),
		cmocka_unit_test(last_credit_from_a_spare_is_not_overwritten),
		cmocka_unit_test(home_port_flushes_what_a_lost_spare_brought),
		cmocka_unit_test(spare_that_cannot_reach_the_gpu_is_named_once),
		cmocka_unit_test(ionic_rides_out_flaps),
		cmocka_unit_test(receiver_catches_up_before_it_stops),
		cmocka_unit_test(fence_waits_for_memory),
		cmocka_unit_test(fence_outlasts_hung_firmware),
		cmocka_unit_test(idle_sender_probes_a_far_port_that_it_last_knew_as_down),
		cmocka_unit_test(hung_member_does_not_hold_up_the_failover_of_another),
		cmocka_unit_test(hung_spare_does_not_hold_up_receives_at_home),
		cmocka_unit_test(spare_that_hangs_for_long_ends_nothing),
		cmocka_unit_test(hung_qp_that_holds_traffic_up_gives_an_error),
		cmocka_unit_test(peer_is_not_gone_while_the_nic_still_tries),
		cmocka_unit_test(peer_is_not_gone_before_its_lifeline_can_answer),
		cmocka_unit_test(idle_qp_is_not_used_up_by_a_passing_doubt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
