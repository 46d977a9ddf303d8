/* How messages become chunks: batches, whole messages and long chunks, in health and through
 * faults. */
#include "determinism/script.h"

#define FUSED 2 /* the device, on hosts with two NICs */

static struct flow_plan stream_of(size_t size, unsigned depth, int dev)
{
	struct flow_plan plan = steady_flow(dev);

	plan.least_size = plan.most_size = size;
	plan.depth = depth;
	plan.pace = 0;
	return plan;
}

static void begin(uint64_t seed, const char *nic_options, const char *settings, int dev)
{
	char fabric[512] = "fabric 1\ncost command=100us\nrandom reorder=lines\nhost h count=3\n";

	for (int n = 0; n < 2; n++) {
		rw_append(fabric, sizeof(fabric), " nic n%d %s", n, nic_options);
		if (!strstr(nic_options, "-ib"))
			rw_append(fabric, sizeof(fabric), " ip=192.0.2.{h+%d}/24", 16 * n + 1);
		rw_append(fabric, sizeof(fabric), "\n");
	}
	world_begin(seed);
	job_begin(fabric, settings);
	job.fused[0] = job.fused[1] = dev == FUSED ? 2 : 0;
}

static void run_receives(const struct flow *flow, unsigned count)
{
	const uint64_t start = world.now;

	for (count += flow->ends[RECEIVER].done; flow->ends[RECEIVER].done < count;) {
		assert_true(world.now < start + 20 * RW_SEC);
		assert_false(flow->ends[RECEIVER].cut_short);
		world_run(RW_MAX(flow->longest_gap / 8, 20 * RW_USEC), NULL);
	}
}

/* For each receive. */
struct cost {
	double chunks, sender_doorbells, receiver_doorbells;
};

static struct cost measure(struct flow *flow, unsigned receives)
{
	struct rw_sim_counters sender = fabric_counters("h0"), receiver = fabric_counters("h1");
	double done = flow->ends[RECEIVER].done;

	take_stall(flow);
	run_receives(flow, receives);
	done = flow->ends[RECEIVER].done - done;
	return (struct cost){
		(double)(fabric_counters("h1").arrivals - receiver.arrivals) / done,
		(double)(fabric_counters("h0").doorbells - sender.doorbells) / done,
		(double)(fabric_counters("h1").doorbells - receiver.doorbells) / done,
	};
}

/* Once every path is open, and has shown its rate. */
static struct cost steady_cost(const char *nic_options, const char *settings, struct flow_plan plan,
			       unsigned receives)
{
	const uint64_t pace = plan.pace;
	struct flow *flow;
	struct cost cost;

	begin(1, nic_options, settings, plan.ends[SENDER].dev);
	plan.pace = 10 * RW_MSEC;
	flow = job_add(&plan);
	job_start();
	run_receives(flow, 3);
	flow->plan.pace = pace;
	run_receives(flow, receives);
	cost = measure(flow, receives);
	script_end();
	assert_int_equal(messages_seen[RW_MSG_FENCE], 0);
	return cost;
}

static void assert_near(double value, double expected)
{
	if (value < 0.9 * expected || value > 1.1 * expected)
		fail_msg("%.3f is not near %.3f", value, expected);
}

static void group_is_one_chunk_at_any_size(void **state)
{
	static const char *const links[] = { "rate=400G", "rate=400G profile=connectx-ib" };

	for (size_t most = 64; most <= RW_MIB; most *= 128) {
		for (size_t i = 0; i < RW_ARRAY_SIZE(links); i++) {
			struct flow_plan plan = stream_of(most, 1, 0);
			struct cost cost;

			plan.least_size = 0;
			plan.group = MAX_GROUP;
			plan.back_to_back = true;
			plan.pace = RW_MSEC; /* so that every send's buffer is free */
			cost = steady_cost(links[i], "", plan, 20);
			assert_near(cost.chunks, 1);
			assert_near(cost.sender_doorbells, 1);
		}
	}
}

static void long_message_is_cut_by_the_link_speed(void **state)
{
	struct flow_plan plan = stream_of(12 * RW_MIB, 1, 0);

	plan.pace = 10 * RW_MSEC; /* so that counts are read between messages */
	assert_near(steady_cost("rate=400G", "", plan, 4).chunks, 1);
	assert_near(steady_cost("rate=100G", "", plan, 4).chunks, 3);
}

