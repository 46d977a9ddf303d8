/* What staged delivery of LL128 costs, in the time of ports and links alone. */
#include <stdio.h>

#include "determinism/gpu_hosts.h"
#include "determinism/script.h"

#define SETTLING_SLOTS 24
#define MEASURED_SLOTS 96

static void await_slots(const struct channel *channel, unsigned count)
{
	const unsigned target = channel->flow->ends[RECEIVER].done + count;

	for (uint64_t start = world.now; channel->flow->ends[RECEIVER].done < target;
	     world_run(10 * RW_USEC, NULL))
		assert_true(world.now < start + 10 * RW_SEC);
}

/* Of the port's rate, which is in Gbit/s. */
static double measure_share(const struct channel *channel, unsigned rate)
{
	uint64_t start, before;

	await_slots(channel, SETTLING_SLOTS);
	start = channel->flow->last_done_at;
	before = channel->done_bytes[PROTO_LL128];
	await_slots(channel, MEASURED_SLOTS);
	return 8.0 * (double)(channel->done_bytes[PROTO_LL128] - before) /
	       (double)(channel->flow->last_done_at - start) / rate;
}

static void measure_at(unsigned rate)
{
	const struct channel_plan plan = { .shares[PROTO_LL128] = 1,
					   .full_slots = true,
					   .hints = true };
	char options[32];
	const struct gpu_setup setup = { "", options, 10 * RW_MSEC, .memory = GPU_DMABUF };
	const struct rw_counters_header *counters;
	const struct channel *channel;
	uint64_t measured;
	double healthy, staged;

	snprintf(options, sizeof(options), "rate=%uG", rate);
	world_begin(1);
	gpu_hosts_begin(gpu_host_named("hgx"), &setup);
	channel = gpu_hosts_connect(0, &plan);
	job.longest_nap = RW_USEC;
	job_start();
	healthy = measure_share(channel, rate);
	counters = published(&processes[1]);
	assert_int_equal(counters->staged_bytes + counters->shadow_bytes, 0);

	fabric_fault("down h1:n0");
	await_slots(channel, 2 * SLOTS);
	measured = channel->done_bytes[PROTO_LL128];
	staged = measure_share(channel, rate);
	measured = channel->done_bytes[PROTO_LL128] - measured;
	print_message(
		"LL128 in full slots at %uG: %.1f%% of the port's rate at home, %.1f%% staged\n",
		rate, 100 * healthy, 100 * staged);
	assert_true(staged >= 0.25);

	/* Each byte enters the NIC three times. More than that would mean that loopback is free. */
	assert_true(staged < 0.35);
	script_end();
	assert_true(counters->staged_bytes >= measured);
	assert_int_equal(counters->shadow_bytes, 0);
}

static void staged_ll128_keeps_a_quarter_of_the_rate(void **state)
{
	measure_at(100);
	measure_at(400);
}

int staging_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(staged_ll128_keeps_a_quarter_of_the_rate),
	};

	return cmocka_run_group_tests_name("staging", tests, NULL, NULL);
}
