/*
 *	parity_test [PATTERN]	only the cases whose names match this shell pattern
 *
 * RW_TEST_PLUGIN=nccl, or nccl:PATH, runs them on NCCL's own IB transport.
 */
#include <fnmatch.h>
#include <stdio.h>

#include "parity/parity.h"

#define MAX_CASES 64

static const struct fault_case *const case_lists[] = {
	spare_cases, firewall_cases, departure_cases, outage_cases, memlock_cases,
};

/* The links are slow so that the traffic leaves the machine time to spare. */
static void play(void **state)
{
	const struct fault_case *test = *state;
	char fabric[1024];

	snprintf(fabric, sizeof(fabric),
		 "fabric 1\nclock real scale=%d\ndefaults real_rate=200M\n%s", USUAL_SCALE,
		 test->hosts);
	scene_run(&(struct scene){ .body = test->body,
				   .arg = test,
				   .fabric = fabric,
				   .env = test->env,
				   .no_init = test->own_init });
}

/* Loading it here also spares each end the wait. */
static bool load_transport(void)
{
	struct rw_net_error error;
	struct rw_net net;

	if (rw_net_load(scene_default_plugin(), 0, &net, &error)) {
		fprintf(stderr, "parity: %s\n", error.text);
		return false;
	}
	if (net.nccl_version)
		printf("NCCL %d over IB\n", net.nccl_version);
	return true;
}

int main(int argc, char **argv)
{
	static struct CMUnitTest tests[MAX_CASES];
	size_t count = 0;

	fabric_init(argv);
	if (!load_transport())
		return 2;
	for (size_t i = 0; i < RW_ARRAY_SIZE(case_lists); i++) {
		for (const struct fault_case *test = case_lists[i]; test->name; test++) {
			check(count < MAX_CASES, "there are over %d cases", MAX_CASES);
			if (argc < 2 || !fnmatch(argv[1], test->name, 0))
				tests[count++] =
					(struct CMUnitTest){ test->name, play,
							     .initial_state = (void *)test };
		}
	}
	if (!count) {
		fputs("parity: no case has such a name\n", stderr);
		return 2;
	}
	return !!_cmocka_run_group_tests("parity", tests, count, NULL, NULL);
}
