/* F4: a host's only port fails, for longer than a queue pair's retries last, and returns. */
#include "faults/faults.h"

#define GRACE_SECONDS 8

static uint64_t paths_made(struct rw_end *end)
{
	return rw_sim_count(end, "a").create_qp;
}

/* On a busy machine a fault can pass between two posts, so it is given until it costs a path. */
static void lose_the_path(struct rw_flow *flow, const char *fault)
{
	const uint64_t paths = paths_made(flow->end);
	bool lost = false;

	for (int tries = 0; !lost; tries++) {
		rw_check(tries < 5, "the old path outlives the fault");
		rw_flow_survive(flow, fault);
		lost = paths_made(flow->end) > paths;
		if (flow->side.sends)
			rw_tell(flow->end, 1, &lost, sizeof(lost));
		else
			rw_hear(flow->end, 0, &lost, sizeof(lost));
	}
}

static void f4_transfers_pause_and_resume(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	for (int flap = 0; flap < RW_MAX(test->number, 1); flap++)
		lose_the_path(&flow, test->fault);
	rw_flow_close(&flow);
}

static void f4_each_outage_is_logged_with_its_length(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	for (int flap = 1; flap <= 10; flap++) {
		rw_flow_survive(&flow, "down a:mlx5_0 for=600ms");
		rw_flow_until_logged(&flow, RW_OUTAGE_OVER, flap);
	}
	assert_true(rw_sim_count(end, "*").packets_dropped >= 10);
	rw_flow_close(&flow);
	rw_expect_warnings(0, RW_OUTAGE_OVER, 10);

	/* An outage that lasts over a second is announced too. */
	rw_expect_warnings(RW_ANY_END, "", 10 + rw_logs_count(0, NCCL_LOG_WARN, RW_OUTAGE_BEGUN));
	rw_expect_lines(0, NCCL_LOG_WARN, RW_OUTAGE_BEGUN, 0, 10);
}

/* The clock is fast only while the port is down, so that a slow test machine uses up no grace. */
static void f4_delivered_data_restarts_the_grace_period(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	for (int flap = 0; flap < 3; flap++) {
		rw_fault_together(end, "down a:mlx5_0 for=50s");
		rw_fault_together(end, "clock 1000 for=45s");
		rw_ok(rw_stream_run(flow.stream, 8));
	}
	rw_flow_close(&flow);
}

static void f4_past_the_grace_period_both_ends_get_an_error(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;
	uint64_t start;

	rw_flow_open(end, &flow);
	start = rw_test_now();
	rw_fault_together(end, "clock 25");
	rw_gives(rw_flow_succumb(&flow, test->fault), NCCL_REMOTE_ERROR);
	assert_in_range(rw_test_now() - start, GRACE_SECONDS * RW_SEC, 100 * RW_SEC);
	rw_flow_close(&flow);
	rw_expect_warnings(0, RW_GIVING_UP "|mlx5_0|NCCL_RAILWEAVE_GRACE_SECONDS", 1);
	rw_expect_warnings(1, RW_GIVING_UP, 1);
}

static void an_idle_connection_outlasts_any_outage(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_fault_together(end, rw_case_of(end)->fault);
	rw_fault_together(end, "clock 5000 for=299s");
	rw_test_sleep(300 * RW_SEC);
	rw_ok(rw_stream_run(flow.stream, 12));
	rw_flow_close(&flow);
}

/* Whatever NCCL's own transport rides out within its retries, the plugin does with no recovery. */
static void a_short_flap_needs_no_recovery(struct rw_end *end)
{
	struct rw_flow flow;
	uint64_t paths;

	rw_flow_open(end, &flow);
	paths = paths_made(end);
	rw_flow_survive(&flow, "down a:mlx5_0 for=1s");
	assert_true(rw_sim_count(end, "*").packets_dropped);
	assert_int_equal(paths_made(end), paths);
	rw_flow_close(&flow);
}

static void heavy_loss_is_survived(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_flow_survive(&flow, "drop b:mlx5_0 percent=20");
	rw_ok(rw_stream_run(flow.stream, 24));
	assert_true(rw_sim_count(end, "*").packets_dropped);
	rw_flow_close(&flow);
}

#define FLAP(label, nic, text, ...)                                          \
	RW_CASE(f4_transfers_pause_and_resume, label, nic, RW_SHORT_RETRIES, \
		.fault = text " for=600ms", __VA_ARGS__)
#define GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=8 " RW_SHORT_RETRIES

