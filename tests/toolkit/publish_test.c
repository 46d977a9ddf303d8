/* What the plugin publishes of its connections, counted exactly. Both ends are in this process. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "cli/bench/probe.h"
#include "cli/watch/snapshot.h"
#include "support/fabric.h"

#define MESSAGE_BYTES 70001

static struct fabric *fabric;
static struct rw_net net;
static struct rw_snapshot snapshot;

static int start_plugin(void **state)
{
	struct rw_net_error error;
	char *plugin;
	int err;

	fabric = fabric_start("fabric 1\nhost h\nnic mlx5_{n} count=2\n");
	if (!fabric || asprintf(&plugin, "%s/src/abi/.libs/libnccl-net-railweave.so",
				getenv("RW_BUILDDIR")) < 0)
		return -1;
	setenv("NCCL_RAILWEAVE_COUNTERS", *state ? *state : "owner", 1);
	err = rw_net_load(plugin, 0, &net, &error);
	free(plugin);
	return err || rw_net_init(&net);
}

static int stop_plugin(void **state)
{
	rw_snapshot_free(&snapshot);
	return rw_net_finalize(&net) || fabric_stop(fabric);
}

/* NULL if it publishes nothing. */
static const struct rw_watched_process *this_process(void)
{
	struct rw_process_filter filter = { .pid_count = 1, .pids = { getpid() } };

	rw_snapshot_free(&snapshot);
	assert_int_equal(rw_snapshot_take(&filter, &snapshot), 0);
	return snapshot.processes;
}

/* From the first port to the second. Returns the bytes that arrived; 0 if the sender failed. */
static uint64_t transfer_and_close(void)
{
	struct rw_probe_spec spec = {
		.flow = { &net, rw_bench_traffic_plain(4), MESSAGE_BYTES },
		.device = 1,
		.patience = 60 * RW_SEC,
	};
	struct rw_probe sender, receiver;
	uint64_t bytes;

	rw_probe_listen(&receiver, &spec);
	spec.device = 0;
	rw_probe_connect(&sender, &spec, &receiver.invitation);
	while (sender.stage || (sender.rate > 0 && receiver.flow.done < sender.flow.done)) {
		rw_probe_progress(&sender);
		rw_probe_progress(&receiver);
		sched_yield();
	}
	bytes = sender.rate > 0 ? receiver.flow.bytes : 0;
	rw_probe_close(&sender);
	rw_probe_close(&receiver);
	return bytes;
}

static void every_byte_of_closed_connections_stays_counted(void **state)
{
	uint64_t bytes = transfer_and_close() + transfer_and_close();
	const struct rw_watched_process *process = this_process();

	assert_true(bytes > MESSAGE_BYTES);
	assert_int_equal(process->conn_count, 0);
	assert_int_equal(process->ports[0].totals[RW_TOTAL_SENT_BYTES], bytes);
	assert_int_equal(process->ports[0].totals[RW_TOTAL_RECEIVED_BYTES], 0);
	assert_int_equal(process->ports[1].totals[RW_TOTAL_RECEIVED_BYTES], bytes);
	assert_int_equal(process->peer_count, 1);
	assert_int_equal(process->peers[0].totals[RW_TOTAL_SENT_BYTES], bytes);
	assert_int_equal(process->peers[0].totals[RW_TOTAL_ERRORS], 0);
}

static void a_failed_connection_is_an_error_of_its_port(void **state)
{
	assert_int_equal(fabric_sim()->fault("error h:mlx5_0 10 after=32K"), 0);
	assert_int_equal(transfer_and_close(), 0);
	assert_int_equal(this_process()->ports[0].totals[RW_TOTAL_ERRORS], 1);
}

static void the_setting_turns_them_off(void **state)
{
	assert_true(transfer_and_close() > 0);
	assert_null(this_process());
}

#define TEST(name, access) \
	cmocka_unit_test_prestate_setup_teardown(name, start_plugin, stop_plugin, access)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(every_byte_of_closed_connections_stays_counted, NULL),
		TEST(a_failed_connection_is_an_error_of_its_port, NULL),
		TEST(the_setting_turns_them_off, "off"),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
