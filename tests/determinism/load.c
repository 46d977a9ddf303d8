/* Load that must not be taken for failure, a failure under load, and the cost of neither. */
#include "determinism/script.h"

static unsigned long warnings(void)
{
	return processes[0].warnings + processes[1].warnings + processes[2].warnings;
}

static void end_with_few_changes(const char *what, unsigned long most)
{
	script_end();
	print_message("%s: %lu paths retired, %lu warnings\n", what, messages_seen[RW_MSG_FENCE],
		      warnings());
	assert_in_range(messages_seen[RW_MSG_FENCE], 0, most);
}

/* 64 connections into one slow port: each waits several times the stall threshold for its turn. */
static void heavy_incast_changes_few_paths(void **state)
{
	struct flow_plan plan = steady_flow(0);
	uint64_t stall = 0;

	script_begin(1, 2, "");
	fabric_fault("rate h1:n0 50M");
	fabric_fault("rate h1:n1 50M");
	job.process_count = 3;
	plan.least_size = plan.most_size = 128 * RW_KIB;
	plan.receives = 20;
	plan.depth = 4;
	plan.pace = 0;
	for (int i = 0; i < 64; i++) {
		plan.ends[SENDER].process = i % 2 * 2;
		job_add(&plan);
	}
	job_start();
	job_finish();
	for (int i = 0; i < 64; i++)
		stall = RW_MAX(stall, job.flows[i]->longest_gap);
	assert_true(stall > 500 * RW_MSEC);
	end_with_few_changes("incast of 64", 64UL * 8);
}

/* Each 1 MiB chunk takes over twice the stall threshold. */
static void gibibyte_on_a_slow_link_changes_few_paths(void **state)
{
	struct flow_plan plan = steady_flow(0);
	uint64_t start;

#ifdef __SANITIZE_ADDRESS__
	skip(); /* the same code runs in the other cases, on far less memory */
#endif
	script_begin(1, 2, "real_rate=20M");
	start = world.now;
	job.patience = 30 * MINUTE;
	plan.least_size = plan.most_size = RW_GIB;
	plan.receives = plan.depth = 1;
	job_add(&plan);
	job_start();
	end_with_few_changes("1 GiB at 20 Mbit/s", 2);
	assert_int_equal(warnings(), 0);
	assert_true(world.now - start > 3 * GRACE);
}

/* A probe as long as a chunk takes longer than it is given, and competes with the chunks. */
static void probes_do_not_crowd_out_a_very_slow_link(void **state)
{
	struct flow_plan plan = steady_flow(0);
	const double least = 64.0 * RW_MIB * 8 / 2e6;
	uint64_t start;

	script_begin(1, 2, "real_rate=2M");
	start = world.now;
	job.patience = 30 * MINUTE;
	plan.least_size = plan.most_size = 64 * RW_MIB;
	plan.receives = plan.depth = 1;
	job_add(&plan);
	job_start();
	job_finish();
	print_message("64 MiB at 2 Mbit/s: %.2f times the link's own time\n",
		      rw_seconds(world.now - start) / least);
	assert_true(rw_seconds(world.now - start) < 1.3 * least);
	script_end();
}

static void peer_stopped_for_a_minute_changes_few_paths(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 2, "");
	flow = job_add(&plan);
	script_warm_up();
	for (int stopped = 0; stopped < 2; stopped++) {
		processes[stopped].stopped_until = world.now + MINUTE;
		world_run(MINUTE + RW_SEC, NULL);
		assert_in_range(take_stall(flow), MINUTE - RW_SEC, MINUTE + RW_SEC / 2);
	}
	end_with_few_changes("each end stopped for a minute", 2);
	assert_int_equal(warnings(), 0);
}

static unsigned long control_messages(void)
{
	unsigned long count = 0;

	for (int type = 0; type < RW_MSG_TYPES; type++)
		count += messages_seen[type];
	return count;
}

struct work {
	double commands, messages, steps; /* for each connection */
};

static struct work run_herd(int size)
{
	struct flow_plan plan = steady_flow(2);
	uint64_t commands, messages, steps, stall, failed_at;
	struct flow *bystander;

	script_begin(1, 3, "");
	plan.ends[SENDER].proxy = plan.ends[RECEIVER].proxy = 1;
	bystander = job_add(&plan);
	plan = steady_flow(0);
	plan.least_size = plan.most_size = 256;
	plan.pace = 50 * RW_MSEC;
	for (int i = 0; i < size; i++)
		job_add(&plan);
	script_warm_up();

	world_run(200 * RW_MSEC, NULL);
	take_stall(bystander);

	commands = fabric_counters("*").commands;
	messages = control_messages();
	steps = processes[0].locks_taken + processes[1].locks_taken;
	fabric_fault("down h0:n0");
	world_run(100 * RW_USEC, NULL);
	failed_at = world.now;
	script_await_traffic();
	commands = fabric_counters("*").commands - commands;
	messages = control_messages() - messages;
	steps = processes[0].locks_taken + processes[1].locks_taken - steps;
	stall = take_stall(bystander);
	print_message("herd of %d: all moved after %.2f s, with %.1f commands, %.1f messages and "
		      "%.0f locks each; another port stalled %.1f ms\n",
		      size, rw_seconds(world.now - failed_at), (double)commands / size,
		      (double)messages / size, (double)steps / size, rw_seconds(stall) * 1000);
	assert_in_range(stall, 0, 3 * bystander->plan.pace);
	assert_in_range(processes[0].warnings, 1, 2);
	script_end();
	assert_in_range(messages_seen[RW_MSG_COUNT], size, 2 * size);
	return (struct work){ (double)commands / size, (double)messages / size,
			      (double)steps / size };
}

