/* How long traffic stands still. Each case runs at several moments, and at both ends. */
#include "determinism/script.h"

#define TRIALS 12
#define RETURN_TRIALS 48 /* a few must fall just after the control link has dialled in vain */

struct outage {
	int nics;
	const char *nic_options;
	bool fused;
	unsigned companions;  /* more connections between the same two ports */
	bool isolated;        /* no route joins the rails */
	bool whole_rail;      /* the fault is at both ends */
	bool carries_control; /* there is no management network */
	const char *fault;    /* with %d for the host */
	const char *cure;
	uint64_t address_delay; /* of the cure */
};

static struct flow *start_outage(const struct outage *outage, unsigned trial)
{
	struct flow_plan plan = steady_flow(outage->fused ? outage->nics : 0);
	int host = (int)(trial % 2);
	struct flow *flow;

	if (outage->isolated)
		script_begin_on_rails(trial, outage->nics);
	else
		script_begin(trial, outage->nics, outage->nic_options ? outage->nic_options : "");
	job.longest_nap = 500 * RW_USEC;
	job.fused[0] = job.fused[1] = outage->fused ? outage->nics : 0;
	if (outage->carries_control) {
		network.has_management = false;
		network.nics_with_ip = outage->nics;
	}
	if (outage->fused) /* large enough to be striped */
		plan.least_size = plan.most_size = 128 * RW_KIB;
	flow = job_add(&plan);
	for (unsigned i = 0; i < outage->companions; i++)
		job_add(&plan);
	script_warm_up();
	world_run(draw_between(0, 110 * RW_MSEC), NULL);
	fabric_fault(outage->fault, host);
	if (outage->whole_rail)
		fabric_fault(outage->fault, !host);
	network.down[host][0] = 1;
	return flow;
}

static void report(const char *what, uint64_t worst, uint64_t bound)
{
	print_message("%s: %.1f ms\n", what, rw_seconds(worst) * 1000);
	assert_in_range(worst, 1, bound);
}

static void check_failover(const char *what, struct outage outage, uint64_t bound)
{
	uint64_t worst = 0;

	for (unsigned trial = 0; trial < TRIALS; trial++) {
		uint64_t stall = 0;

		start_outage(&outage, trial);
		world_run(bound + 50 * RW_MSEC, NULL);
		for (unsigned i = 0; i <= outage.companions; i++) {
			uint64_t own = take_stall(job.flows[i]);

			stall = RW_MAX(stall, own);
		}
		world_trace("stall: %.6f s", rw_seconds(stall));
		worst = RW_MAX(worst, stall);
		script_end();
		assert_true(messages_seen[RW_MSG_COUNT] > 0);
	}
	report(what, worst, bound);
}

static void check_return(const char *what, struct outage outage)
{
	uint64_t worst = 0;

	for (unsigned trial = 0; trial < RETURN_TRIALS; trial++) {
		struct flow *flow = start_outage(&outage, trial);
		const uint64_t lengths[] = { 300 * RW_MSEC, 3 * RW_SEC, 40 * RW_SEC };
		uint64_t back;

		job.longest_nap = 5 * RW_MSEC; /* counts against the plugin */
		world_run(DRAW_FROM(lengths) + draw_between(0, RW_SEC), NULL);
		assert_true(take_stall(flow) > 290 * RW_MSEC);
		fabric_fault(outage.cure, trial % 2);
		world_run(outage.address_delay, NULL);
		network.down[trial % 2][0] = 0;
		for (back = world.now; flow->last_done_at < back && world.now < back + GRACE;)
			world_run(RW_MSEC, NULL);
		world_trace("stall: %.6f s", rw_seconds(world.now - back));
		worst = RW_MAX(worst, world.now - back);
		script_end();
	}
	report(what, worst, 40 * RW_MSEC);
}

static void port_down_stalls_at_most_50_ms(void **state)
{
	struct outage outage = { .nics = 2, .fault = "down h%d:n0" };

	check_failover("port down, borrowed port", outage, 50 * RW_MSEC);
	outage.fused = true;
	check_failover("port down, fused ports", outage, 50 * RW_MSEC);
	outage = (struct outage){ 2, "profile=connectx-ib", .fault = "down h%d:n0" };
	check_failover("port down, InfiniBand", outage, 50 * RW_MSEC);
}

static void port_down_under_the_control_link_stalls_at_most_50_ms(void **state)
{
	struct outage outage = { .nics = 2, .carries_control = true, .fault = "down h%d:n0" };

	check_failover("port down under the control link", outage, 50 * RW_MSEC);
}

static void silent_loss_stalls_at_most_500_ms(void **state)
{
	struct outage outage = { .nics = 2, .fault = "drop h%d:n0" };

	check_failover("silent loss, borrowed port", outage, 500 * RW_MSEC);
	outage.fused = true;
	check_failover("silent loss, fused ports", outage, 500 * RW_MSEC);
}

/* The 14 pairs that keep one of the two home ports are all dead. */
static void silent_loss_of_a_whole_rail_stalls_at_most_500_ms(void **state)
{
	struct outage outage = { 8, "profile=connectx-ib", .whole_rail = true,
				 .fault = "drop h%d:n0" };

	check_failover("silent loss of one rail in eight", outage, 500 * RW_MSEC);
}

