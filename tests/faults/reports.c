/* What the log says: about an outage, about giving up, and about the plugin itself (F35). */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "faults/faults.h"

#define CONNECTIONS 12

struct crowd {
	struct rw_side sides[CONNECTIONS];
	struct rw_stream *streams[CONNECTIONS];
};

static nccl_result_t run_crowd(struct crowd *crowd)
{
	for (int i = 0; i < CONNECTIONS; i++)
		rw_stream_allow(crowd->streams[i], 4);
	return rw_streams_drain(crowd->streams, CONNECTIONS);
}

static void open_crowd(struct rw_end *end, struct crowd *crowd)
{
	const int dev = rw_case_device(end);

	for (int i = 0; i < CONNECTIONS; i++) {
		crowd->sides[i] = rw_side_open(end, dev);
		crowd->streams[i] = rw_stream_new(
			&crowd->sides[i],
			&(struct rw_traffic){ .slot = 8 * RW_KIB, .seed = (uint64_t)i });
	}
	rw_ok(run_crowd(crowd));
}

static void close_crowd(struct rw_end *end, struct crowd *crowd)
{
	rw_barrier(end);
	for (int i = 0; i < CONNECTIONS; i++) {
		rw_stream_free(crowd->streams[i]);
		rw_side_close(&crowd->sides[i]);
	}
}

static void run_crowd_until_logged(struct rw_end *end, struct crowd *crowd, const char *query)
{
	bool logged = false;

	rw_while(!logged) {
		rw_ok(run_crowd(crowd));
		logged = rw_logs_find(0, RW_ANY_LEVEL, query);
		if (end->rank == 0)
			rw_tell(end, 1, &logged, sizeof(logged));
		else
			rw_hear(end, 0, &logged, sizeof(logged));
	}
}

static double seconds_in(const char *line)
{
	const char *after = strstr(line, " after ");

	rw_check(after, "this line gives no time: %s", line);
	return strtod(after + strlen(" after "), NULL);
}

static void an_outage_is_logged_once_for_all_its_connections(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	char host[64] = "";
	struct crowd crowd;
	uint64_t start;

	open_crowd(end, &crowd);
	start = rw_test_now();
	rw_fault_together(end, test->fault);
	run_crowd_until_logged(end, &crowd, RW_OUTAGE_BEGUN);
	rw_ok(run_crowd(&crowd));
	rw_test_sleep(RW_SEC);
	rw_fault_together(end, test->second_fault);
	run_crowd_until_logged(end, &crowd, RW_OUTAGE_OVER);
	close_crowd(end, &crowd);

	gethostname(host, sizeof(host) - 1);
	rw_expect_warnings(0, RW_OUTAGE_BEGUN, 1);
	rw_expect_lines(0, RW_ANY_LEVEL, test->words, 1, 1);
	rw_expect_lines(1, NCCL_LOG_WARN, "", 0, 1);
	rw_expect_lines(0, RW_ANY_LEVEL, RW_OUTAGE_OVER, 1, 1);
	assert_non_null(strstr(rw_logs_find(0, NCCL_LOG_WARN, RW_OUTAGE_BEGUN), host));
	assert_in_range(seconds_in(rw_logs_find(0, RW_ANY_LEVEL, RW_OUTAGE_OVER)) * 1000, 1000,
			(rw_test_now() - start) / RW_MSEC + 100);
}

/* NCCL 2.26 and 2.27 drop a plugin's error codes, so the line must not wait for a call. */
static void giving_up_is_logged_once_for_all_connections(struct rw_end *end)
{
	struct crowd crowd;

	open_crowd(end, &crowd);
	rw_fault_together(end, "down a:mlx5_0");
	rw_fault_together(end, "clock 50");
	assert_true(run_crowd(&crowd));
	for (int i = 0; i < CONNECTIONS; i++)
		assert_true(rw_streams_drain(&crowd.streams[i], 1));
	close_crowd(end, &crowd);
	rw_expect_warnings(end->rank, RW_GIVING_UP, 1);
}

static void f35_the_log_names_the_release_and_the_interface(struct rw_end *end)
{
	char query[64];
	struct rw_flow flow;

	assert_string_equal(end->net.name, "Railweave");
	rw_flow_open(end, &flow);
	rw_flow_close(&flow);
	snprintf(query, sizeof(query), "%s|v%d", PACKAGE_VERSION, end->net.abi);
	rw_expect_lines(end->rank, NCCL_LOG_INFO, query, 1, 1);
}

/* The ranks of a job may run different releases of NCCL. */
static void f35_ends_with_different_interfaces_work_together(struct rw_end *end)
{
	struct rw_net_error error;
	struct rw_flow flow;

	if (end->rank == rw_case_of(end)->number) {
		assert_int_equal(rw_net_load(end->net.path, NCCL_ABI_OLDEST, &end->net, &error), 0);
		end->net.logger = rw_logs_capture;
	}
	rw_ok(rw_net_init(&end->net));
	rw_flow_open(end, &flow);
	rw_flow_survive(&flow, "down a:mlx5_0");
	rw_flow_close(&flow);
	rw_ok(rw_net_finalize(&end->net));
}

#define INTERFACE(version)                                                               \
	RW_CASE(f35_the_log_names_the_release_and_the_interface, "one file", RW_ONE_NIC, \
		.abi = (version), .not_striped = true)

const struct rw_case rw_report_cases[] = {
	RW_CASE(an_outage_is_logged_once_for_all_its_connections, "the sender's port", RW_TWO_NICS,
		.fault = "down a:mlx5_0", .second_fault = "up a:mlx5_0",
		.words = "mlx5_0:1|pid|is down|now uses|mlx5_1:1"),
	RW_CASE(an_outage_is_logged_once_for_all_its_connections, "the receiver's port",
		RW_TWO_IB_NICS, .fault = "down b:mlx5_0", .second_fault = "up b:mlx5_0",
		.words = "mlx5_0:1|pid|now uses|mlx5_1:1"),
	RW_CASE(an_outage_is_logged_once_for_all_its_connections, "a black hole", RW_TWO_NICS,
		.fault = "drop a:mlx5_0", .second_fault = "heal a:mlx5_0",
		.words = "mlx5_0:1|pid|now uses|mlx5_1:1"),
	RW_CASE(giving_up_is_logged_once_for_all_connections, "twelve", RW_ONE_NIC,
		"NCCL_RAILWEAVE_GRACE_SECONDS=8 " RW_SHORT_RETRIES),
	INTERFACE(6),
	INTERFACE(7),
	INTERFACE(8),
	INTERFACE(9),
	INTERFACE(10),
	INTERFACE(11),
	INTERFACE(12),
	RW_CASE(f35_ends_with_different_interfaces_work_together, "v6 sends", RW_TWO_NICS,
		.abi = 12, .own_init = true, .not_striped = true, .number = 0),
	RW_CASE(f35_ends_with_different_interfaces_work_together, "v6 receives", RW_TWO_NICS,
		.abi = 12, .own_init = true, .not_striped = true, .number = 1),
	{ NULL },
};