static void lone_message_is_split_only_where_that_is_sooner(void **state)
{
	const char *const four = "NCCL_IB_QPS_PER_CONNECTION=4";
	const struct flow_plan plan = stream_of(RW_MIB / 2, 1, 0);

	assert_near(steady_cost("", "", stream_of(RW_MIB / 2, 1, FUSED), 50).chunks, 2);
	assert_near(steady_cost("", four, plan, 50).chunks, 1);
	assert_true(steady_cost("", "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1",
				plan, 50)
			    .chunks > 2);
}

static void messages_go_whole_while_several_are_in_flight(void **state)
{
	assert_near(steady_cost("rate=25G", "", stream_of(RW_MIB / 2, 8, FUSED), 200).chunks, 1);
}

/* NCCL_IB_QPS_PER_CONNECTION is set so that ECMP has several flows to spread. */
static void lone_messages_take_the_paths_of_one_link_in_turn(void **state)
{
	for (size_t size = 2 * RW_KIB; size <= RW_MIB / 2; size *= 16) {
		struct flow_plan plan = stream_of(size, 1, 0);
		struct rw_sim_qp_info qp;
		struct flow *flow;
		unsigned busy = 0;

		begin(1, "", "NCCL_IB_QPS_PER_CONNECTION=4", 0);
		plan.pace = 2 * RW_MSEC;
		flow = job_add(&plan);
		job_start();
		run_receives(flow, 400);
		for (uint32_t cursor = 0; !world.sim->next_qp(&cursor, &qp);)
			busy += qp.bytes_sent > 75 * size;
		assert_int_equal(busy, 4);
		script_end();
	}
}

static void offers_carry_the_credit_of_every_path(void **state)
{
	struct cost cost =
		steady_cost("", "NCCL_IB_QPS_PER_CONNECTION=4", stream_of(64 * RW_KIB, 8, 0), 2000);

	assert_true(cost.receiver_doorbells < 1.005);
}

/* Each has a 512th of the rate that the port reports, as the most connections that NCCL keeps busy.
 */
static void crowded_port_is_no_stall(void **state)
{
	struct flow_plan plan = stream_of(6 * RW_MIB, 1, 0);

	begin(1, "rate=50G real_rate=1562M", "", 0);
	plan.receives = 1;
	for (int i = 0; i < 16; i++)
		job_add(&plan);
	job_start();
	script_end();
	assert_int_equal(messages_seen[RW_MSG_QUERY], 0);
}

/* Each is two WRs, and too long to share a chunk, so they do not all fit. */
static void long_sends_wait_for_room_in_the_send_queue(void **state)
{
	static const char *const links[] = { "rate=50G", "rate=50G profile=connectx-ib" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(links); i++) {
		struct flow_plan plan = stream_of(RW_MIB * 9 / 8, MAX_DEPTH, 0);
		struct flow *flow;

		begin(1, links[i], "", 0);
		plan.group = MAX_GROUP;
		plan.back_to_back = true;
		flow = job_add(&plan);
		job_start();
		run_receives(flow, 30);
		assert_int_equal(fabric_counters("*").queue_full, 0);
		script_end();
	}
}

static void each_member_of_a_batch_waits_for_its_key_on_a_borrowed_port(void **state)
{
	struct flow_plan plan = stream_of(4 * RW_KIB, 1, 0);
	struct flow *flow;

	begin(1, "", "", 0);
	plan.group = MAX_GROUP;
	plan.back_to_back = plan.ends[SENDER].registers_twice = true;
	plan.pace = 50 * RW_MSEC;
	flow = job_add(&plan);
	job_start();
	run_receives(flow, 3);
	fabric_fault("down h0:n0");
	run_receives(flow, 10);
	assert_true(fabric_counters("h0:n1").bytes_sent > 10 * plan.most_size);
	assert_int_equal(fabric_counters("*").access_errors, 0);
	script_end();
}

/* The receiver may stage what it takes there, and learns where a chunk landed only if it is short.
 */
static void borrowed_port_takes_no_long_chunk(void **state)
{
	struct flow_plan plan = stream_of(4 * RW_MIB, 1, 0);
	struct flow *flow;

	begin(1, "rate=400G", "", 0);
	plan.pace = 50 * RW_MSEC;
	flow = job_add(&plan);
	job_start();
	run_receives(flow, 2);
	assert_near(measure(flow, 3).chunks, 1);
	fabric_fault("down h1:n0");
	run_receives(flow, 3);
	assert_near(measure(flow, 3).chunks, 4);
	assert_true(fabric_counters("h1:n1").arrivals >= 12);
	script_end();
}

