/* The pair of ports that NCCL asks for does not connect, and another does: F8 and F9. */
#include <stdio.h>

#include "faults/faults.h"

#define RAILS(options_a, options_b)                        \
	"switch r{n} count=4\n"                            \
	"host a\nnic mlx5_{n} switch=r{n} " options_a "\n" \
	"host b\nnic mlx5_{n} switch=r{n} " options_b "\n"

#define TWO_SUBNETS                                                           \
	"host a\nnic mlx5_0 ip=192.0.2.1/24\nnic mlx5_1 ip=198.51.100.1/24\n" \
	"host b\nnic mlx5_0 ip=192.0.2.2/24\nnic mlx5_1 ip=198.51.100.2/24\n"

static void f8_a_pair_that_connects_is_used(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;
	int dev[2];

	feed_open(end, &feed);
	check_ok(stream_run(feed.stream, 8));
	feed_until_logged(&feed, DETOUR, 1);
	feed_close(&feed);

	/* Only equal rails meet, so one end has left the device that it was asked to use. */
	for (int rank = 0; rank < 2; rank++) {
		char port[32];

		snprintf(port, sizeof(port), "%c:mlx5_%d", 'a' + rank, test->dev[rank]);
		dev[rank] = port_bytes(end, port) > PROBE_BYTES;
	}
	assert_false(dev[0] && dev[1]);
	expect_warnings(0, DETOUR, 1);
}

static void f8_a_routed_pair_is_kept(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	feed_until_unused(&feed, "a:mlx5_1");
	feed_until_unused(&feed, "b:mlx5_0");
	feed_close(&feed);
	assert_true(port_bytes(end, "a:mlx5_0") && port_bytes(end, "b:mlx5_1"));
	expect_warnings(ANY_END, "", 0);
}

/* The search is made once for each peer, and logged once. */
static void f8_later_connections_do_not_search_again(struct end *end)
{
	struct feed feeds[8];
	int lines;

	feed_open(end, &feeds[0]);
	lines = logs_count(ANY_END, NCCL_LOG_WARN, "");
	barrier(end);
	for (size_t i = 1; i < RW_ARRAY_SIZE(feeds); i++)
		feed_open(end, &feeds[i]);
	expect_warnings(ANY_END, "", lines);
	expect_lines(0, ANY_LEVEL, DETOUR, 1, 1);
	for (size_t i = 0; i < RW_ARRAY_SIZE(feeds); i++)
		feed_close(&feeds[i]);
}

static void no_pair_connects(struct end *end)
{
	struct side side;
	nccl_result_t result;

	fault_together(end, "clock 50");
	if (end->rank == 0)
		result = side_try_connect(end, 1, 0, &side);
	else
		result = side_try_accept(end, 0, 0, &side);

	/* The plugin may hand out a comm before it has a path. */
	if (!result) {
		struct stream *stream = stream_new(&side, &(struct traffic){ 0 });

		assert_true(stream_run(stream, 1));
		stream_free(stream);
	}
	barrier(end);
	side_close(&side);
	expect_warnings(0, case_of(end)->words, 1);
}

/* Each host's port 0 is cabled to the next host's port 1, and shows as two devices. */
#define CORNER(host, out, in)                                         \
	"host " host "\n"                                             \
	"nic rocep1s0f0 pci=0000:01:00.0 ip=198.18." out "0.1/24\n"   \
	"nic rocep1s0f1 pci=0000:01:00.1 ip=198.18." in "0.2/24\n"    \
	"nic roceP2p1s0f0 pci=0002:01:00.0 ip=198.18." out "1.1/24\n" \
	"nic roceP2p1s0f1 pci=0002:01:00.1 ip=198.18." in "1.2/24\n"
#define EDGE(from, to) \
	"cable " from ":rocep1s0f0 " from ":roceP2p1s0f0 " to ":rocep1s0f1 " to ":roceP2p1s0f1\n"
#define TRIANGLE              \
	CORNER("a", "1", "3") \
	CORNER("b", "2", "1") CORNER("c", "3", "2") EDGE("a", "b") EDGE("b", "c") EDGE("c", "a")

#define IB_TRIANGLE                                                  \
	"host h count=3\nnic mlx5_{n} count=2 profile=connectx-ib\n" \
	"cable h0:mlx5_0 h1:mlx5_1\ncable h1:mlx5_0 h2:mlx5_1\ncable h2:mlx5_0 h0:mlx5_1\n"

static void talk_in_all_directions(struct end *end, int dev)
{
	for (int sender = 0; sender < end->count; sender++) {
		for (int receiver = 0; receiver < end->count; receiver++) {
			struct side side;

			if (sender == receiver || (end->rank != sender && end->rank != receiver))
				continue;
			side = side_between(end, sender, receiver, dev);
			exchange(&side, &(struct traffic){ .slot = 16 * RW_KIB, .depth = 2 }, 4);
			side_close(&side);
		}
	}
}

/* No device reaches the device of the same index on another host. */
static void f9_a_switchless_triangle_works_on_every_device(struct end *end)
{
	int count;

	check_ok(rw_net_devices(&end->net, &count));
	assert_int_equal(count, case_of(end)->number);
	for (int dev = 0; dev < count; dev++)
		talk_in_all_directions(end, dev);
	barrier(end);
}

/* An address or a port that looks right and leads nowhere. port is the one that works. */
static void a_decoy_is_passed_over(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	feed_until_used(&feed, case_of(end)->port);
	feed_close(&feed);
}

