/* Each NIC's queue of control commands, and the hang that blocks it. */
#include <pthread.h>

#include "rig.h"

#define COMMANDS 10

struct caller {
	pthread_t thread;
	struct ibv_context *context;
	uint64_t finished;
	int failures;
};

static void *run_commands(void *arg)
{
	struct caller *caller = arg;
	struct ibv_port_attr port;

	for (int i = 0; i < COMMANDS / 2; i++) {
		caller->failures += !ibv_alloc_pd(caller->context);
		caller->failures += !!ibv_query_port(caller->context, 1, &port);
	}
	caller->finished = sim->now();
	return NULL;
}

static void start_caller(struct caller *caller, struct ibv_context *context)
{
	*caller = (struct caller){ .context = context };
	assert_int_equal(pthread_create(&caller->thread, NULL, run_commands, caller), 0);
}

static uint64_t finish_caller(struct caller *caller)
{
	pthread_join(caller->thread, NULL);
	assert_int_equal(caller->failures, 0);
	return caller->finished;
}

static void processes_share_a_nics_queue_but_nics_do_not(void **state)
{
	struct ibv_context *contexts[3];
	struct caller callers[3];
	uint64_t start, run, first, second;

	start_fabric(VIRTUAL "cost command=1ms\nhost a\nnic n\nnic m\n");
	for (int i = 0; i < 3; i++) {
		assert_int_equal(sim->become("a", i), 0);
		contexts[i] = open_nic(NULL, i < 2 ? "n" : "m");
	}
	run = COUNT("a:n", commands_run);
	start = sim->now();
	for (int i = 0; i < 3; i++)
		start_caller(&callers[i], contexts[i]);
	first = finish_caller(&callers[0]);
	second = finish_caller(&callers[1]);
	assert_in_range(first - start, 19 * MS, 21 * MS);
	assert_in_range(second - start, 19 * MS, 21 * MS);
	assert_in_range(finish_caller(&callers[2]) - start, 10 * MS, 11 * MS);
	assert_int_equal(COUNT("a:n", commands_run) - run, 2 * COMMANDS);
	assert_int_equal(COUNT("a:n", alloc_pd), COMMANDS);
}

static int open_and_run_commands(void *arg)
{
	struct caller caller = { .context = open_nic(NULL, "n") };

	if (!caller.context)
		return 1;
	run_commands(&caller);
	return caller.failures;
}

static void real_processes_queue_behind_a_hang_and_each_other(void **state)
{
	pid_t children[2];
	uint64_t start;

	start_fabric("fabric 1\ncost command=10ms\n" TWO_HOSTS "fault hang b:n\n");
	for (int i = 0; i < 2; i++)
		children[i] = fabric_fork("b", open_and_run_commands, NULL);
	for (int i = 0; i < 10000 && COUNT("b:n", commands_blocked) < 2; i++)
		sim->advance(MS);
	assert_int_equal(COUNT("b:n", commands_blocked), 2);
	assert_int_equal(COUNT("b:n", commands_run), 0);
	start = sim->now();
	assert_int_equal(sim->fault("heal b:n"), 0);
	for (int i = 0; i < 2; i++)
		assert_int_equal(fabric_wait(children[i], 60), 0);
	assert_int_equal(COUNT("b:n", commands_run), 2 * (COMMANDS + 1));
	assert_true(sim->now() - start >= 10 * MS * 2 * COMMANDS);
}

static void a_hung_command_fails_after_a_minute_and_changes_nothing(void **state)
{
	struct ibv_qp_attr stop = { .qp_state = IBV_QPS_ERR };
	struct ibv_port_attr port;
	union ibv_gid gid;
	uint64_t start;

	start_pair(VIRTUAL TWO_HOSTS);
	assert_int_equal(sim->fault("hang a:n"), 0);
	start = sim->now();
	assert_int_equal(ibv_query_gid(a.context, 1, 0, &gid), 0);
	assert_int_equal(ibv_modify_qp(a.qp, &stop, IBV_QP_STATE), ETIMEDOUT);
	assert_int_equal(sim->now() - start, 60 * SECOND);
	assert_int_equal(ibv_query_port(a.context, 1, &port), ETIMEDOUT);
	assert_int_equal(ibv_destroy_qp(a.qp), ETIMEDOUT);
	assert_non_null(ibv_alloc_pd(b.context));
	assert_int_equal(sim->now() - start, 180 * SECOND + 300 * US);
	assert_int_equal(COUNT("a:n", commands_timed_out), 3);
	expect_transfer(&a, &b, MIB);
	expect_transfer(&b, &a, MIB);
	assert_int_equal(ibv_close_device(a.context), 0);
	assert_int_equal(COUNT("a:n", live_qps), 0);
}

static void blocked_commands_go_on_when_the_hang_ends(void **state)
{
	struct caller caller;
	uint64_t start;

	start_pair(VIRTUAL TWO_HOSTS);
	start = sim->now();
	assert_int_equal(sim->fault("hang a:n for=2345ms"), 0);
	assert_non_null(ibv_alloc_pd(a.context));
	assert_int_equal(sim->now() - start, 2345 * MS + 300 * US);

	assert_int_equal(sim->fault("hang a:n"), 0);
	start_caller(&caller, a.context);
	sim->advance(5 * SECOND);
	start = sim->now();
	assert_int_equal(sim->fault("heal a:n"), 0);
	assert_in_range(finish_caller(&caller) - start, 3 * MS, 14 * MS);
	assert_int_equal(COUNT("a:n", commands_blocked), 2);
	assert_int_equal(COUNT("a:n", commands_timed_out), 0);
}

static void an_address_fails_to_resolve_without_holding_the_nic(void **state)
{
	struct caller caller;
	uint64_t start, run;

	open_pair(VIRTUAL TWO_HOSTS "fault down b:n\n");
	run = COUNT("a:n", commands_run);
	start = sim->now();
	start_caller(&caller, a.context);
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT);
	assert_in_range(sim->now() - start, SECOND, SECOND + MS);
	assert_in_range(finish_caller(&caller) - start, 3 * MS, 4 * MS);
	assert_int_equal(COUNT("a:n", commands_run) - run, COMMANDS);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(processes_share_a_nics_queue_but_nics_do_not),
		TEST(real_processes_queue_behind_a_hang_and_each_other),
		TEST(a_hung_command_fails_after_a_minute_and_changes_nothing),
		TEST(blocked_commands_go_on_when_the_hang_ends),
		TEST(an_address_fails_to_resolve_without_holding_the_nic),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
