/* F4: a host's only port fails, for longer than a queue pair's retries last, and returns. */
#include "faults/faults.h"

#define GRACE_SECONDS 8

static uint64_t paths_made(struct end *end)
{
	return sim_count(end, "a").create_qp;
}

/* On a busy machine a fault can pass between two posts, so it is given until it costs a path. */
static void lose_the_path(struct feed *feed, const char *fault)
{
	const uint64_t paths = paths_made(feed->end);
	bool lost = false;

	for (int tries = 0; !lost; tries++) {
		check(tries < 5, "the old path outlives the fault");
		feed_survive(feed, fault);
		lost = paths_made(feed->end) > paths;
		if (feed->side.sends)
			tell(feed->end, 1, &lost, sizeof(lost));
		else
			hear(feed->end, 0, &lost, sizeof(lost));
	}
}

static void f4_transfers_pause_and_resume(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	for (int flap = 0; flap < RW_MAX(test->number, 1); flap++)
		lose_the_path(&feed, test->fault);
	feed_close(&feed);
}

static void f4_each_outage_is_logged_with_its_length(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	for (int flap = 1; flap <= 10; flap++) {
		feed_survive(&feed, "down a:mlx5_0 for=600ms");
		feed_until_logged(&feed, OUTAGE_OVER, flap);
	}
	assert_true(sim_count(end, "*").packets_dropped >= 10);
	feed_close(&feed);
	expect_warnings(0, OUTAGE_OVER, 10);

	/* An outage that lasts over a second is announced too. */
	expect_warnings(ANY_END, "", 10 + logs_count(0, NCCL_LOG_WARN, OUTAGE_BEGUN));
	expect_lines(0, NCCL_LOG_WARN, OUTAGE_BEGUN, 0, 10);
}

/* The clock is fast only while the port is down, so that a slow test machine uses up no grace. */
static void f4_delivered_data_restarts_the_grace_period(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	for (int flap = 0; flap < 3; flap++) {
		fault_together(end, "down a:mlx5_0 for=50s");
		fault_together(end, "clock 1000 for=45s");
		check_ok(stream_run(feed.stream, 8));
	}
	feed_close(&feed);
}

static void f4_past_the_grace_period_both_ends_get_an_error(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;
	uint64_t start;

	feed_open(end, &feed);
	start = test_now();
	fault_together(end, "clock 25");
	check_gives(feed_succumb(&feed, test->fault), NCCL_REMOTE_ERROR);
	assert_in_range(test_now() - start, GRACE_SECONDS * RW_SEC, 100 * RW_SEC);
	feed_close(&feed);
	expect_warnings(0, GIVING_UP "|mlx5_0|NCCL_RAILWEAVE_GRACE_SECONDS", 1);
	expect_warnings(1, GIVING_UP, 1);
}

static void an_idle_connection_outlasts_any_outage(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, case_of(end)->fault);
	fault_together(end, "clock 5000 for=299s");
	test_sleep(300 * RW_SEC);
	check_ok(stream_run(feed.stream, 12));
	feed_close(&feed);
}

/* Whatever NCCL's own transport rides out within its retries, the plugin does with no recovery. */
static void a_short_flap_needs_no_recovery(struct end *end)
{
	struct feed feed;
	uint64_t paths;

	feed_open(end, &feed);
	paths = paths_made(end);
	feed_survive(&feed, "down a:mlx5_0 for=1s");
	assert_true(sim_count(end, "*").packets_dropped);
	assert_int_equal(paths_made(end), paths);
	feed_close(&feed);
}

static void heavy_loss_is_survived(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	feed_survive(&feed, "drop b:mlx5_0 percent=20");
	check_ok(stream_run(feed.stream, 24));
	assert_true(sim_count(end, "*").packets_dropped);
	feed_close(&feed);
}

#define FLAP(label, nic, text, ...)                                          \
	FAULT_CASE(f4_transfers_pause_and_resume, label, nic, SHORT_RETRIES, \
		   .fault = text " for=600ms", __VA_ARGS__)
#define GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=8 " SHORT_RETRIES

/* Too small to be cut, so that the other paths of a striped run stay idle and look healthy. */
#define ONE_AT_A_TIME .traffic = { .slot = 24 * RW_KIB, .least = 16 * RW_KIB, .depth = 1 }