/* Earlier outages have proven pairs through the home port, which now die with it. */
static void old_proofs_do_not_lengthen_a_stall(void **state)
{
	const struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 8, "profile=connectx-ib");
	job.longest_nap = 500 * RW_USEC;
	flow = job_add(&plan);
	script_warm_up();
	for (int nic = 0; nic < 4; nic++) {
		fabric_fault("down h1:n%d for=2s", nic);
		world_run(300 * RW_MSEC, NULL);
	}
	assert_true(fabric_counters("h1:n4").bytes_received > RW_MIB);
	world_run(10 * RW_SEC, NULL);
	take_stall(flow);
	fabric_fault("drop h0:n0");
	fabric_fault("drop h1:n0");
	world_run(5 * RW_SEC, NULL);
	report("silent loss of a rail after other outages", take_stall(flow), 500 * RW_MSEC);
	script_end();
}

/* Light traffic finds one dead path at a time, and each of those doubles the stall timeout. */
static void idle_paths_on_a_dead_port_are_found_together(void **state)
{
	struct flow_plan plan = steady_flow(0);
	uint64_t worst = 0;

	plan.pace = 20 * RW_MSEC;
	for (unsigned trial = 0; trial < 4 * TRIALS; trial++) {
		struct flow *flow;

		world_begin(trial);
		job_begin("fabric 1\ncost command=1ms\nhost h count=3\n nic n{n} count=2\n",
			  "NCCL_IB_QPS_PER_CONNECTION=16");
		job.longest_nap = RW_MSEC;
		flow = job_add(&plan);
		script_warm_up();

		/* In half the trials the sender has offers in hand, and loses chunks first. */
		flow->ends[SENDER].resume_at = world.now + 150 * RW_MSEC * (trial % 2);
		world_run(draw_between(40 * RW_MSEC, 140 * RW_MSEC), NULL);
		fabric_fault("drop h%u:n0", trial / 2 % 2);
		world_run(10 * RW_SEC, NULL);
		worst = RW_MAX(worst, world.now - flow->last_done_at);
		worst = RW_MAX(worst, flow->longest_gap);
		script_end();
	}
	report("silent loss, 16 queue pairs", worst, RW_SEC);
}

/* The rails have one subnet prefix, so nothing shows that 56 of the 64 pairs cannot connect. */
static void port_down_on_isolated_rails_stalls_at_most_50_ms(void **state)
{
	const struct outage outage = { .nics = 8, .isolated = true, .fault = "down h%d:n0" };

	check_failover("port down, isolated rails", outage, 50 * RW_MSEC);
}

/* One search serves them all. Each of the others then takes six commands, which queue on a NIC. */
static void connections_to_one_peer_share_the_search_for_a_rail(void **state)
{
	const struct outage outage = {
		.nics = 8, .companions = 7, .isolated = true, .fault = "down h%d:n0"
	};

	check_failover("port down, isolated rails, eight connections", outage,
		       (50 + 7 * 6) * RW_MSEC);
}

static void silent_loss_under_the_control_link_stalls_at_most_500_ms(void **state)
{
	struct outage outage = { .nics = 2, .carries_control = true, .fault = "drop h%d:n0" };

	check_failover("silent loss under the control link", outage, 500 * RW_MSEC);
}

static void lone_port_is_used_within_40_ms_of_its_return(void **state)
{
	struct outage outage = { .nics = 1, .fault = "down h%d:n0", .cure = "up h%d:n0" };

	check_return("lone port returns", outage);
	outage.cure = "up h%d:n0 gid_delay=2s gid_shift=2";
	outage.address_delay = 2 * RW_SEC;
	check_return("its address returns later, at another index", outage);
	outage = (struct outage){ 1, "profile=connectx-ib", .fault = "down h%d:n0",
				  .cure = "up h%d:n0 lid=77" };
	check_return("it returns with another LID", outage);
}

static void lone_port_under_the_control_link_is_used_within_40_ms_of_its_return(void **state)
{
	struct outage outage = { 1, .carries_control = true, .fault = "down h%d:n0",
				 .cure = "up h%d:n0" };

	check_return("lone port returns under the control link", outage);
}

int stall_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(port_down_stalls_at_most_50_ms),
		cmocka_unit_test(port_down_under_the_control_link_stalls_at_most_50_ms),
		cmocka_unit_test(silent_loss_stalls_at_most_500_ms),
		cmocka_unit_test(silent_loss_of_a_whole_rail_stalls_at_most_500_ms),
		cmocka_unit_test(old_proofs_do_not_lengthen_a_stall),
		cmocka_unit_test(idle_paths_on_a_dead_port_are_found_together),
		cmocka_unit_test(port_down_on_isolated_rails_stalls_at_most_50_ms),
		cmocka_unit_test(connections_to_one_peer_share_the_search_for_a_rail),
		cmocka_unit_test(silent_loss_under_the_control_link_stalls_at_most_500_ms),
		cmocka_unit_test(lone_port_is_used_within_40_ms_of_its_return),
		cmocka_unit_test(
			lone_port_under_the_control_link_is_used_within_40_ms_of_its_return),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
