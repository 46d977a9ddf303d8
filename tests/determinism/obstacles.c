/* What may block while GPU memory borrows a port: firmware, the CUDA driver, the memlock limit. */
#include "determinism/folder.h"
#include "determinism/gpu_hosts.h"
#include "determinism/script.h"

#define FLAP "for=500ms"

static struct channel *start_at(const char *costs, const char *host, const char *host_options,
				bool ll128_alone)
{
	const struct channel_plan plan = { .shares = { !ll128_alone, !ll128_alone, 1 },
					   .hints = true,
					   .pause = 5 * RW_MSEC };
	const struct gpu_setup setup = { costs, "", 10 * RW_USEC, .memory = GPU_DMABUF,
					 .host_options = host_options };
	struct channel *channel;

	world_begin(1);
	gpu_hosts_begin(gpu_host_named(host), &setup);
	channel = gpu_hosts_connect(0, &plan);
	job.longest_nap = RW_MSEC;
	job.patience = 10 * MINUTE;
	return channel;
}

static struct channel *start(const char *host, const char *host_options, bool ll128_alone)
{
	return start_at("cost command=300us\n", host, host_options, ll128_alone);
}

static void lose_home_until_a_chunk_is_staged(void)
{
	channels_stir();
	fabric_fault("down h1:n0 " FLAP);
	for (const uint64_t until = world.now + RW_SEC; !fabric_counters("h1:n1").arrivals;
	     world_run(20 * RW_USEC, NULL))
		assert_true(world.now < until);
}

static void expect_traffic(const struct channel *channel, uint64_t within)
{
	world_run(within, NULL);
	channels_stir();
	world_run(RW_SEC, NULL);
	assert_true(channel->flow->last_done_at + RW_SEC > world.now);
}

/* At each of the commands that make its QP and register its buffers. */
static void courier_leaves_a_nic_that_hangs_as_it_arrives(void **state)
{
	for (uint64_t delay = 7 * RW_MSEC; delay < 13 * RW_MSEC; delay += 500 * RW_USEC) {
		const struct channel *channel = start("numa", NULL, true);

		script_warm_up();
		channels_stir();
		fabric_fault("down h1:n0 " FLAP);
		world_run(delay, NULL);
		fabric_fault("hang h1:n1");
		expect_traffic(channel, 5 * RW_SEC);
		assert_true(fabric_counters("h1:n1").commands_blocked);
		fabric_fault("heal h1:n1");
		script_end();
	}
}

/* Only a buffer in use is registered as a path joins. */
static void await_open_send(const struct channel *channel)
{
	const struct flow_end *sender = &channel->flow->ends[SENDER];

	for (const uint64_t until = world.now + RW_SEC; sender->posted == sender->done;
	     world_run(RW_USEC / 2, NULL))
		assert_true(world.now < until);
}

/* At each command from the probe's answer to the keys. */
static void spare_that_hangs_as_it_joins_holds_up_no_other(void **state)
{
	for (uint64_t trial = 0; trial < 8; trial++) {
		const struct channel *channel = start("numa", NULL, true);
		const int host = (int)(trial % 2);

		script_warm_up();
		channels_stir();
		await_open_send(channel);
		fabric_fault("down h%d:n0", host);
		world_run(3 * RW_MSEC + trial / 2 * RW_MSEC, NULL);
		fabric_fault("hang h%d:n1", host);
		expect_traffic(channel, 5 * RW_SEC);
		assert_true(fabric_counters("*").commands_blocked);
		assert_in_range(messages_seen[RW_MSG_OPEN], 2, 8);
		fabric_fault("heal h%d:n1", host);
		script_end();
	}
}

static void courier_learns_to_wait_for_slow_firmware(void **state)
{
	const struct channel *channel = start_at("cost command=300ms\n", "numa", NULL, true);

	script_warm_up();
	channels_stir();
	fabric_fault("down h1:n0");
	expect_traffic(channel, MINUTE);
	assert_true(published(&processes[1])->staged_bytes);
	script_end();
}

/* It would carry Simple, and the next LL128 would find the cable pulled. */
static void drained_port_is_not_left_for_one_with_no_room_to_stage(void **state)
{
	const struct channel *channel = start("numa", "memlock=4M", false);

	script_warm_up();
	watch_warnings("cannot be staged");
	drain_port(1, 0, true);
	for (int i = 0; i < 8; i++)
		expect_traffic(channel, RW_SEC);
	assert_int_equal(messages_seen[RW_MSG_COUNT], 0);
	assert_int_equal(watched_warnings, 1);
	script_end();
}

