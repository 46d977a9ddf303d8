/* Which spare a connection moves to, and its way back: after a drain, and after a NIC's reset. */
#include <stdio.h>

#include "determinism/folder.h"
#include "determinism/gpu_hosts.h"
#include "determinism/script.h"

#define RAILS 8
#define SETTLE (3 * RW_SEC)

static uint64_t bytes_moved(int host, int nic)
{
	char port[16];
	struct rw_sim_counters counters;

	snprintf(port, sizeof(port), "h%d:n%d", host, nic);
	counters = fabric_counters(port);
	return counters.bytes_sent + counters.bytes_received;
}

/* A bit for each of the host's NICs that moves more than probes do. */
static unsigned nics_in_use(int host, int count)
{
	uint64_t before[RAILS];
	unsigned used = 0;

	for (int nic = 0; nic < count; nic++)
		before[nic] = bytes_moved(host, nic);
	world_run(200 * RW_MSEC, NULL);
	for (int nic = 0; nic < count; nic++)
		used |= (unsigned)(bytes_moved(host, nic) > before[nic] + 128 * RW_KIB) << nic;
	return used;
}

static void expect_in_use(unsigned at_sender, unsigned at_receiver, int count)
{
	world_run(SETTLE, NULL);
	assert_int_equal(nics_in_use(0, count), at_sender);
	assert_int_equal(nics_in_use(1, count), at_receiver);
}

static void begin(const char *fabric, const char *settings)
{
	world_begin(1);
	job_begin(fabric, settings);
	job.longest_nap = RW_MSEC;
}

/* Each rail is a subnet. The storage NIC is listed between the first two, so it is the next. */
static void begin_with_storage(bool routed, const char *rate)
{
	char fabric[512];

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\nswitch r count=3\nswitch storage\n%s\nhost h count=3\n"
		 " nic n0 switch=r0 ip=198.18.0.{h+1}/24\n"
		 " nic n1 switch=storage rate=%s ip=198.19.0.{h+1}/24\n"
		 " nic n{n+2} count=2 switch=r{n+1} ip=198.18.{n+1}.{h+1}/24\n",
		 routed ? "router r0 r1 r2" : "", rate);
	begin(fabric, "");
}

static struct flow *start_flow(int dev, enum memory memory)
{
	struct flow_plan plan = steady_flow(dev);
	struct flow *flow;

	plan.ends[SENDER].memory = plan.ends[RECEIVER].memory = memory;
	flow = job_add(&plan);
	script_warm_up();
	return flow;
}

static void storage_nic_is_the_last_spare(void **state)
{
	static const char *const rates[] = { "100G", "400G" };

	for (unsigned trial = 0; trial < 4; trial++) {
		const bool routed = trial % 2;

		begin_with_storage(routed, rates[trial / 2]);
		start_flow(0, HOST_MEMORY);
		fabric_fault("down h1:n0");
		expect_in_use(routed ? 1 << 0 : 1 << 2, 1 << 2, 4);
		fabric_fault("down h1:n2");
		fabric_fault("down h1:n3");
		expect_in_use(1 << 1, 1 << 1, 4);
		script_end();
	}
}

/* It is on the job's own network, and would do for one end alone. */
static void slower_port_loses_to_a_rail_at_both_ends(void **state)
{
	begin("fabric 1\nswitch r count=2\nhost h count=3\n nic n0 switch=r0 ip=198.18.0.{h+1}/24\n"
	      " nic n1 switch=r0 rate=100G ip=198.18.0.{h+101}/24\n"
	      " nic n2 switch=r1 ip=198.18.1.{h+1}/24\n",
	      "");
	start_flow(0, HOST_MEMORY);
	fabric_fault("down h0:n0");
	expect_in_use(1 << 2, 1 << 2, 3);
	script_end();
}

static void only_the_end_that_lost_its_port_borrows(void **state)
{
	for (int trial = 0; trial < 4; trial++) {
		const int host = trial % 2;

		begin_with_storage(true, "100G");
		start_flow(0, HOST_MEMORY);
		fabric_fault("%s h%d:n0", trial / 2 ? "drop" : "down", host);
		expect_in_use(host ? 1 << 0 : 1 << 2, host ? 1 << 2 : 1 << 0, 4);
		script_end();
	}
}