/* The port still reports 400G. A whole message would then take over half a second. */
static void chunks_follow_the_rate_that_is_delivered(void **state)
{
	struct flow_plan plan = stream_of(8 * RW_MIB, 1, 0);
	struct flow *flow;
	unsigned long fences;

	begin(1, "rate=400G", "", 0);
	flow = job_add(&plan);
	job_start();
	run_receives(flow, 2);
	assert_near(measure(flow, 2).chunks, 1);

	fabric_fault("rate h0:n0 100M");
	fabric_fault("rate h0:n1 100M");
	run_receives(flow, 3);
	fences = messages_seen[RW_MSG_FENCE];
	assert_in_range(fences, 0, 1);
	assert_near(measure(flow, 5).chunks, 8);
	assert_int_equal(messages_seen[RW_MSG_FENCE], fences);

	fabric_fault("rate h0:n0 20G");
	fabric_fault("rate h0:n1 20G");
	world_run(250 * RW_MSEC, NULL);
	assert_near(measure(flow, 5).chunks, 1);
	script_end();
}

/* Work never stops, and no chunk is as long as the lost one, yet the next outage is a new one. */
static void lose_one_and_go_on(struct flow_plan plan)
{
	struct flow *flow;

	begin(1, "rate=400G", "NCCL_RAILWEAVE_GRACE_SECONDS=2", 0);
	job.longest_nap = 100 * RW_USEC;
	flow = job_add(&plan);
	job_start();
	run_receives(flow, 2);
	fabric_fault("drop h1:n0");
	fabric_fault("rate h1:n1 200M");
	world_run(5 * RW_SEC, NULL);
	assert_true(messages_seen[RW_MSG_COUNT]);
	fabric_fault("drop h1:n1 for=500ms");
	world_run(2 * RW_SEC, NULL);
	assert_false(flow->ends[SENDER].cut_short);
	script_end();
}

static void grace_period_ends_when_a_long_chunk_has_arrived_in_pieces(void **state)
{
	struct flow_plan group = stream_of(RW_MIB / 2, 4, 0);

	group.group = MAX_GROUP;
	group.back_to_back = true;
	lose_one_and_go_on(stream_of(4 * RW_MIB, 4, 0));
	lose_one_and_go_on(group);
}

/* At 50G a chunk has up to 2 MiB, so messages have long chunks at their start, middle and end. */
static void long_chunks_and_batches_arrive_once_through_faults(void **state)
{
	static const char *const links[] = { "rate=50G", "rate=100G profile=connectx-ib",
					     "rate=400G" };
	static const char *const faults[] = { "down h0:n0", "down h1:n0", "drop h1:n0",
					      "drop h1:n0 what=acks", "hold h1:n0" };

	for (unsigned seed = 0; seed < 30; seed++) {
		struct flow_plan plan = stream_of(9 * RW_MIB, 2, seed % 2 ? FUSED : 0);
		struct flow *flow;

		plan.least_size = 0;
		plan.pace = 20 * RW_MSEC;
		if (seed % 4 > 1) {
			plan.group = 3;
			plan.most_size = 3 * RW_MIB;
		}
		begin(seed, links[seed % 3], "", plan.ends[SENDER].dev);
		flow = job_add(&plan);
		job_start();
		run_receives(flow, seed % 2 ? 6 : 1);
		fabric_fault("%s after=%lu for=1s", faults[seed % 5], draw_between(1, 4 * RW_MIB));
		script_await_message(RW_MSG_COUNT, RW_MSEC);
		run_receives(flow, 3);
		script_end();
	}
}

int chunk_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(group_is_one_chunk_at_any_size),
		cmocka_unit_test(long_message_is_cut_by_the_link_speed),
		cmocka_unit_test(lone_message_is_split_only_where_that_is_sooner),
		cmocka_unit_test(messages_go_whole_while_several_are_in_flight),
		cmocka_unit_test(lone_messages_take_the_paths_of_one_link_in_turn),
		cmocka_unit_test(offers_carry_the_credit_of_every_path),
		cmocka_unit_test(crowded_port_is_no_stall),
		cmocka_unit_test(long_sends_wait_for_room_in_the_send_queue),
		cmocka_unit_test(each_member_of_a_batch_waits_for_its_key_on_a_borrowed_port),
		cmocka_unit_test(borrowed_port_takes_no_long_chunk),
		cmocka_unit_test(chunks_follow_the_rate_that_is_delivered),
		cmocka_unit_test(grace_period_ends_when_a_long_chunk_has_arrived_in_pieces),
		cmocka_unit_test(long_chunks_and_batches_arrive_once_through_faults),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
