/* Failures that are reported and not repaired: F22, F23, and everything with recovery off. */
#include <stdio.h>

#include "faults/faults.h"

#define BROKEN_AT(a_options, b_options)                                     \
	"host a peermem=yes\nnic mlx5_{n} count=2 pcie_switch=x " a_options \
	"\ngpu pcie_switch=x\n"                                             \
	"host b peermem=yes\nnic mlx5_{n} count=2 pcie_switch=x " b_options \
	"\ngpu pcie_switch=x\n"

#define ADDRESSED "host a\nnic mlx5_0 ip=192.0.2.1/24\nhost b\nnic mlx5_0 ip=192.0.2.2/24\n"
#define NO_RECOVERY "NCCL_RAILWEAVE_RECOVERY=0 "

/* F22: registration succeeds and host memory works, but the NIC cannot reach the GPU. */
static void f22_unreachable_gpu_memory_is_explained_and_not_retried(struct end *end)
{
	const struct fault_case *test = case_of(end);
	const struct traffic on_gpu = { .slot = 4096,
					.least = 8,
					.memory = (enum memory)test->number };
	struct stream *stream;
	struct feed feed;

	feed_open(end, &feed);
	stream = stream_new(&feed.side, &on_gpu);
	assert_true(stream_run(stream, 8));
	barrier(end);
	assert_true(sim_count(end, "*").error_completions);
	assert_int_equal(
		sim_count(end, "a:mlx5_1").create_qp + sim_count(end, "b:mlx5_1").create_qp, 0);
	expect_warnings(end->rank, "", 1);
	expect_warnings(end->rank, "GPU memory|ACS|IOMMU|NCCL_NET_GDR_LEVEL=0|mlx5_0", 1);
	expect_logged(ANY_END, test->words);
	stream_free(stream);
	feed_close(&feed);
}

static void an_access_error_is_reported_and_not_retried(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	feed_succumb(&feed, test->fault);
	feed_close(&feed);
	assert_int_equal(port_bytes(end, "a:mlx5_1") + port_bytes(end, "b:mlx5_1"), 0);
	expect_warnings(end->rank, test->words, 1);
}

static void find_queue_pair(struct end *end, char *text, size_t size)
{
	struct rw_sim_qp_info qp;
	uint32_t cursor = 0;

	do
		assert_int_equal(end->sim->next_qp(&cursor, &qp), 0);
	while (qp.port[0] != 'a');
	snprintf(text, size, "%u", qp.qp_num);
}

/* The sender has every offer before the fault, so that a queue full of work is flushed. */
static void lose_a_full_queue(struct side *side)
{
	const struct traffic traffic = { .slot = 256, .depth = 32, .group = 3 };
	struct stream *stream = stream_new(side, &traffic);
	bool progress;

	stream_allow(stream, 32);
	guarded_while(!side->sends && stream->driver.posted.steps < 32)
		check_ok(stream_poll(stream, &progress));
	side->end->sim->wait_idle();
	fault_together(side->end, "drop a:mlx5_0");
	fault_together(side->end, "clock 50");
	assert_true(streams_drain(&stream, 1));

	/* NCCL's other threads may still call. */
	for (int i = 0; i < 20; i++)
		assert_true(stream_poll(stream, &progress));
	stream_free(stream);
}

/* F23: the only path drops every packet. One completion has the cause, and dozens are flushed. */
static void f23_one_cause_gives_one_error(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;
	char queue_pair[16];

	feed_open(end, &feed);
	find_queue_pair(end, queue_pair, sizeof(queue_pair));
	lose_a_full_queue(&feed.side);
	assert_true(sim_count(end, "a").flushed_completions >= 30);
	feed_close(&feed);
	expect_warnings(end->rank, GIVING_UP, 1);
	expect_lines(end->rank, NCCL_LOG_WARN, "", 1, test->number);
	expect_lines(0, NCCL_LOG_WARN, test->words, 1, test->number);
	expect_lines(0, NCCL_LOG_WARN, queue_pair, 1, test->number);
	expect_warnings(ANY_END, "vendor error 249", 0); /* that of a flushed request */
}

static void with_recovery_off_a_failed_port_is_an_error(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	check_gives(feed_succumb(&feed, case_of(end)->fault), NCCL_REMOTE_ERROR);
	feed_close(&feed);
	if (!case_of(end)->fused[0])
		assert_int_equal(port_bytes(end, "a:mlx5_1") + port_bytes(end, "b:mlx5_1"), 0);
	expect_logged(ANY_END, "NCCL_RAILWEAVE_RECOVERY");
}

/* Nothing but the stall can end this wait before the retries do, after half a minute. */
static void a_stall_shorter_than_the_threshold_is_waited_out(struct end *end)
{
	struct feed feed;
	uint64_t start;

	feed_open(end, &feed);
	fault_together(end, "clock 50");
	start = test_now();
	barrier(end);
	feed_survive(&feed, "drop a:mlx5_0");
	assert_true(test_now() - start >= 5 * RW_SEC);
	assert_int_equal(sim_count(end, "*").error_completions, 0);
	feed_close(&feed);
}

#define F23_FACTS "retr|vendor error 129|192.0.2.1|192.0.2.2|port active|carried"

const struct fault_case error_cases[] = {
	FAULT_CASE(f22_unreachable_gpu_memory_is_explained_and_not_retried, "at the sender",
		   BROKEN_AT("gpu_access=broken", ""), NO_EXIT_DELAY, .number = GPU_PEERMEM,
		   .words = "protection|vendor error 81"),
	FAULT_CASE(f22_unreachable_gpu_memory_is_explained_and_not_retried, "at the receiver",
		   BROKEN_AT("", "gpu_access=broken"), NO_EXIT_DELAY, .number = GPU_DMABUF,
		   .words = "error (status"),
	FAULT_CASE(an_access_error_is_reported_and_not_retried, "remote access", TWO_NICS,
		   NO_EXIT_DELAY, .fault = "error a:mlx5_0 10", .words = "access|mlx5_0"),
	FAULT_CASE(an_access_error_is_reported_and_not_retried, "an offer's protection", TWO_NICS,
		   NO_EXIT_DELAY, .fault = "error b:mlx5_0 4", .words = "protection|mlx5_0"),
	FAULT_CASE(f23_one_cause_gives_one_error, "with recovery off", ADDRESSED,
		   NO_RECOVERY SHORT_RETRIES, .not_striped = true, .words = F23_FACTS, .number = 1),
	FAULT_CASE(f23_one_cause_gives_one_error, "after the grace period", ADDRESSED,
		   SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=8", .not_striped = true,
		   .words = F23_FACTS, .number = 2),
	FAULT_CASE(with_recovery_off_a_failed_port_is_an_error, "at both ends", TWO_NICS,
		   NO_RECOVERY SHORT_RETRIES, .fault = "down a:mlx5_0"),
	FAULT_CASE(with_recovery_off_a_failed_port_is_an_error, "fused", TWO_NICS,
		   NO_RECOVERY SHORT_RETRIES, .fused = { 2, 2 }, .fault = "drop b:mlx5_1"),
	FAULT_CASE(with_recovery_off_a_failed_port_is_an_error, "only at the receiver", TWO_NICS,
		   SHORT_RETRIES, .end_env = { "", NO_RECOVERY }, .fault = "down a:mlx5_0"),
	FAULT_CASE(a_stall_shorter_than_the_threshold_is_waited_out, "5 s", TWO_NICS,
		   "NCCL_RAILWEAVE_STALL_MS=5000 NCCL_IB_TIMEOUT=22"),
	{ NULL },
};
