/* Runs one experiment on one transport. The Python scripts beside it choose fabrics and compare. */
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"
#include "exchange.h"

static const struct experiment {
	const char *name;
	json_t *(*run)(const struct parameters *parameters);
} experiments[] = {
	{ "instructions", run_instructions },
	{ "pinned", run_pinned },
	{ "replay", run_replay },
	{ "throughput", run_throughput },
	{ "connections", run_connections },
	{ "fanout", run_fanout },
	{ "shared-core", run_shared_core },
	{ "sharing", run_sharing },
};

static const char help[] =
	"Runs one experiment, and prints its figures as JSON.\v"
	"Under tests/connectx/run:\n"
	"  instructions  a --pattern of calls for callgrind, beside --count idle connections\n"
	"  pinned        the memory that each of --count connections pins\n"
	"Under 'railweave sim':\n"
	"  replay        bandwidth, latency and verbs used, for each size of --traffic\n"
	"  throughput    the bandwidth of --count connections at once\n"
	"  connections   what each of --count connections costs\n"
	"  fanout        the time to open --count connections to the other hosts\n"
	"  shared-core   --count busy connections, beside a spinning thread\n"
	"  sharing       --count threads for a memory trace";

enum {
	PLUGIN = RW_FIRST_LONG_KEY,
	FROM,
	TO,
	TRAFFIC,
	PATTERN,
	EXACT_DOORBELLS,
	THEN_LOAD,
	FAULT,
	ONE_POOL,
	SIZE,
	COUNT,
	WARMUP,
	DURATION,
	POLL
};

static const struct argp_option option_table[] = {
	{ "plugin", PLUGIN, "NAME|PATH", .doc = "as for railweave bench" },
	{ "from", FROM, "DEVICES", .doc = "of the senders, as for railweave bench --device" },
	{ "to", TO, "DEVICES", .doc = "of the receivers" },
	{ "traffic", TRAFFIC, "KIND", .doc = "as for railweave bench replay" },
	{ "pattern", PATTERN, "NAME", .doc = "of calls, from exchange.c" },
	{ "exact-doorbells", EXACT_DOORBELLS, .doc = "trap each one, which valgrind cannot do" },
	{ "then-load", THEN_LOAD, .doc = "end with eight sends outstanding, to show each path" },
	{ "fault", FAULT, "TEXT", .doc = "applied halfway through the warm-up" },
	{ "one-pool", ONE_POOL, .doc = "one thread makes every connection" },
	{ "size", SIZE, "SIZE", .doc = "of a message" },
	{ "count", COUNT, "N", .doc = "of connections or threads" },
	{ "warmup", WARMUP, "TIME", .doc = "before the measurement" },
	{ "duration", DURATION, "TIME", .doc = "of the measurement" },
	{ "poll-interval", POLL, "TIME", .doc = "between rounds over the connections" },
	{ 0 },
};

struct request {
	const struct experiment *experiment;
	struct parameters parameters;
};

/* Returns 0, -EINVAL or ARGP_ERR_UNKNOWN. */
static int take_option(int key, const char *arg, struct parameters *parameters)
{
	switch (key) {
	case PLUGIN:
		parameters->plugin = arg;
		return 0;
	case FROM:
		parameters->from = arg;
		return 0;
	case TO:
		parameters->to = arg;
		return 0;
	case TRAFFIC:
		parameters->traffic = arg;
		return rw_bench_traffic_find(arg) ? 0 : -EINVAL;
	case PATTERN:
		parameters->pattern = arg;
		return pattern_find(arg) ? 0 : -EINVAL;
	case EXACT_DOORBELLS:
		parameters->exact_doorbells = true;
		return 0;
	case THEN_LOAD:
		parameters->then_load = true;
		return 0;
	case FAULT:
		parameters->fault = arg;
		return 0;
	case ONE_POOL:
		parameters->one_pool = true;
		return 0;
	case SIZE:
		return rw_parse_size(arg, &parameters->size);
	case COUNT:
		return rw_parse_int(arg, 1, INT_MAX, &parameters->count);
	case WARMUP:
		return rw_parse_duration(arg, &parameters->warmup);
	case DURATION:
		return rw_parse_duration(arg, &parameters->duration);
	case POLL:
		return rw_parse_duration(arg, &parameters->poll_interval);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct experiment *find_experiment(const char *name)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(experiments); i++) {
		if (!strcmp(name, experiments[i].name))
			return &experiments[i];
	}
	return NULL;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct request *request = state->input;
	int err = 0;

	if (key == ARGP_KEY_NO_ARGS) {
		argp_error(state, "name an experiment");
	} else if (key == ARGP_KEY_ARG && !request->experiment) {
		request->experiment = find_experiment(arg);
		if (!request->experiment)
			argp_error(state, "there is no experiment '%s'", arg);
	} else {
		err = take_option(key, arg, &request->parameters);
		if (err == -EINVAL)
			argp_error(state, "'%s' is not a value for that option", arg);
	}
	return err;
}

/* NCCL logs to stdout, also at exit, and takes two descriptors for each connection. */
static int run(const struct experiment *experiment, const struct parameters *parameters)
{
	const int real_stdout = dup(STDOUT_FILENO);
	struct rlimit descriptors;
	json_t *figures;
	int err;

	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	figures = experiment->run(parameters);
	fflush(stdout);
	dup2(real_stdout, STDOUT_FILENO);
	err = rw_json_print(figures) || fflush(stdout);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	return err ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

int main(int argc, char **argv)
{
	static const struct argp argp = { option_table, parse_option, "EXPERIMENT", .doc = help };
	struct request request = { .parameters = { .plugin = "railweave",
						   .from = "0",
						   .to = "1",
						   .pattern = "stream",
						   .count = 1,
						   .warmup = RW_MSEC,
						   .duration = 2 * RW_MSEC } };

	rw_cli_set_command("measure");
	argp_err_exit_status = RW_EXIT_USAGE;
	if (argp_parse(&argp, argc, argv, 0, NULL, &request))
		return RW_EXIT_USAGE;
	return run(request.experiment, &request.parameters);
}
