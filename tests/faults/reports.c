/* What the log says: about an outage, about giving up, and about the plugin itself (F35). */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "faults/faults.h"

#define CONNECTIONS 12

struct crowd {
	struct side sides[CONNECTIONS];
	struct stream *streams[CONNECTIONS];
};

static nccl_result_t run_crowd(struct crowd *crowd)
{
	for (int i = 0; i < CONNECTIONS; i++)
		stream_allow(crowd->streams[i], 4);
	return streams_drain(crowd->streams, CONNECTIONS);
}

static void open_crowd(struct end *end, struct crowd *crowd)
{
	const int dev = case_device(end);

	for (int i = 0; i < CONNECTIONS; i++) {
		crowd->sides[i] = side_open(end, dev);
		crowd->streams[i] =
			stream_new(&crowd->sides[i],
				   &(struct traffic){ .slot = 8 * RW_KIB, .seed = (uint64_t)i });
	}
	check_ok(run_crowd(crowd));
}

static void close_crowd(struct end *end, struct crowd *crowd)
{
	barrier(end);
	for (int i = 0; i < CONNECTIONS; i++) {
		stream_free(crowd->streams[i]);
		side_close(&crowd->sides[i]);
	}
}

static void run_crowd_until_logged(struct end *end, struct crowd *crowd, const char *query)
{
	bool logged = false;

	guarded_while(!logged) {
		check_ok(run_crowd(crowd));
		logged = logs_find(0, ANY_LEVEL, query);
		if (end->rank == 0)
			tell(end, 1, &logged, sizeof(logged));
		else
			hear(end, 0, &logged, sizeof(logged));
	}
}

static double seconds_in(const char *line)
{
	const char *after = strstr(line, " after ");

	check(after, "this line gives no time: %s", line);
	return strtod(after + strlen(" after "), NULL);
}

static void an_outage_is_logged_once_for_all_its_connections(struct end *end)
{
	const struct fault_case *test = case_of(end);
	char host[64] = "";
	struct crowd crowd;
	uint64_t start;

	fault_together(end, "clock 1"); /* or a short pause of either end is an outage of its own */
	open_crowd(end, &crowd);
	start = test_now();
	fault_together(end, test->fault);
	run_crowd_until_logged(end, &crowd, OUTAGE_BEGUN);
	check_ok(run_crowd(&crowd));
	test_sleep(RW_SEC);
	fault_together(end, test->second_fault);
	run_crowd_until_logged(end, &crowd, OUTAGE_OVER);
	close_crowd(end, &crowd);

	gethostname(host, sizeof(host) - 1);
	expect_warnings(0, OUTAGE_BEGUN, 1);
	expect_lines(0, ANY_LEVEL, test->words, 1, 1);
	expect_lines(1, NCCL_LOG_WARN, "", 0, 1);
	expect_lines(0, ANY_LEVEL, OUTAGE_OVER, 1, 1);
	assert_non_null(strstr(logs_find(0, NCCL_LOG_WARN, OUTAGE_BEGUN), host));
	assert_in_range(seconds_in(logs_find(0, ANY_LEVEL, OUTAGE_OVER)) * 1000, 1000,
			(test_now() - start) / RW_MSEC + 100);

	/* Idle workers end after a second, just when ThreadSanitizer looks for unjoined threads. */
	fault_together(end, "clock 10");
}

/* NCCL 2.26 and 2.27 drop a plugin's error codes, so the line must not wait for a call. */
static void giving_up_is_logged_once_for_all_connections(struct end *end)
{
	struct crowd crowd;

	open_crowd(end, &crowd);
	fault_together(end, "down a:mlx5_0");
	fault_together(end, "clock 50");
	assert_true(run_crowd(&crowd));
	for (int i = 0; i < CONNECTIONS; i++)
		assert_true(streams_drain(&crowd.streams[i], 1));
	close_crowd(end, &crowd);
	expect_warnings(end->rank, GIVING_UP, 1);
}

static void f35_the_log_names_the_release_and_the_interface(struct end *end)
{
	char query[64];
	struct feed feed;

	assert_string_equal(end->net.name, "Railweave");
	feed_open(end, &feed);
	feed_close(&feed);
	snprintf(query, sizeof(query), "%s|v%d", PACKAGE_VERSION, end->net.abi);
	expect_lines(end->rank, NCCL_LOG_INFO, query, 1, 1);
}

/* The ranks of a job may run different releases of NCCL. */
static void f35_ends_with_different_interfaces_work_together(struct end *end)
{
	struct rw_net_error error;
	struct feed feed;

	if (end->rank == case_of(end)->number) {
		assert_int_equal(rw_net_load(end->net.path, NCCL_ABI_OLDEST, &end->net, &error), 0);
		end->net.logger = logs_capture;
	}
	check_ok(rw_net_init(&end->net));
	feed_open(end, &feed);
	feed_survive(&feed, "down a:mlx5_0");
	feed_close(&feed);
	check_ok(rw_net_finalize(&end->net));
}

#define INTERFACE(version)                                                               \
	FAULT_CASE(f35_the_log_names_the_release_and_the_interface, "one file", ONE_NIC, \
		   .abi = (version), .not_striped = true)

const struct fault_case report_cases[] = {
	FAULT_CASE(an_outage_is_logged_once_for_all_its_connections, "the sender's port", TWO_NICS,
		   .fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0",
		   .words = "mlx5_0:1|pid|is down|now uses|mlx5_1:1"),
	FAULT_CASE(an_outage_is_logged_once_for_all_its_connections, "the receiver's port",
		   TWO_IB_NICS, .fault = "down b:mlx5_0", .second_fault = "up b:mlx5_0",
		   .words = "mlx5_0:1|pid|now uses|mlx5_1:1"),
	FAULT_CASE(an_outage_is_logged_once_for_all_its_connections, "a black hole", TWO_NICS,
		   .fault = "drop a:mlx5_0", .second_fault = "heal a:mlx5_0",
		   .words = "mlx5_0:1|pid|now uses|mlx5_1:1"),
	FAULT_CASE(giving_up_is_logged_once_for_all_connections, "twelve", ONE_NIC,
		   "NCCL_RAILWEAVE_GRACE_SECONDS=8 " SHORT_RETRIES),
	INTERFACE(6),
	INTERFACE(7),
	INTERFACE(8),
	INTERFACE(9),
	INTERFACE(10),
	INTERFACE(11),
	INTERFACE(12),
	FAULT_CASE(f35_ends_with_different_interfaces_work_together, "v6 sends", TWO_NICS,
		   .abi = 12, .own_init = true, .not_striped = true, .number = 0),
	FAULT_CASE(f35_ends_with_different_interfaces_work_together, "v6 receives", TWO_NICS,
		   .abi = 12, .own_init = true, .not_striped = true, .number = 1),
	{ NULL },
};