/* By device order n1 would be next. With host memory, the first outage only loads the distances. */
static void nearest_port_takes_over(void **state)
{
	static const struct gpu_host kind = {
		.name = "nearest-last",
		.nics = " nic n0 pcie_switch=x\n nic n1 pcie_switch=y\n nic n2 pcie_switch=x\n",
		.gpus = { "pcie_switch=x" },
	};
	const struct gpu_setup setup = { "", "", RW_MSEC, .memory = GPU_PEERMEM };

	for (int trial = 0; trial < 4; trial++) {
		const int host = trial % 2;

		world_begin(1);
		gpu_hosts_begin(&kind, &setup);
		job.longest_nap = RW_MSEC;
		start_flow(0, trial / 2 ? GPU_PEERMEM : HOST_MEMORY);
		if (trial / 2 == 0) {
			fabric_fault("down h%d:n0 for=1s", host);
			world_run(SETTLE, NULL);
		}
		expect_in_use(1 << 0, 1 << 0, 3);
		fabric_fault("down h%d:n0", host);
		expect_in_use(host ? 1 << 0 : 1 << 2, host ? 1 << 2 : 1 << 0, 3);
		script_end();
	}
}

#define TWO_ROUTED_RAILS                                             \
	"fabric 1\nswitch r count=2\nrouter r0 r1\nhost h count=3\n" \
	" nic n{n} count=2 switch=r{n} ip=198.18.{n}.{h+1}/24\n"

/* The spare that would do alone is slow to answer, so a pair that borrows at both ends is first. */
static void late_answer_of_a_better_spare_still_counts(void **state)
{
	begin(TWO_ROUTED_RAILS, "");
	start_flow(0, HOST_MEMORY);
	fabric_fault("hold h0:n0 peer=h1:n1 for=500ms");
	fabric_fault("down h1:n0");
	world_run(250 * RW_MSEC, NULL);
	assert_int_equal(nics_in_use(0, 2), 1 << 1);
	expect_in_use(1 << 0, 1 << 1, 2);
	script_end();
}

/* The spare that does alone is held six times, and answers after the other pair has taken over. */
static unsigned stalls_on_a_spare(void)
{
	struct flow *flow = start_flow(0, HOST_MEMORY);
	unsigned stalls = 0;

	fabric_fault("down h1:n0");
	expect_in_use(1 << 0, 1 << 1, 2);
	for (int spell = 0; spell < 6; spell++) {
		take_stall(flow);
		fabric_fault("hold h0:n0 peer=h1:n1 for=1s");
		world_run(SETTLE, NULL);
		stalls += take_stall(flow) > 100 * RW_MSEC;
	}
	return stalls;
}

static void better_spare_that_keeps_stalling_is_left(void **state)
{
	begin(TWO_ROUTED_RAILS, "");
	assert_int_equal(stalls_on_a_spare(), 2);
	expect_in_use(1 << 1, 1 << 1, 2);
	script_end();
}

/* The stalls may be congestion, and the slower port would be kept for the whole outage. */
static void stalling_spare_still_beats_a_slower_one(void **state)
{
	begin("fabric 1\nhost h0\n nic n0\n nic n1 rate=100G\nhost h1\n nic n{n} count=2\n", "");
	assert_true(stalls_on_a_spare() > 2);
	assert_true(fabric_counters("h0:n1").imm_wrs);
	expect_in_use(1 << 0, 1 << 1, 2);
	script_end();
}

static void lose_rails(const char *fault, unsigned lost)
{
	unsigned used;

	begin("fabric 1\nswitch r count=8\nrouter r0 r1 r2 r3 r4 r5 r6 r7\nhost h count=3\n"
	      " nic n{n} count=8 switch=r{n} ip=198.18.{n}.{h+1}/24\n",
	      "");
	for (int nic = 0; nic < RAILS; nic++) {
		const struct flow_plan plan = steady_flow(nic);

		if (lost >> nic & 1)
			job_add(&plan);
	}
	script_warm_up();
	for (int nic = 0; nic < RAILS; nic++)
		if (lost >> nic & 1)
			fabric_fault("%s h1:n%d", fault, nic);
	world_run(SETTLE, NULL);
	used = nics_in_use(1, RAILS);
	if (used & lost || __builtin_popcount(used) != __builtin_popcount(lost))
		fail_msg("%s %#x: the traffic is on %#x", fault, lost, used);
	script_end();
}

static void ports_that_are_lost_together_take_different_spares(void **state)
{
	static const unsigned sets[] = { 0x03, 0x05, 0x07, 0x0f, 0x1c, 0xa6 };

	for (size_t i = 0; i < RW_ARRAY_SIZE(sets); i++)
		lose_rails("down", sets[i]);
	lose_rails("drop", 0x03);
}

#define GPU_HOSTS(nics)                                                \
	"fabric 1\nhost h count=3 peermem=yes\n nic n{n} count=" #nics \
	" pcie_switch={n}\n gpu pcie_switch=0\n"