/* Too small to be cut, so that the other paths of a striped run stay idle and look healthy. */
#define ONE_AT_A_TIME .traffic = { .slot = 24 * RW_KIB, .least = 16 * RW_KIB, .depth = 1 }

const struct rw_case rw_flap_cases[] = {
	RW_CASE(f4_each_outage_is_logged_with_its_length, "ten flaps", RW_ONE_IB_NIC,
		RW_SHORT_RETRIES),
	FLAP("the receiver's port", RW_ONE_IB_NIC, "down b:mlx5_0", .number = 2),
	FLAP("the sender's LID changes", RW_ONE_IB_NIC, "down a:mlx5_0 lid=77"),
	FLAP("the receiver's LID changes", RW_ONE_IB_NIC, "down b:mlx5_0 lid=78"),
	FLAP("the sender's GID moves", RW_ONE_NIC, "down a:mlx5_0 gid_shift=2 gid_delay=300ms"),
	FLAP("the receiver's GID moves", RW_ONE_NIC, "down b:mlx5_0 gid_shift=4 gid_delay=300ms"),
	FLAP("the address is removed", RW_ONE_NIC, "unaddress a:mlx5_0 gid_shift=2"),
	FLAP("no event, and the GID moves", RW_ONE_NIC, "down b:mlx5_0 events=no gid_shift=2"),
	FLAP("a black hole", RW_ONE_NIC, "drop a:mlx5_0"),
	FLAP("only acknowledgements are lost", RW_ONE_NIC, "drop a:mlx5_0 what=acks"),
	FLAP("only offers are lost", RW_ONE_NIC, "drop b:mlx5_0 what=data dir=out"),
	FLAP("packets come after the error", RW_ONE_NIC, "hold b:mlx5_0", .number = 2),
	FLAP("grouped receives into a GPU", RW_ONE_IB_NIC, "down b:mlx5_0",
	     .traffic = { .slot = 64 * RW_KIB, .group = 8, .memory = RW_GPU_DMABUF }),
	FLAP("LL128 into a GPU", RW_ONE_NIC, "drop a:mlx5_0 what=acks",
	     .traffic = { .protocol = RW_LL128, .memory = RW_GPU_PEERMEM }),
	FLAP("messages of several chunks", RW_ONE_NIC, "down a:mlx5_0",
	     .traffic = { .slot = 3 * RW_MIB, .least = RW_MIB, .depth = 1 }),
	FLAP("a NIC with the smallest limits", RW_ON_BOTH("nic mlx5_0 profile=minimal\n"),
	     "down a:mlx5_0"),
	RW_CASE(f4_delivered_data_restarts_the_grace_period, "three times 50 s", RW_ONE_NIC),
	RW_CASE(f4_past_the_grace_period_both_ends_get_an_error, "the sender's port", RW_ONE_IB_NIC,
		GRACE, .fault = "down a:mlx5_0"),
	RW_CASE(f4_past_the_grace_period_both_ends_get_an_error, "the receiver's port", RW_ONE_NIC,
		GRACE, .fault = "down b:mlx5_0"),
	RW_CASE(f4_past_the_grace_period_both_ends_get_an_error, "offers are lost", RW_ONE_NIC,
		GRACE, .fault = "drop b:mlx5_0 what=data dir=out"),
	RW_CASE(f4_past_the_grace_period_both_ends_get_an_error, "only probes pass", RW_ONE_NIC,
		GRACE, .fault = "drop a:mlx5_0 above=4K", ONE_AT_A_TIME),
	RW_CASE(f4_past_the_grace_period_both_ends_get_an_error, "only probes pass, long retries",
		RW_ONE_NIC, "NCCL_RAILWEAVE_GRACE_SECONDS=8", .fault = "drop b:mlx5_0 above=4K",
		ONE_AT_A_TIME),
	RW_CASE(an_idle_connection_outlasts_any_outage, "a new GID", RW_ONE_NIC,
		.fault = "down b:mlx5_0 gid_shift=2 for=299s"),
	RW_CASE(an_idle_connection_outlasts_any_outage, "a new LID", RW_ONE_IB_NIC,
		.fault = "down a:mlx5_0 lid=99 for=299s"),
	RW_CASE(a_short_flap_needs_no_recovery, "1 s", RW_ONE_IB_NIC,
		"NCCL_RAILWEAVE_RECOVERY=0 NCCL_IB_TIMEOUT=17"),
	RW_CASE(heavy_loss_is_survived, "a fifth of all packets", RW_ONE_NIC, "NCCL_IB_TIMEOUT=10"),
	{ NULL },
};
