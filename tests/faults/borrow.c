/*
 * Which port may stand in for mlx5_0, and on what terms. NCCL chose its protocols, and whether to
 * flush, for the PCIe route between the GPU and mlx5_0.
 */
#include <stdio.h>
#include <string.h>

#include "faults/faults.h"

/* Data through any NIC but those under the GPU's own switch stays hidden until it is flushed. */
#define GPU_UNDER_X "gpu pcie_switch=x flush=far\n"
#define SPARE_AT(where) ON_BOTH("nic mlx5_0 pcie_switch=x\nnic mlx5_1 " where "\n" GPU_UNDER_X)
#define SAME_SWITCH SPARE_AT("pcie_switch=x")
#define SAME_NODE SPARE_AT("pcie_switch=y")
#define OTHER_NODE SPARE_AT("pcie_switch=y numa=1")
#define ORDERED_NODE \
	ON_BOTH("nic mlx5_{n} count=2 pcie_switch={n}\ngpu pcie_switch=0 flush=far tear=never\n")

#define QUICK_ERROR SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=8 "

static void lose_home_port(struct feed *feed, char spare[16])
{
	const char *host = case_of(feed->end)->port;
	char fault[32];

	snprintf(fault, sizeof(fault), "drop %s:mlx5_0", host);
	snprintf(spare, 16, "%s:mlx5_1", host);
	feed_survive(feed, fault);
	feed_until_used(feed, spare);
}

static int gpu_registrations(struct end *end, const char *nic, bool relaxed)
{
	struct rw_sim_mr_info mr;
	int count = 0;

	for (uint32_t cursor = 0; !end->sim->next_mr(&cursor, &mr);)
		count += !strcmp(mr.nic, nic) && mr.gpu >= 0 &&
			 !!(mr.access & IBV_ACCESS_RELAXED_ORDERING) == relaxed;
	return count;
}

static void the_spare_port_is_borrowed(struct end *end)
{
	struct feed feed;
	char spare[16];

	feed_open(end, &feed);
	lose_home_port(&feed, spare);
	if (case_of(end)->traffic.memory != HOST_MEMORY) {
		assert_int_equal(gpu_registrations(end, "b:mlx5_0", true), 1);
		assert_int_equal(gpu_registrations(end, spare, true), 0);
		assert_int_equal(gpu_registrations(end, spare, false), 1);
	}
	feed_close(&feed);
}

/* The test never calls iflush, so only the plugin's own flush can have shown it the data. */
static void the_plugin_flushes_a_borrowed_port_itself(struct end *end)
{
	struct feed feed;
	char spare[16];

	feed_open(end, &feed);
	assert_int_equal(sim_count(end, "b").gpu_flushes, 0);
	barrier(end);
	lose_home_port(&feed, spare);
	assert_true(sim_count(end, spare).gpu_flushes);
	feed_close(&feed);
}

static void the_spare_port_is_not_borrowed(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;
	char text[32];

	feed_open(end, &feed);
	if (!test_sanitized())
		fault_together(end, "clock 20");
	snprintf(text, sizeof(text), "drop %s:mlx5_0", test->port);
	feed_succumb(&feed, text);
	snprintf(text, sizeof(text), "%s:mlx5_1", test->port);
	assert_int_equal(port_chunks(end, text), 0);
	feed_close(&feed);
	expect_lines(ANY_END, NCCL_LOG_WARN, test->words, 1, 4);
}

/* Registrations in host memory that NICs know by a GPU's addresses. */
static int shadows(const struct feed *feed, const char *nic)
{
	struct rw_sim_mr_info mr, gpu;
	int count = 0;

	for (uint32_t at = 0; !feed->end->sim->next_mr(&at, &gpu);)
		for (uint32_t cursor = 0; !feed->end->sim->next_mr(&cursor, &mr);)
			count += !strcmp(gpu.nic, nic) && gpu.gpu >= 0 && !strcmp(mr.nic, nic) &&
				 mr.gpu < 0 && mr.iova == gpu.iova;
	return count;
}

/* The reader checks each line as soon as its flag is right.
 */
static void a_receive_is_staged_only_if_it_must_be(struct end *end)
{
	struct feed feed;
	char spare[16];

	feed_open(end, &feed);
	lose_home_port(&feed, spare);
	assert_int_equal(shadows(&feed, spare), case_of(end)->traffic.staged);
	barrier(end);
	feed_close(&feed);
}

static void a_spare_port_costs_nothing_until_it_is_needed(struct end *end)
{
	struct rw_sim_counters spare;
	struct feed feed;

	feed_open(end, &feed);
	check_ok(stream_run(feed.stream, 20));
	spare = sim_count(end, end->rank ? "b:mlx5_1" : "a:mlx5_1");
	assert_int_equal(spare.create_qp + spare.create_cq + spare.live_mrs, 0);
	feed_close(&feed);
}

static void buffers_come_and_go_while_a_port_is_borrowed(struct end *end)
{
	struct feed feed;
	char spare[16];

	feed_open(end, &feed);
	lose_home_port(&feed, spare);
	for (int round = 0; round < 3; round++)
		exchange(&feed.side, &case_of(end)->traffic, 8);
	barrier(end);
	assert_int_equal(gpu_registrations(end, spare, false), 1);
	feed_close(&feed);
}

#define GPU .traffic.memory = GPU_PEERMEM
#define BORROW(how) "NCCL_RAILWEAVE_BORROW=" how " "
#define BORROWED(label, hosts, env, host, ...) \
	FAULT_CASE(the_spare_port_is_borrowed, label, hosts, env, .port = host, __VA_ARGS__)