const struct fault_case flap_cases[] = {
	FAULT_CASE(f4_each_outage_is_logged_with_its_length, "ten flaps", ONE_IB_NIC,
		   SHORT_RETRIES),
	FLAP("the receiver's port", ONE_IB_NIC, "down b:mlx5_0", .number = 2),
	FLAP("the sender's LID changes", ONE_IB_NIC, "down a:mlx5_0 lid=77"),
	FLAP("the receiver's LID changes", ONE_IB_NIC, "down b:mlx5_0 lid=78"),
	FLAP("the sender's GID moves", ONE_NIC, "down a:mlx5_0 gid_shift=2 gid_delay=300ms"),
	FLAP("the receiver's GID moves", ONE_NIC, "down b:mlx5_0 gid_shift=4 gid_delay=300ms"),
	FLAP("the address is removed", ONE_NIC, "unaddress a:mlx5_0 gid_shift=2"),
	FLAP("no event, and the GID moves", ONE_NIC, "down b:mlx5_0 events=no gid_shift=2"),
	FLAP("a black hole", ONE_NIC, "drop a:mlx5_0"),
	FLAP("only acknowledgements are lost", ONE_NIC, "drop a:mlx5_0 what=acks"),
	FLAP("only offers are lost", ONE_NIC, "drop b:mlx5_0 what=data dir=out"),
	FLAP("packets come after the error", ONE_NIC, "hold b:mlx5_0", .number = 2),
	FLAP("grouped receives into a GPU", ONE_IB_NIC, "down b:mlx5_0",
	     .traffic = { .slot = 64 * RW_KIB, .group = 8, .memory = GPU_DMABUF }),
	FLAP("LL128 into a GPU", ONE_NIC, "drop a:mlx5_0 what=acks",
	     .traffic = { .protocol = PROTO_LL128, .memory = GPU_PEERMEM }),
	FLAP("messages of several chunks", ONE_NIC, "down a:mlx5_0",
	     .traffic = { .slot = 3 * RW_MIB, .least = RW_MIB, .depth = 1 }),
	FLAP("a NIC with the smallest limits", ON_BOTH("nic mlx5_0 profile=minimal\n"),
	     "down a:mlx5_0"),
	FAULT_CASE(f4_delivered_data_restarts_the_grace_period, "three times 50 s", ONE_NIC),
	FAULT_CASE(f4_past_the_grace_period_both_ends_get_an_error, "the sender's port", ONE_IB_NIC,
		   GRACE, .fault = "down a:mlx5_0"),
	FAULT_CASE(f4_past_the_grace_period_both_ends_get_an_error, "the receiver's port", ONE_NIC,
		   GRACE, .fault = "down b:mlx5_0"),
	FAULT_CASE(f4_past_the_grace_period_both_ends_get_an_error, "offers are lost", ONE_NIC,
		   GRACE, .fault = "drop b:mlx5_0 what=data dir=out"),
	FAULT_CASE(f4_past_the_grace_period_both_ends_get_an_error, "only probes pass", ONE_NIC,
		   GRACE, .fault = "drop a:mlx5_0 above=4K", ONE_AT_A_TIME),
	FAULT_CASE(f4_past_the_grace_period_both_ends_get_an_error,
		   "only probes pass, long retries", ONE_NIC,
		   NO_EXIT_DELAY "NCCL_RAILWEAVE_GRACE_SECONDS=8",
		   .fault = "drop b:mlx5_0 above=4K", ONE_AT_A_TIME),
	FAULT_CASE(an_idle_connection_outlasts_any_outage, "a new GID", ONE_NIC,
		   .fault = "down b:mlx5_0 gid_shift=2 for=299s"),
	FAULT_CASE(an_idle_connection_outlasts_any_outage, "a new LID", ONE_IB_NIC,
		   .fault = "down a:mlx5_0 lid=99 for=299s"),
	FAULT_CASE(a_short_flap_needs_no_recovery, "1 s", ONE_IB_NIC,
		   "NCCL_RAILWEAVE_RECOVERY=0 NCCL_IB_TIMEOUT=17"),
	FAULT_CASE(heavy_loss_is_survived, "a fifth of all packets", ONE_NIC, "NCCL_IB_TIMEOUT=10"),
	{ NULL },
};
