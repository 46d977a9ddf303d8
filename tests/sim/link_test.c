/* The link model, on the virtual clock, against figures worked out from its description. */
#include "rig.h"

#define MAX_FLOWS 4
#define ROCE_PAYLOAD (4096.0 / (4096 + 82))
#define NO_COPY VIRTUAL "copy_limit 4K\n"

static struct flow {
	struct rig_end from, to;
	double gbps;
} flows[MAX_FLOWS];

static void open_flow(unsigned index, const char *from, const char *to)
{
	open_end(&flows[index].from, from, "n");
	open_end(&flows[index].to, to, "n");
	connect_ends(&flows[index].from, &flows[index].to);
}

/* Keeps eight messages in flight on each flow for 5 ms. */
static void measure(unsigned count, uint32_t size)
{
	uint64_t start = sim->now(), done[MAX_FLOWS] = { 0 };

	for (unsigned i = 0; i < 8 * count; i++)
		post(&flows[i % count].from, IBV_WR_RDMA_WRITE, size);
	while (sim->now() - start < 5 * MS) {
		sim->advance(US);
		for (unsigned i = 0; i < count; i++) {
			struct ibv_wc wc;

			if (!ibv_poll_cq(flows[i].from.cq, 1, &wc))
				continue;
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			done[i]++;
			post(&flows[i].from, IBV_WR_RDMA_WRITE, size);
		}
	}
	for (unsigned i = 0; i < count; i++)
		flows[i].gbps = 8.0 * size * (double)done[i] / (double)(sim->now() - start);
}

static void expect_rate(unsigned index, double gbps)
{
	assert_float_equal(flows[index].gbps, gbps * ROCE_PAYLOAD, gbps * 0.015);
}

static void latency_is_the_sum_of_its_costs(void **state)
{
	uint64_t start;

	start_pair(VIRTUAL "cost latency=2us fetch=700ns doorbell=100ns poll=1ns completion=50ns\n"
			   "defaults real_rate=8G\n" TWO_HOSTS);
	post_receive(&b, 0);
	start = sim->now();
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 1000);
	expect_status(&b, IBV_WC_SUCCESS);
	assert_int_equal(sim->now() - start, 100 + 700 + (1000 + 82) + 2000 + 1 + 50);
}

static void a_flow_gets_the_payload_rate_of_the_slower_port(void **state)
{
	start_fabric(NO_COPY TWO_HOSTS);
	open_flow(0, "a", "b");
	measure(1, 128 * KIB);
	expect_rate(0, 400);
	start_fabric(NO_COPY TWO_HOSTS "fault rate b:n 100G\n");
	open_flow(0, "a", "b");
	measure(1, 128 * KIB);
	expect_rate(0, 100);
}

static void a_port_shares_its_way_in_with_what_it_writes_to_itself(void **state)
{
	start_fabric(NO_COPY TWO_HOSTS);
	open_flow(0, "a", "b");
	open_flow(1, "b", "b");
	measure(2, 128 * KIB);
	expect_rate(0, 200);
	expect_rate(1, 200);
}

static void an_incast_shares_the_receivers_port(void **state)
{
	start_fabric(NO_COPY "host h count=5\nnic n\n");
	for (unsigned i = 0; i < 4; i++)
		open_flow(i, (char[]){ (char)('1' + i), 0 }, "0");
	measure(4, 128 * KIB);
	for (unsigned i = 0; i < 4; i++)
		expect_rate(i, 100);
}

static void each_queue_pair_of_a_bond_gets_one_member(void **state)
{
	start_fabric(NO_COPY "defaults rate=200G bond=2\n" TWO_HOSTS);
	for (unsigned i = 0; i < 3; i++)
		open_flow(i, "a", "b");
	measure(3, 128 * KIB);
	expect_rate(0, 100);
	expect_rate(1, 200);
	expect_rate(2, 100);
}

static int uplink_of(unsigned index)
{
	struct rw_sim_qp_info qp;
	uint32_t cursor = 0;

	for (unsigned i = 0; i <= 2 * index; i++)
		assert_int_equal(sim->next_qp(&cursor, &qp), 0);
	return qp.uplink;
}

static void flows_that_hash_to_one_uplink_share_it(void **state)
{
	unsigned collisions = 0;

	for (unsigned seed = 1; seed <= 3; seed++) {
		char text[256];

		snprintf(text, sizeof(text),
			 NO_COPY
			 "seed %u\nswitch leaf count=2 uplinks=4\n"
			 "host l count=4\nnic n switch=leaf0\nhost r count=4\nnic n switch=leaf1\n",
			 seed);
		start_fabric(text);
		for (unsigned i = 0; i < 4; i++)
			open_flow(i, (char[]){ (char)('0' + i), 0 },
				  (char[]){ (char)('4' + i), 0 });
		measure(4, 256 * KIB);
		for (unsigned i = 0; i < 4; i++) {
			unsigned sharing = 0;

			for (unsigned k = 0; k < 4; k++)
				sharing += uplink_of(k) == uplink_of(i);
			expect_rate(i, 400.0 / sharing);
			collisions += sharing > 1;
		}
	}
	assert_in_range(collisions, 1, 11);
}

static void a_small_message_is_not_stuck_behind_another_queue_pairs_large_one(void **state)
{
	uint64_t start;

	start_fabric(NO_COPY TWO_HOSTS);
	open_flow(0, "a", "b");
	open_flow(1, "a", "b");
	for (int i = 0; i < DEPTH; i++)
		post(&flows[0].from, IBV_WR_RDMA_WRITE, MIB);
	start = sim->now();
	post(&flows[1].from, IBV_WR_RDMA_WRITE, 8);
	expect_status(&flows[1].from, IBV_WC_SUCCESS);
	assert_in_range(sim->now() - start, 2 * US, 6 * US);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(latency_is_the_sum_of_its_costs),
		TEST(a_flow_gets_the_payload_rate_of_the_slower_port),
		TEST(a_port_shares_its_way_in_with_what_it_writes_to_itself),
		TEST(an_incast_shares_the_receivers_port),
		TEST(each_queue_pair_of_a_bond_gets_one_member),
		TEST(flows_that_hash_to_one_uplink_share_it),
		TEST(a_small_message_is_not_stuck_behind_another_queue_pairs_large_one),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
