/* Which port pair takes over from one that has failed. */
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

/* One connection finds the alternate and falls idle. The other was idle when the port failed. */
static void connection_that_wakes_in_an_outage_takes_the_nearest_alternate(void **state)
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

/* The alternate is the home pair of a connection that waits for offers, so its proof is old. */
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
	uint64_t home, all;

	world_run(15 * RW_SEC, NULL);
	home = fabric_counters("h1:n0").bytes_received;
	all = fabric_counters("h1").bytes_received;
	world_run(2 * RW_SEC, NULL);
	assert_true(fabric_counters("h1:n0").bytes_received > home + RW_MIB);
	assert_int_equal(fabric_counters("h1").bytes_received - all,
			 fabric_counters("h1:n0").bytes_received - home);
}

/* Once the traffic has left, no new path is used until the fault is mended; then it returns. */
static void assert_home_is_left_until_mended(struct flow *flow, const char *port)
{
	unsigned long uses, fences;
	unsigned done;

	world_run(15 * RW_SEC, NULL);
	assert_true(fabric_counters("*").packets_dropped);
	uses = messages_seen[RW_MSG_USE];
	fences = messages_seen[RW_MSG_FENCE];
	done = flow->ends[RECEIVER].done;
	flow->longest_gap = 0;

	world_run(2 * MINUTE, NULL);
	assert_int_equal(messages_seen[RW_MSG_USE], uses);
	assert_int_equal(messages_seen[RW_MSG_FENCE], fences);
	assert_true(flow->ends[RECEIVER].done > done);
	assert_in_range(take_stall(flow), 0, flow->plan.pace + 50 * RW_MSEC);

	fabric_fault("heal %s", port);
	assert_traffic_returns_home();
	script_end();
}

static void begin_with_spares(int nics, int command_ms, const char *settings)
{
	char fabric[128];

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\ncost command=%dms\nhost h count=3\n nic n{n} count=%d\n", command_ms,
		 nics);
	world_begin(1);
	job_begin(fabric, settings);
	job.longest_nap = 5 * RW_MSEC;
}

/* Slow commands let the home pair's attempt come up just after the alternate's. */
static void assert_left_until_mended(const char *fault)
{
	struct flow_plan plan = steady_flow(0);

	plan.pace = 20 * RW_MSEC;
	for (int striped = 0; striped < 2; striped++) {
		for (int command_ms = 5; command_ms <= 20; command_ms *= 2) {
			struct flow *flow;

			begin_with_spares(2, command_ms,
					  striped ? "NCCL_IB_QPS_PER_CONNECTION=3" : "");
			flow = job_add(&plan);
			script_warm_up();
			fabric_fault("drop h1:n0 %s", fault);
			assert_home_is_left_until_mended(flow, "h1:n0");
		}
	}
}

static void port_that_loses_only_the_receivers_writes_is_left_until_mended(void **state)
{
	assert_left_until_mended("dir=out what=data");
}

/* The response to a read would acknowledge a write before it, so a probe ends with its write. */
static void port_that_loses_only_acknowledgements_is_left_until_mended(void **state)
{
	assert_left_until_mended("what=acks");
}

/* A probe's read is no longer than an offer, so a route that carries those is good enough. */
static void port_that_loses_only_long_packets_from_the_receiver_is_used(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	script_begin(1, 1, "");
	fabric_fault("drop h1:n0 dir=out above=512");
	job_add(&plan);
	script_warm_up();
	script_end();
	assert_int_equal(processes[0].warnings + processes[1].warnings, 0);
}

static struct flow_plan short_and_long_messages(int dev, size_t longest)
{
	struct flow_plan plan = steady_flow(dev);

	plan.least_size = 0;
	plan.most_size = longest;
	plan.depth = 8;
	plan.pace = 100 * RW_MSEC;
	return plan;
}

static void lose_long_messages_at_home(int nics, size_t limit, bool striped, bool after_flap)
{
	struct flow_plan plan = short_and_long_messages(0, RW_MIB);
	struct flow *flow;

	plan.least_size = RW_MIB * 7 / 8;
	begin_with_spares(nics, 1, striped ? "NCCL_IB_QPS_PER_CONNECTION=3" : "");
	flow = job_add(&plan);
	script_warm_up();
	if (after_flap) {
		fabric_fault("down h1:n0 for=2s");
		world_run(RW_SEC, NULL);
	}
	fabric_fault("drop h1:n0 above=%zu", limit);
	assert_home_is_left_until_mended(flow, "h1:n0");
}

static void route_that_loses_only_long_messages_is_left_until_mended(void **state)
{
	lose_long_messages_at_home(2, 4 * RW_KIB, false, false);
	lose_long_messages_at_home(2, 512 * RW_KIB, false, true);
	lose_long_messages_at_home(2, 32 * RW_KIB, true, false);
	lose_long_messages_at_home(8, 32 * RW_KIB, false, false);
}