static void herd_of_2000_recovers_with_linear_work(void **state)
{
	struct work small = run_herd(250), large = run_herd(2000);

	assert_true(large.commands < 1.25 * small.commands);
	assert_true(large.messages < 1.25 * small.messages);
	assert_true(large.steps < 1.25 * small.steps);
}

/* Two hosts keep retrying 18 port pairs to the third, and each attempt blocks a worker there. */
static void retries_of_dead_pairs_do_not_hold_up_a_new_connection(void **state)
{
	char fabric[1024] = "fabric 1\ncost command=1ms resolve=600s\nhost h count=3\n";
	struct flow_plan plan = steady_flow(5);
	const uint64_t delay = 180 * MINUTE;
	struct flow *late;

	rw_append(fabric, sizeof(fabric), " nic n0 ip=192.0.2.{h+1}/24\n");
	for (int n = 1; n < 4; n++)
		rw_append(fabric, sizeof(fabric), " nic n%d ip=198.18.{h+%d}.1/24\n", n, 4 * n);
	rw_append(fabric, sizeof(fabric), " nic n4 ip=198.51.100.{h+1}/24\n");
	world_begin(1);
	job_begin(fabric, "");
	job.process_count = 3;
	job.patience = 2 * delay;
	job.longest_nap = 50 * RW_MSEC;
	job.fused[0] = job.fused[1] = job.fused[2] = 4;
	plan.pace = MINUTE;
	job_add(&plan);
	plan.ends[SENDER].process = 2;
	job_add(&plan);
	plan = steady_flow(4);
	plan.ends[SENDER].start_delay = delay;
	late = job_add(&plan);

	job_start();
	world_run(late->ends[SENDER].resume_at - world.now, NULL);
	assert_true(messages_seen[RW_MSG_REFUSED] > 3UL * 18);
	assert_int_equal(late->ends[RECEIVER].done, 0);
	world_run(RW_SEC, NULL);
	assert_true(late->ends[RECEIVER].done > 0);
	script_end();
}

/* No alternate can resolve its peer, and two hosts' attempts block twelve workers at the third. */
static void home_pair_does_not_queue_behind_the_search_for_an_alternate(void **state)
{
	char fabric[1024] = "fabric 1\ncost command=1ms resolve=3s\nhost h count=3\n";
	struct flow_plan plan = steady_flow(0);
	uint64_t healed;

	rw_append(fabric, sizeof(fabric), " nic n0 ip=192.0.2.{h+1}/24\n");
	for (int n = 1; n < 8; n++)
		rw_append(fabric, sizeof(fabric), " nic n%d ip=198.18.{h+%d}.1/24\n", n, 4 * n);
	world_begin(1);
	job_begin(fabric, "NCCL_IB_TIMEOUT=12");
	job.process_count = 3;
	job.longest_nap = 5 * RW_MSEC;
	for (int i = 0; i < 6; i++) {
		plan.ends[SENDER].process = i % 2 * 2;
		job_add(&plan);
	}
	script_warm_up();

	fabric_fault("drop h1:n0");
	world_run(5 * RW_SEC, NULL);
	fabric_fault("heal h1:n0");
	healed = world.now;
	script_await_traffic();
	assert_true(messages_seen[RW_MSG_REFUSED] >= 12);
	assert_in_range(world.now - healed, 0, 15 * RW_SEC);
	script_end();
}

static void healthy_fabric_costs_nothing_extra(void **state)
{
	struct flow_plan plan = steady_flow(0);
	unsigned long wakeups[2];

	script_begin(1, 4, "");
	for (int i = 0; i < 8; i++)
		job_add(&plan);
	script_warm_up();
	world_run(2 * RW_SEC, NULL);

	/* A queue pair and a buffer for each connection, and control memory, on the home port
	 * alone. */
	for (int i = 0; i < 2; i++) {
		struct rw_sim_counters host = fabric_counters(processes[i].name);

		assert_int_equal(host.create_qp, 8);
		assert_in_range(host.reg_mr, 8, 8 + 2);
		assert_int_equal(host.reg_mr, fabric_counters(i ? "h1:n0" : "h0:n0").reg_mr);
	}

	for (int i = 0; i < 8; i++)
		job.flows[i]->plan.pace = 2 * MINUTE;
	world_run(2 * RW_SEC, NULL);
	for (int i = 0; i < 2; i++)
		wakeups[i] = processes[i].wakeups;
	world_run(MINUTE, NULL);
	for (int i = 0; i < 2; i++) {
		wakeups[i] = processes[i].wakeups - wakeups[i];
		print_message("idle h%d: %.1f wake-ups a second\n", i, (double)wakeups[i] / 60);
		assert_in_range(wakeups[i], 0, 600);
	}
	assert_int_equal(network.connections, 1);
	end_with_few_changes("healthy", 0);
	assert_int_equal(warnings(), 0);
}

int load_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(heavy_incast_changes_few_paths),
		cmocka_unit_test(gibibyte_on_a_slow_link_changes_few_paths),
		cmocka_unit_test(probes_do_not_crowd_out_a_very_slow_link),
		cmocka_unit_test(peer_stopped_for_a_minute_changes_few_paths),
		cmocka_unit_test(herd_of_2000_recovers_with_linear_work),
		cmocka_unit_test(retries_of_dead_pairs_do_not_hold_up_a_new_connection),
		cmocka_unit_test(home_pair_does_not_queue_behind_the_search_for_an_alternate),
		cmocka_unit_test(healthy_fabric_costs_nothing_extra),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
