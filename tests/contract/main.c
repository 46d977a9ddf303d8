/* Chooses which cases run on which beds through which ABI versions. */
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "contract/contract.h"

#define MAX_TRIALS 8192
#define ABI_COUNT (NCCL_ABI_NEWEST - NCCL_ABI_OLDEST + 1)

static const char usage[] =
	"Usage: contract_test [OPTION...]\n"
	"Puts an NCCL network plugin through the contract, by default on the simulated fabric.\n"
	"\n"
	"  --plugin WHICH   a path, or nccl[:PATH] for NCCL's own IB transport\n"
	"  --real[=A,B]     on this machine's devices; the ends use the two that are named\n"
	"  --connectx[=HOW] on the emulated ConnectX, under tests/connectx/run. The plugin must\n"
	"                   say that it posts and polls so: extended (the default) or direct\n"
	"  --abi N          only this version\n"
	"  --case PATTERN   only these cases, by shell pattern\n"
	"  --bed PATTERN    only these beds\n"
	"  --cover LEVEL    once:  each case once, and each data case on a few beds, as the\n"
	"                          versions take turns (the default under a sanitizer)\n"
	"                   usual: each case through each version; each data case with each\n"
	"                          vendor, and the main ones on each bed\n"
	"                   all:   each data case on each bed through each version\n"
	"  --quick          an eighth of the traffic, and no 1 GiB message\n"
	"  --beyond         with NCCL's transport: only the cases that promise more than it does\n"
	"  --list           the cases, and what NCCL's transport does where it differs\n";

static const struct contract_case *const case_lists[] = {
	device_cases,   lifecycle_cases, connect_cases,    memory_cases,
	transfer_cases, matching_cases,  thread_cases,     teardown_cases,
	profiler_cases, placement_cases, descriptor_cases, fork_cases,
};

enum cover {
	COVER_ONCE,
	COVER_USUAL,
	COVER_ALL
};

static struct {
	struct trial common;
	const char *cases, *beds;
	enum cover cover;
	bool beyond, list;
} options = { .cases = "*", .beds = "*", .cover = COVER_USUAL };

static struct trial trials[MAX_TRIALS];
static size_t trial_count;

static const struct bed *all_beds(void)
{
	return options.common.connectx ? connectx_beds : simulated_beds;
}

static bool suits_version(const struct contract_case *test, int abi)
{
	return abi >= test->oldest_abi && (!test->newest_abi || abi <= test->newest_abi) &&
	       (!options.common.abi || abi == options.common.abi);
}

static bool suits_bed(const struct contract_case *test, const struct bed *bed)
{
	const bool gpu = bed->memory != HOST_MEMORY, plain = bed == all_beds();

	if (fnmatch(options.beds, bed->name, 0) || (bed->threads && (test->flags & PROCESSES)))
		return false;
	if (options.common.real && (gpu || bed->members[0] || (!plain && !bed->threads)))
		return false;

	/* NCCL 2.28 writes a group's sizes with the remote key of its own member's index. */
	if (options.common.is_nccl && (test->flags & GROUPS) && bed->members[0] != bed->members[1])
		return false;
	if (test->flags & NEEDS_GPU)
		return bed->memory == GPU_PEERMEM;
	return plain || (test->flags & MOVES_DATA);
}

static bool is_wanted(const struct contract_case *test)
{
	const struct trial *common = &options.common;

	return !fnmatch(options.cases, test->name, 0) &&
	       !(common->real && (test->hosts || (test->flags & NEEDS_SIM))) &&
	       !(test_sanitized() && (test->flags & FORKS)) &&
	       !(common->quick && (test->flags & HEAVY)) &&
	       !(common->is_nccl && !!test->beyond_nccl != options.beyond);
}

static void add_trial(const struct contract_case *test, const struct bed *bed, int abi)
{
	struct trial *trial = &trials[trial_count++];

	*trial = options.common;
	trial->test = test;
	trial->bed = bed;
	trial->abi = abi;
	snprintf(trial->name, sizeof(trial->name), "%s on %s, v%d", test->name,
		 !trial->real   ? bed->name
		 : bed->threads ? "real devices+threads"
				: "real devices",
		 abi);
}

/* Adds up to this many versions, going on from where the last call stopped. */
static void add_versions(const struct contract_case *test, const struct bed *bed, int wanted)
{
	static int turn;

	for (int tried = 0; tried < ABI_COUNT && wanted; tried++) {
		const int abi = NCCL_ABI_NEWEST - turn++ % ABI_COUNT;

		if (suits_version(test, abi)) {
			add_trial(test, bed, abi);
			wanted--;
		}
	}
}

/* A case gets one bed in this many. Three beds in a row are one vendor's. */
static unsigned bed_spacing(const struct contract_case *test)
{
	if (options.cover == COVER_ALL || strcmp(options.beds, "*") != 0)
		return 1;
	if (options.cover == COVER_ONCE)
		return 7;
	return (test->flags & EVERY_BED) == EVERY_BED || (test->flags & NEEDS_GPU) ? 1 : 3;
}