static void courier_does_not_wait_for_the_nic_of_its_last_outage(void **state)
{
	const struct channel *channel = start("numa", NULL, true);

	script_warm_up();
	lose_home_until_a_chunk_is_staged();
	world_run(100 * RW_MSEC, NULL);
	fabric_fault("hang h1:n1");
	world_run(2 * RW_SEC, NULL);
	fabric_fault("down h1:n1");
	world_run(20 * RW_SEC, NULL);
	channels_stir();
	fabric_fault("down h1:n0");
	expect_traffic(channel, 2 * RW_SEC);
	assert_true(fabric_counters("h1:n1").commands_blocked && fabric_counters("h1:n2").arrivals);
	fabric_fault("heal h1:n1");
	script_end();
}

static void *register_more(void *end)
{
	register_host_memory(end, world_alloc(8 * RW_MIB), 8 * RW_MIB);
	return NULL;
}

/* It fits only once the shadow is gone, and the courier has no keys yet to empty that. */
static void job_gets_the_room_of_a_shadow_that_holds_data(void **state)
{
	const struct channel *channel = start("numa", "memlock=12M", true);
	struct task *task;

	script_warm_up();
	lose_home_until_a_chunk_is_staged();
	assert_true(published(&processes[1])->shadow_bytes);
	task = task_start(&processes[1], register_more, &channel->flow->ends[RECEIVER]);
	expect_traffic(channel, 2 * RW_SEC);
	task_join(task);
	script_end();
}

static void data_direct_needs_nothing_from_cuda_in_an_outage_or_after_a_reset(void **state)
{
	const struct channel *channel = start("data-direct", NULL, false);

	script_warm_up();
	machine.cuda_is_locked = true;
	watch_warnings("has been reset");
	fabric_fault("fatal h1:n0 for=5s");
	for (int i = 0; i < 10; i++)
		expect_traffic(channel, RW_SEC);
	assert_int_equal(watched_warnings, 1);
	assert_int_equal(machine.exports_blocked, 0);
	script_end();
}

/* The path is active by then, and irecv waits for a further buffer's keys with no request open. */
static void export_that_never_returns_ends_in_an_error(void **state)
{
	struct channel *channel = start("data-direct", NULL, false);

	machine.refuses_exports = true;
	script_warm_up();
	machine.refuses_exports = false;
	channels_stir();
	fabric_fault("down h1:n0");
	script_await_message(RW_MSG_KEYS, 20 * RW_USEC);
	machine.cuda_is_locked = true;
	assert_in_range(time_to_error(&channel->flow->ends[SENDER]), GRACE, GRACE + 2 * MINUTE);
	assert_true(machine.exports_blocked);
	machine.cuda_is_locked = false;
	job_finish();
	job_end();
}

static void spare_whose_first_export_never_returns_is_refused(void **state)
{
	const struct channel *channel = start("data-direct", NULL, false);

	machine.refuses_exports = true;
	script_warm_up();
	machine.refuses_exports = false;
	machine.cuda_is_locked = true;
	channels_stir();
	fabric_fault("down h1:n0");
	assert_in_range(time_to_error(&channel->flow->ends[SENDER]), GRACE, GRACE + MINUTE);
	assert_warned(&processes[0], "a registration there does not return");
	machine.cuda_is_locked = false;
	job_finish();
	job_end();
}

int obstacle_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spare_that_hangs_as_it_joins_holds_up_no_other),
		cmocka_unit_test(courier_learns_to_wait_for_slow_firmware),
		cmocka_unit_test(drained_port_is_not_left_for_one_with_no_room_to_stage),
		cmocka_unit_test(spare_whose_first_export_never_returns_is_refused),
		cmocka_unit_test(courier_leaves_a_nic_that_hangs_as_it_arrives),
		cmocka_unit_test(courier_does_not_wait_for_the_nic_of_its_last_outage),
		cmocka_unit_test(job_gets_the_room_of_a_shadow_that_holds_data),
		cmocka_unit_test(data_direct_needs_nothing_from_cuda_in_an_outage_or_after_a_reset),
		cmocka_unit_test(export_that_never_returns_ends_in_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
