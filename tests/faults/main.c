/*
 * Runs every case twice: with one path to each port, and striped over several. Under a sanitizer
 * the two take turns, and ThreadSanitizer gets only every third row of each body. The ABI versions
 * always take turns.
 *
 *	faults_test [PATTERN]	only the runs whose names match this shell pattern
 */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "faults/faults.h"

#define MAX_RUNS 1024
#define STRIPED "NCCL_IB_QPS_PER_CONNECTION=3"

static const struct fault_case *const case_lists[] = {
	flap_cases,  failover_cases, borrow_cases, reach_cases,  moment_cases,
	error_cases, peer_cases,     report_cases, socket_cases, longevity_cases,
};

static struct run {
	const struct fault_case *test;
	bool striped;
	int abi;
	char name[200];
} runs[MAX_RUNS];

static struct CMUnitTest tests[MAX_RUNS];
static size_t run_count;

static void play(void **state)
{
	const struct run *run = *state;
	const struct fault_case *test = run->test;
	const char *seed = getenv("RAILWEAVE_SIM_SEED");
	char fabric[4096], env[512];

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\nseed %s\nclock real scale=%d\n"
		 "random jitter=50us reorder=words short_polls=yes reuse=yes\n%s",
		 seed ? seed : "1", USUAL_SCALE, test->hosts);
	snprintf(env, sizeof(env), "%s %s", run->striped ? STRIPED : "",
		 test->env ? test->env : "");
	scene_run(&(struct scene){
		.body = test->body,
		.epilogue = census_expect_finalized,
		.arg = test,
		.fabric = fabric,
		.ends = test->ends,
		.abi = run->abi,
		.env = env,
		.end_env = { test->end_env[0], test->end_env[1] },
		.no_init = test->own_init,
	});
}

static int next_version(const struct fault_case *test)
{
	static int turn;
	const bool needs_v9 = test->fused[0] || test->fused[1] || test->traffic.protocol;
	const int oldest = RW_MAX(test->oldest_abi, needs_v9 ? 9 : NCCL_ABI_OLDEST);

	return test->abi ? test->abi : NCCL_ABI_NEWEST - turn++ % (NCCL_ABI_NEWEST - oldest + 1);
}

static void add_run(const struct fault_case *test, bool striped, const char *pattern)
{
	struct run *run = &runs[run_count];

	*run = (struct run){ test, striped, next_version(test) };
	snprintf(run->name, sizeof(run->name), "%s, v%d%s", test->name, run->abi,
		 striped ? ", striped" : "");
	if (!fnmatch(pattern, run->name, 0))
		tests[run_count++] = (struct CMUnitTest){ run->name, play, .initial_state = run };
}

static void add_case(const struct fault_case *test, const char *pattern)
{
	static void (*last_body)(struct end * end);
	static bool striped_next;
	static int row;

	row = test->body == last_body ? row + 1 : 0;
	last_body = test->body;
	if (test_thread_sanitized() && row % 3)
		return;
	if (test->not_striped) {
		add_run(test, false, pattern);
	} else if (test_sanitized()) {
		add_run(test, striped_next, pattern);
		striped_next = !striped_next;
	} else {
		add_run(test, false, pattern);
		add_run(test, true, pattern);
	}
}

int main(int argc, char **argv)
{
	fabric_init(argv);
	for (size_t i = 0; i < RW_ARRAY_SIZE(case_lists); i++) {
		for (const struct fault_case *test = case_lists[i]; test->name; test++)
			add_case(test, argc > 1 ? argv[1] : "*");
	}
	if (!run_count) {
		fputs("faults: no run has such a name\n", stderr);
		return 2;
	}
	return !!_cmocka_run_group_tests("faults", tests, run_count, NULL, NULL);
}