static void add_case(const struct contract_case *test)
{
	static unsigned turn;
	const struct bed *beds = all_beds();
	bool first = true;

	turn++;
	for (const struct bed *bed = beds; bed->name; bed++) {
		const bool every = options.cover == COVER_ALL || (first && options.cover);
		const bool its_turn = (turn + (unsigned)(bed - beds)) % bed_spacing(test) == 0;

		if (!suits_bed(test, bed) || !(first || its_turn || (bed->threads && !bed->env)))
			continue;
		add_versions(test, bed, every && !(test->flags & HEAVY) ? ABI_COUNT : 1);
		first = false;
	}
}

static void list_case(const struct contract_case *test)
{
	puts(test->name);
	if (test->beyond_nccl)
		printf("    NCCL's own transport %s\n", test->beyond_nccl);
	if (test->flags & GROUPS)
		puts("    NCCL's own transport fails if the ends fuse unequal numbers of ports");
}

static void for_each_case(void (*visit)(const struct contract_case *test))
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(case_lists); i++) {
		for (const struct contract_case *test = case_lists[i]; test->name; test++) {
			if (is_wanted(test))
				visit(test);
		}
	}
}

static bool set_cover(const char *level)
{
	static const char *const levels[] = { "once", "usual", "all" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(levels); i++) {
		if (!strcmp(level, levels[i])) {
			options.cover = (enum cover)i;
			return true;
		}
	}
	return false;
}

static bool set_option(int option, char *value)
{
	struct trial *common = &options.common;
	char *copy;

	switch (option) {
	case 'p':
		common->plugin = value;
		return true;
	case 'r':
		common->real = true;
		copy = value ? strdup(value) : NULL;
		common->devices[0] = strsep(&copy, ",");
		common->devices[1] = copy ? copy : common->devices[0];
		return true;
	case 'x':
		common->connectx = value ? value : "extended";
		return true;
	case 'a':
		common->abi = (int)strtol(value, NULL, 10);
		return common->abi >= NCCL_ABI_OLDEST && common->abi <= NCCL_ABI_NEWEST;
	case 'c':
		options.cases = value;
		return true;
	case 'b':
		options.beds = value;
		return true;
	case 'o':
		return set_cover(value);
	case 'q':
		return common->quick = true;
	case 'y':
		return options.beyond = true;
	case 'l':
		return options.list = true;
	default:
		return false;
	}
}

static bool parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "plugin", required_argument, NULL, 'p' },
		{ "real", optional_argument, NULL, 'r' },
		{ "connectx", optional_argument, NULL, 'x' },
		{ "abi", required_argument, NULL, 'a' },
		{ "case", required_argument, NULL, 'c' },
		{ "bed", required_argument, NULL, 'b' },
		{ "cover", required_argument, NULL, 'o' },
		{ "quick", no_argument, NULL, 'q' },
		{ "beyond", no_argument, NULL, 'y' },
		{ "list", no_argument, NULL, 'l' },
		{ NULL },
	};
	int option;

	if (test_sanitized())
		options.cover = COVER_ONCE;
	while ((option = getopt_long(argc, argv, "+", known, NULL)) != -1) {
		if (!set_option(option, optarg))
			return false;
	}
	return optind == argc;
}

/* libnccl has one version. Loading it here also spares each end the wait. */
static bool load_nccl(struct trial *common)
{
	struct rw_net_error error;
	struct rw_net net;

	if (rw_net_load(common->plugin, common->abi, &net, &error)) {
		fprintf(stderr, "contract: %s\n", error.text);
		return false;
	}
	common->is_nccl = true;
	common->abi = net.abi;
	return true;
}

static void run_trial(void **state)
{
	trial_run(*state);
}

static int run_trials(void)
{
	static struct CMUnitTest tests[MAX_TRIALS];

	if (!trial_count) {
		fputs("contract: these options leave no case to run. See --list.\n", stderr);
		return 2;
	}
	for (size_t i = 0; i < trial_count; i++)
		tests[i] = (struct CMUnitTest){ trials[i].name, run_trial,
						.initial_state = &trials[i] };
	return !!_cmocka_run_group_tests("contract", tests, trial_count, NULL, NULL);
}

int main(int argc, char **argv)
{
	struct trial *common = &options.common;

	if (!parse_options(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	if (options.list) {
		for_each_case(list_case);
		return 0;
	}
	if (!common->real && !common->connectx)
		fabric_init(argv);
	if (!common->plugin)
		common->plugin = scene_default_plugin();
	if ((!strcmp(common->plugin, "nccl") || !strncmp(common->plugin, "nccl:", 5)) &&
	    !load_nccl(common))
		return 2;
	for_each_case(add_case);
	return run_trials();
}