/* With nothing in flight, so that the NIC takes no completion with it. */
static void kill_nic(struct flow *flow, int host)
{
	flow->ends[SENDER].resume_at = world.now + 20 * RW_MSEC;
	world_run(10 * RW_MSEC, NULL);
	fabric_fault("fatal h%d:n0", host);
}

static void nic_is_used_again_after_each_reset(void **state)
{
	for (int trial = 0; trial < 4; trial++) {
		const int host = trial % 2;
		struct flow *flow;

		begin(GPU_HOSTS(2), "");
		watch_warnings("has been reset, and is open again");
		flow = start_flow(0, trial / 2 ? GPU_DMABUF : HOST_MEMORY);
		for (unsigned resets = 1; resets <= 3; resets++) {
			kill_nic(flow, host);
			world_run(20 * RW_SEC, NULL);
			assert_int_equal(nics_in_use(host, 2), 1 << 1);
			fabric_fault("revive h%d:n0", host);
			world_run(10 * RW_SEC, NULL);
			expect_in_use(1 << 0, 1 << 0, 2);
			assert_int_equal(watched_warnings, resets);
		}
		script_end();
	}
}

/* The receiver's unflushed data has keys only in the dead context. */
static void only_nic_may_be_reset_within_the_grace_period(void **state)
{
	for (int trial = 0; trial < 8; trial++) {
		struct flow *flow;

		begin(GPU_HOSTS(1), trial / 4 ? "NCCL_RAILWEAVE_BORROW=none" : "");
		flow = start_flow(0, GPU_PEERMEM);
		if (trial / 2 % 2)
			processes[1].stopped_until = world.now + 20 * RW_MSEC;
		kill_nic(flow, trial % 2);
		world_run(40 * RW_SEC, NULL);
		assert_int_equal(nics_in_use(0, 1), 0);
		fabric_fault("revive h%d:n0", trial % 2);
		world_run(10 * RW_SEC, NULL);
		expect_in_use(1, 1, 1);
		script_end();
	}
}

static void connection_made_after_a_reset_does_not_borrow(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *idle;

	begin(GPU_HOSTS(2), "");
	plan.ends[SENDER].start_delay = plan.ends[RECEIVER].start_delay = 10 * RW_SEC;
	job_add(&plan);
	plan = steady_flow(1);
	idle = job_add(&plan);
	job.quiet_until = 11 * RW_SEC;
	job_start();
	world_run(RW_SEC, NULL);
	assert_true(idle->ends[RECEIVER].done);
	fabric_fault("fatal h1:n0 for=2s");
	world_run(10 * RW_SEC, NULL);
	expect_in_use(3, 3, 2);
	assert_int_equal(messages_seen[RW_MSG_KEYS], 0);
	script_end();
}

/* Half a message keeps the dead context's slot until the new one has keys for the same buffer. */
static void loan_from_before_a_reset_takes_no_new_key_with_it(void **state)
{
	struct flow_plan plan = steady_flow(0);

	script_begin(1, 2, "");
	plan.least_size = plan.most_size = 3 * RW_MIB;
	plan.pace = 50 * RW_MSEC;
	plan.depth = 1;
	job_add(&plan);
	script_warm_up();
	fabric_fault("down h1:n0");
	world_run(RW_SEC, NULL);
	watch_warnings("access error");
	fabric_fault("fatal h1:n1 after=1500K for=3s");
	world_run(12 * RW_SEC, NULL);
	assert_int_equal(fabric_counters("*").faults_fired, 2);
	assert_int_equal(nics_in_use(1, 2), 1 << 1);
	assert_int_equal(watched_warnings, 0);
	script_end();
}

/* Each holds one of the connection's two borrowed slots from then on. */
static void fused_ports_that_were_reset_still_fail_over_and_drain(void **state)
{
	for (int drains = 0; drains < 2; drains++) {
		struct flow *flow;

		begin(GPU_HOSTS(3), "");
		job.fused[0] = job.fused[1] = 2;
		flow = start_flow(3, HOST_MEMORY);
		kill_nic(flow, 1);
		fabric_fault("fatal h1:n1");
		world_run(2 * RW_SEC, NULL);
		fabric_fault("revive h1:n0");
		fabric_fault("revive h1:n1");
		world_run(20 * RW_SEC, NULL);
		assert_false(nics_in_use(1, 3) & 1 << 2);
		take_stall(flow);
		for (int nic = 0; nic < 2; nic++)
			if (drains)
				drain_port(1, nic, true);
			else
				fabric_fault("down h1:n%d", nic);
		world_run(SETTLE, NULL);
		assert_int_equal(nics_in_use(1, 3), 1 << 2);
		assert_in_range(take_stall(flow), 0, 500 * RW_MSEC);
		script_end();
	}
}

