/* Which pair of ports stands in for one that has failed. */
#include <stdio.h>

#include "determinism/script.h"

/* n1 is nearest, but is on a storage network. The event shows that the far port is not to blame. */
static void port_down_leaves_the_other_end_on_its_own_port(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	world_begin(1);
	job_begin("fabric 1\ncost command=1ms\ndefaults profile=connectx-ib\nswitch storage\n"
		  "host h count=3\n nic n0\n nic n1 switch=storage\n nic n2\n",
		  "");
	job_add(&plan);
	script_warm_up();
	fabric_fault("down h0:n0");
	world_run(RW_SEC, NULL);
	assert_true(fabric_counters("h0:n2").bytes_sent > RW_MIB);
	assert_int_equal(fabric_counters("h1:n1").bytes_received, 0);
	script_end();
}

static void pause_flow(struct flow *flow, uint64_t length)
{
	flow->ends[SENDER].resume_at = flow->ends[RECEIVER].resume_at = world.now + length;
}

/* Two connections on the first of eight ports, a second into the sleeper's pause. */
static void begin_with_sleeper(struct flow **finder, struct flow **sleeper, uint64_t length)
{
	const struct flow_plan plan = steady_flow(0);

	script_begin(1, 8, "profile=connectx-ib");
	*finder = job_add(&plan);
	*sleeper = job_add(&plan);
	script_warm_up();
	pause_flow(*sleeper, length);
	world_run(RW_SEC, NULL);
}

/* One connection finds the stand-in and falls idle. The other was idle when the port failed. */
static void connection_that_wakes_in_an_outage_takes_the_nearest_stand_in(void **state)
{
	struct flow *finder, *sleeper;
	uint64_t done;

	begin_with_sleeper(&finder, &sleeper, 4 * RW_SEC);
	fabric_fault("down h0:n0");
	world_run(RW_SEC, NULL);
	assert_true(fabric_counters("h0:n1").bytes_sent > RW_MIB);
	pause_flow(finder, 4 * RW_SEC);
	done = sleeper->ends[RECEIVER].done;
	world_run(3 * RW_SEC, NULL);
	assert_true(sleeper->ends[RECEIVER].done > done + 100);
	assert_int_equal(fabric_counters("h0:n2").bytes_sent, 0);
	script_end();
}

static void connection_that_wakes_in_an_outage_does_not_repeat_a_long_search(void **state)
{
	struct flow *finder, *sleeper;
	uint64_t done;

	begin_with_sleeper(&finder, &sleeper, 33 * RW_SEC);
	for (int port = 0; port < 14; port++)
		fabric_fault("drop h%d:n%d", port / 7, port % 7);
	world_run(30 * RW_SEC, NULL);
	assert_true(fabric_counters("h0:n7").bytes_sent > RW_MIB);
	assert_true(take_stall(finder) > 5 * RW_SEC);
	pause_flow(finder, 4 * RW_SEC);
	done = sleeper->ends[RECEIVER].done;
	world_run(2 * RW_SEC + 600 * RW_MSEC, NULL);
	assert_true(sleeper->ends[RECEIVER].done > done + 10);
	script_end();
}

/* The stand-in is the home pair of a connection that waits for offers, so its proof is old. */
static void probing_a_healthy_pair_again_is_no_outage(void **state)
{
	const struct flow_plan plans[] = { steady_flow(0), steady_flow(1) };

	for (unsigned trial = 0; trial < 22; trial++) {
		unsigned lines;

		script_begin(trial, 2, "");
		job_add(&plans[0]);
		job_add(&plans[1]);
		script_warm_up();
		job.flows[1]->ends[RECEIVER].resume_at = world.now + 2 * RW_SEC;
		world_run(1200 * RW_MSEC + 5 * RW_MSEC * trial, NULL);
		fabric_fault("down h0:n0");
		fabric_fault("down h1:n0");
		world_run(2 * RW_MSEC, NULL);
		lines = processes[0].lines;
		world_run(RW_SEC, NULL);
		assert_warned(&processes[0], "Traffic now uses n1:1 -> n1:1");
		assert_int_equal(processes[0].lines, lines + 1);
		script_end();
	}
}

static void assert_traffic_returns_home(void)
{
	uint64_t home, spare;

	world_run(15 * RW_SEC, NULL);
	home = fabric_counters("h1:n0").bytes_received;
	spare = fabric_counters("h1:n1").bytes_received;
	world_run(2 * RW_SEC, NULL);
	assert_true(fabric_counters("h1:n0").bytes_received > home + RW_MIB);
	assert_int_equal(fabric_counters("h1:n1").bytes_received, spare);
}

/* Returns the share of receives that finish, while the home pair passes probes and loses offers. */
static double share_despite_lost_offers(int command_ms, bool striped)
{
	struct flow_plan plan = steady_flow(0);
	const uint64_t length = 2 * MINUTE;
	char fabric[128];
	struct flow *flow;
	uint64_t done;

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\ncost command=%dms\nhost h count=3\n nic n{n} count=2\n", command_ms);
	world_begin(1);
	job_begin(fabric, striped ? "NCCL_IB_QPS_PER_CONNECTION=3" : "");
	plan.pace = 20 * RW_MSEC;
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("drop h1:n0 dir=out what=data");
	done = flow->ends[RECEIVER].done;
	world_run(length, NULL);
	done = flow->ends[RECEIVER].done - done;
	assert_true(fabric_counters("h1:n0").packets_dropped);
	fabric_fault("heal h1:n0");
	assert_traffic_returns_home();
	script_end();
	return (double)(done * plan.pace) / (double)length;
}

/* Slow commands let the home pair's attempt come up just after the stand-in's. */
static void stand_in_is_kept_when_the_home_pair_answers_second(void **state)
{
	for (int striped = 0; striped < 2; striped++) {
		for (int command_ms = 5; command_ms <= 20; command_ms *= 2) {
			double share = share_despite_lost_offers(command_ms, striped);

			print_message("lost offers, %d ms commands%s: %.0f%% of receives\n",
				      command_ms, striped ? ", striped" : "", 100 * share);
			assert_true(share > 0.5);
		}
	}
}

int choice_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(port_down_leaves_the_other_end_on_its_own_port),
		cmocka_unit_test(connection_that_wakes_in_an_outage_takes_the_nearest_stand_in),
		cmocka_unit_test(connection_that_wakes_in_an_outage_does_not_repeat_a_long_search),
		cmocka_unit_test(probing_a_healthy_pair_again_is_no_outage),
		cmocka_unit_test(stand_in_is_kept_when_the_home_pair_answers_second),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