/* The 14 pairs that keep one of the two home ports all pass a short probe. */
static void rail_that_loses_only_long_messages_is_left_for_another(void **state)
{
	struct flow_plan plan = short_and_long_messages(0, 256 * RW_KIB);
	struct flow *flow;

	plan.least_size = 224 * RW_KIB;
	begin_with_spares(8, 1, "");
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("drop h0:n0 above=32K");
	fabric_fault("drop h1:n0 above=32K");
	world_run(MINUTE, NULL);
	assert_in_range(take_stall(flow), 200 * RW_MSEC, 5 * RW_SEC);
	script_end();
}

/* The limit leaves room to borrow a port, and none for a long probe's buffer as well. */
static void silent_loss_pins_no_memory_for_long_probes(void **state)
{
	struct flow_plan plan = short_and_long_messages(0, 512 * RW_KIB);
	struct flow *flow;

	plan.least_size = 500 * RW_KIB;
	plan.depth = 2;
	world_begin(1);
	job_begin("fabric 1\ncost command=1ms\nhost h count=3 memlock=3800K\n nic n{n} count=2\n",
		  "");
	job.longest_nap = 5 * RW_MSEC;
	flow = job_add(&plan);
	script_warm_up();
	fabric_fault("drop h1:n0 dir=in");
	world_run(10 * RW_SEC, NULL);
	assert_true(fabric_counters("h1:n1").bytes_received > RW_MIB);
	assert_in_range(take_stall(flow), 0, RW_SEC);
	script_end();
}

/* Each short message that got through would start the grace period again. */
static uint64_t lose_long_messages_everywhere(unsigned seed, uint64_t grace)
{
	int nics = 1 + (int)(seed % 4), fused = seed / 4 % 2 && nics > 1 ? nics : 0;
	struct flow_plan plan =
		short_and_long_messages(fused, seed / 8 % 2 ? 6 * RW_KIB : 256 * RW_KIB);
	char fabric[128], settings[128];
	struct flow *flow;
	uint64_t lost_at;

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\ncost command=1ms\nhost h count=3\n nic n{n} count=%d\n", nics);
	snprintf(settings, sizeof(settings),
		 "NCCL_RAILWEAVE_GRACE_SECONDS=%lu NCCL_IB_QPS_PER_CONNECTION=%u", grace / RW_SEC,
		 1 + seed / 16 % 4);
	world_begin(seed);
	job_begin(fabric, settings);
	job.fused[0] = job.fused[1] = fused;
	plan.group = seed % 3 ? 1 : 8;
	plan.pace = seed % 5 * grace / 16;
	flow = job_add(&plan);
	script_warm_up();
	for (int nic = 0; nic < nics; nic++)
		fabric_fault("drop h%u:n%d above=4K", seed % 2, nic);
	while (!fabric_counters("*").packets_dropped)
		world_run(10 * RW_MSEC, NULL);

	lost_at = world.now;
	watch_warnings("(203.0.113.2, pid 101): no pair of ports has worked");
	time_to_error(&flow->ends[SENDER]);
	lost_at = flow->ends[SENDER].failed_at - lost_at;
	assert_int_equal(watched_warnings, 1);
	job_finish();
	job_end();
	return lost_at;
}

static void route_that_loses_only_long_messages_gives_an_error_in_time(void **state)
{
	static const uint64_t graces[] = { 8 * RW_SEC, GRACE };

	for (size_t i = 0; i < RW_ARRAY_SIZE(graces); i++) {
		uint64_t worst = 0;

		for (unsigned seed = 0; seed < 128; seed++) {
			uint64_t time = lose_long_messages_everywhere(seed, graces[i]);

			world_trace("seed %u: error after %.1f s", seed, rw_seconds(time));
			worst = RW_MAX(worst, time);
		}
		print_message(
			"long messages lost: error after %.1f s, with a grace period of %.0f\n",
			rw_seconds(worst), rw_seconds(graces[i]));
		assert_in_range(worst, graces[i], graces[i] * 3 / 2);
	}
}

int choice_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(port_down_leaves_the_other_end_on_its_own_port),
		cmocka_unit_test(connection_that_wakes_in_an_outage_takes_the_nearest_alternate),
		cmocka_unit_test(connection_that_wakes_in_an_outage_does_not_repeat_a_long_search),
		cmocka_unit_test(probing_a_healthy_pair_again_is_no_outage),
		cmocka_unit_test(port_that_loses_only_the_receivers_writes_is_left_until_mended),
		cmocka_unit_test(port_that_loses_only_acknowledgements_is_left_until_mended),
		cmocka_unit_test(port_that_loses_only_long_packets_from_the_receiver_is_used),
		cmocka_unit_test(route_that_loses_only_long_messages_is_left_until_mended),
		cmocka_unit_test(rail_that_loses_only_long_messages_is_left_for_another),
		cmocka_unit_test(silent_loss_pins_no_memory_for_long_probes),
		cmocka_unit_test(route_that_loses_only_long_messages_gives_an_error_in_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