/* Part of one message comes through each of two spares, and both are lost. */
static void half_a_receive_keeps_no_slot_from_the_rest(void **state)
{
	for (int gpu = 0; gpu < 2; gpu++) {
		struct flow_plan plan = steady_flow(0);

		begin(GPU_HOSTS(4), "");
		plan.ends[RECEIVER].memory = gpu ? GPU_PEERMEM : HOST_MEMORY;
		plan.least_size = plan.most_size = 4 * RW_MIB;
		plan.pace = 50 * RW_MSEC;
		plan.depth = 1;
		job_add(&plan);
		script_warm_up();
		fabric_fault("down h1:n0");
		world_run(RW_SEC, NULL);
		fabric_fault("down h1:n1 after=1500K");
		fabric_fault("down h1:n2 after=1500K");
		expect_in_use(1 << 0, 1 << 3, 4);
		assert_int_equal(fabric_counters("*").faults_fired, 3);
		script_end();
	}
}

static void drained_port_is_the_last_resort(void **state)
{
	struct flow *flow;

	begin(GPU_HOSTS(3), "");
	flow = start_flow(0, GPU_PEERMEM);
	drain_port(1, 0, true);
	world_run(SETTLE, NULL);
	assert_int_equal(nics_in_use(1, 3), 1 << 1);
	assert_in_range(take_stall(flow), 0, 10 * RW_MSEC);

	watch_warnings("keeps its traffic");
	for (int spare = 1; spare <= 2; spare++) {
		const uint64_t before = fabric_counters("h1:n0").arrivals;

		fabric_fault("down h1:n%d", spare);
		world_run(SETTLE, NULL);
		assert_int_equal(fabric_counters("h1:n0").arrivals > before, spare == 2);
	}
	assert_int_equal(watched_warnings, 1);
	fabric_fault("up h1:n2");
	world_run(SETTLE, NULL);
	assert_int_equal(nics_in_use(1, 3), 1 << 2);
	drain_port(1, 0, false);
	expect_in_use(1, 1, 3);
	script_end();
}

/* Else the cable would be pulled from under it, or from under a spare that is of no use. */
static void idle_connection_leaves_a_drained_port_for_one_that_reaches_its_gpu(void **state)
{
	struct flow *flow;

	begin("fabric 1\nhost h count=3 peermem=yes\n nic n0\n nic n1 gpu_access=broken\n nic n2\n "
	      "gpu\n",
	      "");
	flow = start_flow(0, GPU_PEERMEM);
	flow->ends[RECEIVER].next_post_at = job.quiet_until = world.now + MINUTE;
	world_run(RW_SEC, NULL);
	flow->ends[SENDER].resume_at = job.quiet_until;
	world_run(RW_SEC, NULL);
	watch_warnings("n1:1 is of no use as a spare");
	drain_port(1, 0, true);
	world_run(SETTLE, NULL);
	assert_int_equal(messages_seen[RW_MSG_COUNT], 1);
	assert_int_equal(watched_warnings, 1);
	assert_true(fabric_counters("h1:n2").live_qps);
	drain_port(1, 0, false);
	world_run(SETTLE, NULL);
	assert_int_equal(messages_seen[RW_MSG_COUNT], 2);
	assert_int_equal(fabric_counters("h1:n2").live_qps, 0);
	world_run(MINUTE, NULL);
	assert_int_equal(nics_in_use(1, 3), 1 << 0);
	script_end();
}

int move_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(storage_nic_is_the_last_spare),
		cmocka_unit_test(slower_port_loses_to_a_rail_at_both_ends),
		cmocka_unit_test(only_the_end_that_lost_its_port_borrows),
		cmocka_unit_test(nearest_port_takes_over),
		cmocka_unit_test(late_answer_of_a_better_spare_still_counts),
		cmocka_unit_test(better_spare_that_keeps_stalling_is_left),
		cmocka_unit_test(stalling_spare_still_beats_a_slower_one),
		cmocka_unit_test(ports_that_are_lost_together_take_different_spares),
		cmocka_unit_test(nic_is_used_again_after_each_reset),
		cmocka_unit_test(only_nic_may_be_reset_within_the_grace_period),
		cmocka_unit_test(connection_made_after_a_reset_does_not_borrow),
		cmocka_unit_test(loan_from_before_a_reset_takes_no_new_key_with_it),
		cmocka_unit_test(fused_ports_that_were_reset_still_fail_over_and_drain),
		cmocka_unit_test(half_a_receive_keeps_no_slot_from_the_rest),
		cmocka_unit_test(drained_port_is_the_last_resort),
		cmocka_unit_test(
			idle_connection_leaves_a_drained_port_for_one_that_reaches_its_gpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