/* The addresses that remain move up in the order of preference. */
static void the_proven_address_outlasts_the_others(struct end *end)
{
	struct feed first, second;
	uint64_t paths;

	feed_open(end, &first);
	paths = sim_count(end, "a").create_qp;
	assert_true(paths > 1); /* the decoy was tried */
	fault_together(end, case_of(end)->fault);
	wait_until(logs_find(ANY_END, ANY_LEVEL, "IBV_EVENT_GID_CHANGE"));
	test_sleep(2 * RW_SEC); /* for the port to be read, and the peer to be told */
	feed_open(end, &second);
	check_ok(stream_run(first.stream, 8));
	assert_int_equal(sim_count(end, "a").create_qp, paths + 1);
	feed_close(&second);
	feed_close(&first);
}

#define THREE_ADDRESSES "nic mlx5_0 ip=203.0.113.1/24,192.0.2.1/24,198.51.100.1/24\n"
#define ONE_ADDRESS "nic mlx5_0 ip=192.0.2.2/24\n"
#define PATIENT "NCCL_RAILWEAVE_STALL_MS=20000" /* so that no false alarm adds a path */
#define NOWHERE SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=8"

const struct fault_case reach_cases[] = {
	FAULT_CASE(f8_a_pair_that_connects_is_used, "two subnets", TWO_SUBNETS, .dev = { 0, 1 }),
	FAULT_CASE(f8_a_pair_that_connects_is_used, "the other way round", TWO_SUBNETS,
		   .dev = { 1, 0 }),
	FAULT_CASE(f8_a_pair_that_connects_is_used, "four IPv6 rails",
		   RAILS("count=4 ip=2001:db8:{n}::1/64", "count=4 ip=2001:db8:{n}::2/64"),
		   .dev = { 3, 1 }),
	FAULT_CASE(f8_a_pair_that_connects_is_used, "one subnet on rails that do not meet",
		   RAILS("count=3", "count=3"), .dev = { 2, 0 }),
	FAULT_CASE(f8_a_pair_that_connects_is_used, "InfiniBand, where nothing refuses",
		   RAILS("count=2 profile=connectx-ib", "count=2 profile=connectx-ib"),
		   .dev = { 0, 1 }),
	FAULT_CASE(f8_a_routed_pair_is_kept, "two subnets", TWO_SUBNETS "router default\n",
		   .dev = { 0, 1 }),
	FAULT_CASE(f8_later_connections_do_not_search_again, "two subnets", TWO_SUBNETS,
		   .dev = { 0, 1 }),
	FAULT_CASE(no_pair_connects, "RoCE",
		   "host a\nnic mlx5_0 ip=192.0.2.1/24\nhost b\nnic mlx5_0 ip=198.51.100.2/24\n",
		   NOWHERE, .words = GIVING_UP "|mlx5_0|192.0.2.1|198.51.100.2"),
	FAULT_CASE(f9_a_switchless_triangle_works_on_every_device, "RoCE", TRIANGLE, .ends = 3,
		   .oldest_abi = 9, .number = 4),
	FAULT_CASE(f9_a_switchless_triangle_works_on_every_device, "cards fused before v9",
		   TRIANGLE, .ends = 3, .abi = 8, .number = 2),
	FAULT_CASE(f9_a_switchless_triangle_works_on_every_device, "InfiniBand", IB_TRIANGLE,
		   .ends = 3, .number = 2),
	FAULT_CASE(a_decoy_is_passed_over, "the sender's first address",
		   "host a\nnic mlx5_0 ip=203.0.113.1/24,192.0.2.1/24\nhost b\nnic mlx5_0 "
		   "ip=192.0.2.2/24\n",
		   .port = "a:mlx5_0"),
	FAULT_CASE(a_decoy_is_passed_over, "the first address of both",
		   "host a\nnic mlx5_0 ip=203.0.113.1/24,192.0.2.1/24\n"
		   "host b\nnic mlx5_0 ip=198.51.100.2/24,192.0.2.2/24\n",
		   .port = "a:mlx5_0"),
	FAULT_CASE(a_decoy_is_passed_over, "IPv4 where only IPv6 is routed",
		   "host a\nnic mlx5_0 ip=203.0.113.1/24,2001:db8::1/64\n"
		   "host b\nnic mlx5_0 ip=198.51.100.2/24,2001:db8::2/64\n",
		   .port = "a:mlx5_0"),
	FAULT_CASE(
		a_decoy_is_passed_over, "an active port that leads nowhere",
		"host a\nnic mlx5_0\nhost b\nnic mlx5_0 switch=none\nnic mlx5_1 switch=none\nnic "
		"mlx5_2\n",
		.port = "b:mlx5_2"),
	FAULT_CASE(a_decoy_is_passed_over, "one address on every host",
		   "host a\nnic mlx5_0 switch=none ip=203.0.113.9/24\nnic mlx5_1\n"
		   "host b\nnic mlx5_0 switch=none ip=203.0.113.9/24\nnic mlx5_1\n",
		   .port = "b:mlx5_1"),
	FAULT_CASE(a_decoy_is_passed_over, "a switch that drops full packets",
		   "switch small mtu=1024\n" ON_BOTH("nic mlx5_0 switch=small\nnic mlx5_1\n"),
		   .port = "b:mlx5_1"),
	FAULT_CASE(the_proven_address_outlasts_the_others, "at the sender",
		   "host a\n" THREE_ADDRESSES "host b\n" ONE_ADDRESS, PATIENT, .not_striped = true,
		   .fault = "unaddress a:mlx5_0 gid=3"),
	FAULT_CASE(the_proven_address_outlasts_the_others, "at the receiver",
		   "host a\n" ONE_ADDRESS "host b\n" THREE_ADDRESSES, PATIENT, .not_striped = true,
		   .fault = "unaddress b:mlx5_0 gid=3"),
	{ NULL },
};