#define REFUSED(label, hosts, env, host, query, ...)                                            \
	FAULT_CASE(the_spare_port_is_not_borrowed, label, hosts, QUICK_ERROR env, .port = host, \
		   .words = query, __VA_ARGS__)

/* The receiver registers eight slots, each with a spare line. */
#define IN_BUFFER(bytes, how, is_staged)        \
	.traffic = { .protocol = (how),         \
		     .slot = (bytes) / 8 - 128, \
		     .depth = 6,                \
		     .memory = GPU_PEERMEM,     \
		     .staged = (is_staged) }
#define STAGED(label, hosts, env, bytes, how, ...)                                         \
	FAULT_CASE(a_receive_is_staged_only_if_it_must_be, label, hosts, env, .port = "b", \
		   IN_BUFFER(bytes, how, true), __VA_ARGS__)
#define DIRECT(label, hosts, env, bytes, how)                                              \
	FAULT_CASE(a_receive_is_staged_only_if_it_must_be, label, hosts, env, .port = "b", \
		   IN_BUFFER(bytes, how, false))
#define USUAL_LL 524288
#define USUAL_LL128 4915200

const struct fault_case borrow_cases[] = {
	BORROWED("on the GPU's NUMA node", SAME_NODE, "", "b", GPU),
	BORROWED("by the sender", SAME_NODE, "", "a", GPU),
	BORROWED("for a dma-buf that NCCL has closed", SAME_NODE, "", "b",
		 .traffic.memory = GPU_DMABUF, .oldest_abi = 9),
	BORROWED("on any node for host memory", OTHER_NODE, "", "b"),
	BORROWED("on any node for GPU memory", OTHER_NODE, "", "b", GPU),
	BORROWED("under the same switch", SAME_SWITCH, BORROW("switch"), "b", GPU),

	STAGED("LL128 by NCCL's hint", SAME_NODE, "", RW_MIB, PROTO_LL128, .oldest_abi = 9),
	STAGED("LL128 in long messages", SAME_NODE, "", 20 * RW_MIB, PROTO_LL128, .abi = 11),
	STAGED("LL128 by its usual size", OTHER_NODE, "", USUAL_LL128, PROTO_LL128, .abi = 8),
	STAGED("LL128 by the size that is set", SAME_NODE, "NCCL_LL128_BUFFSIZE=0x80000", USUAL_LL,
	       PROTO_LL128, .abi = 7),
	STAGED("LL128, whatever NCCL_PROTO says", SAME_NODE, "NCCL_PROTO=^LL128", RW_MIB,
	       PROTO_LL128, .abi = 10),
	STAGED("LL of a size that is not the one set", SAME_NODE, "NCCL_LL_BUFFSIZE=65536",
	       USUAL_LL, PROTO_LL, .abi = 10),
	DIRECT("LL128 under the GPU's switch", SAME_SWITCH, "", USUAL_LL128, PROTO_LL128),
	DIRECT("LL128 if the user says so", ORDERED_NODE, "NCCL_RAILWEAVE_BORROW_LL128=1", RW_MIB,
	       PROTO_LL128),
	DIRECT("LL", OTHER_NODE, "", USUAL_LL, PROTO_LL),
	DIRECT("Simple", OTHER_NODE, "", RW_MIB, PROTO_SIMPLE),

	REFUSED("on another node", OTHER_NODE, BORROW("numa"), "b", "NCCL_RAILWEAVE_BORROW", GPU),
	REFUSED("on another node, by the sender", OTHER_NODE, BORROW("numa"), "a",
		"NCCL_RAILWEAVE_BORROW", GPU),
	REFUSED("under another switch", SAME_NODE, BORROW("switch"), "b", "NCCL_RAILWEAVE_BORROW"),
	REFUSED("if the user says none", SAME_SWITCH, BORROW("none"), "a", "NCCL_RAILWEAVE_BORROW"),
	REFUSED("if only the receiver says none", SAME_SWITCH, "", "b", "NCCL_RAILWEAVE_BORROW",
		.end_env = { "", BORROW("none") }),
	REFUSED("for LL128 if it cannot be staged", "without reg_mr_iova2\n" SAME_NODE, "", "b",
		"cannot be staged", IN_BUFFER(RW_MIB, PROTO_LL128, false), .abi = 10),

	FAULT_CASE(the_plugin_flushes_a_borrowed_port_itself, "peer memory", SAME_NODE, .port = "b",
		   .traffic = { .memory = GPU_PEERMEM, .no_flush = true }, .oldest_abi = 9),
	FAULT_CASE(the_plugin_flushes_a_borrowed_port_itself, "grouped dma-bufs", SAME_NODE,
		   .port = "b",
		   .traffic = { .slot = 64 * RW_KIB,
				.group = 4,
				.memory = GPU_DMABUF,
				.no_flush = true }),
	FAULT_CASE(a_spare_port_costs_nothing_until_it_is_needed, "GPU memory", SAME_SWITCH,
		   "NCCL_RAILWEAVE_STALL_MS=60000", GPU),
	FAULT_CASE(buffers_come_and_go_while_a_port_is_borrowed, "at the receiver", SAME_NODE,
		   .port = "b", .traffic.memory = GPU_DMABUF, .oldest_abi = 9),
	FAULT_CASE(buffers_come_and_go_while_a_port_is_borrowed, "at the sender", SAME_NODE,
		   .port = "a", GPU),
	{ NULL },
};
