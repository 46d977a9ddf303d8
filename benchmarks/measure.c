/* Runs one experiment on one transport. The Python scripts beside it choose fabrics and compare. */
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"
#include "rig.h"

static const struct experiment {
	const char *name;
	json_t *(*run)(const struct parameters *parameters);
	const char *summary;
} experiments[] = {
	{ "instructions", run_instructions,
	  "messages for callgrind to count, beside --count idle connections" },
	{ "replay", run_replay, "bandwidth, latency and verbs used, for each size of --traffic" },
	{ "throughput", run_throughput, "the bandwidth of --count connections at once" },
	{ "connections", run_connections, "what each of --count connections costs" },
	{ "fanout", run_fanout, "the time to open --count connections to the other hosts" },
	{ "shared-core", run_shared_core, "--count busy connections, beside a spinning thread" },
	{ "sharing", run_sharing, "--count threads for a memory trace" },
};

static int usage(void)
{
	fputs("Usage: railweave sim FABRIC -- measure EXPERIMENT [--plugin P] [--from DEVICES] "
	      "[--to DEVICES]\n"
	      "         [--traffic KIND] [--size SIZE] [--count N] [--warmup TIME] [--duration "
	      "TIME]\n"
	      "         [--poll-interval TIME] [--fault TEXT] [--one-pool]\n",
	      stderr);
	for (size_t i = 0; i < RW_ARRAY_SIZE(experiments); i++)
		fprintf(stderr, "  %-13s %s\n", experiments[i].name, experiments[i].summary);
	return RW_EXIT_USAGE;
}

static int take_option(int key, struct parameters *parameters)
{
	switch (key) {
	case 'p':
		parameters->plugin = optarg;
		return 0;
	case 'f':
		parameters->from = optarg;
		return 0;
	case 't':
		parameters->to = optarg;
		return 0;
	case 'k':
		parameters->traffic = optarg;
		return rw_traffic_find(optarg) ? 0 : -1;
	case 'F':
		parameters->fault = optarg;
		return 0;
	case '1':
		parameters->one_pool = true;
		return 0;
	case 's':
		return rw_parse_size(optarg, &parameters->size);
	case 'n':
		return rw_parse_int(optarg, 1, INT_MAX, &parameters->count);
	case 'w':
		return rw_parse_duration(optarg, &parameters->warmup);
	case 'd':
		return rw_parse_duration(optarg, &parameters->duration);
	case 'i':
		return rw_parse_duration(optarg, &parameters->poll_interval);
	default:
		return -1;
	}
}

static int parse(int argc, char **argv, struct parameters *parameters)
{
	static const struct option options[] = {
		{ "plugin", required_argument, NULL, 'p' },
		{ "from", required_argument, NULL, 'f' },
		{ "to", required_argument, NULL, 't' },
		{ "traffic", required_argument, NULL, 'k' },
		{ "fault", required_argument, NULL, 'F' },
		{ "one-pool", no_argument, NULL, '1' },
		{ "size", required_argument, NULL, 's' },
		{ "count", required_argument, NULL, 'n' },
		{ "warmup", required_argument, NULL, 'w' },
		{ "duration", required_argument, NULL, 'd' },
		{ "poll-interval", required_argument, NULL, 'i' },
		{ NULL, 0, NULL, 0 },
	};
	int key, err = 0;

	while (!err && (key = getopt_long(argc, argv, "", options, NULL)) != -1)
		err = take_option(key, parameters);
	return err || optind != argc - 1;
}

/* NCCL logs to stdout, and takes two descriptors for each connection. */
static int run(const struct experiment *experiment, const struct parameters *parameters)
{
	const int real_stdout = dup(STDOUT_FILENO);
	struct rlimit descriptors;
	json_t *figures;

	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	figures = experiment->run(parameters);
	fflush(stdout);
	dup2(real_stdout, STDOUT_FILENO);
	return rw_json_print(figures) ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

int main(int argc, char **argv)
{
	struct parameters parameters = {
		.plugin = "railweave",
		.from = "0",
		.to = "1",
		.count = 1,
		.warmup = RW_MSEC,
		.duration = 2 * RW_MSEC,
	};

	rw_cli_set_command("measure");
	if (parse(argc, argv, &parameters))
		return usage();
	for (size_t i = 0; i < RW_ARRAY_SIZE(experiments); i++) {
		if (!strcmp(argv[optind], experiments[i].name))
			return run(&experiments[i], &parameters);
	}
	return usage();
}
