#include "cli/bench/options.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "cli/arguments.h"
#include "cli/bench/flow.h"
#include "cli/bench/pattern.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"

/* Longer than the plugin's grace period, so that its own error comes first. */
#define DEFAULT_TIMEOUT (150 * RW_SEC)

enum long_only {
	ABI = RW_FIRST_LONG_KEY,
	BIDIRECTIONAL,
	COMPARE,
	DEPTH,
	FULL,
	GPU,
	JSON,
	NCCL,
	RANK,
	REPEAT,
	ROOT,
	SAME_RAIL,
	TIMEOUT,
};

static const char help[] =
	"Measures a network plugin through the interface that NCCL uses.\n"
	"\n"
	"Modes:\n"
	"  latency    half the round trip of a message\n"
	"  bandwidth  messages back to back\n"
	"  stream     checks every byte for a set time, and reports the longest stall\n"
	"  replay     NCCL's own traffic. Kinds: ll ll128 ring tree sendrecv alltoall\n"
	"             registered\n"
	"  allreduce  a ring all-reduce, every element checked\n"
	"  allpairs   every port against ports of the other hosts; names the dead, slow\n"
	"             and miscabled ones\n"
	"  nccl       checked collectives through libnccl. Kinds: allreduce sendrecv\n"
	"             alltoall\n"
	"\n"
	"In the first four, each rank of the lower half sends to one of the upper half. "
	"Ranks come from srun, mpirun or torchrun, or else from the options below.\v"
	"Exit status: 0 fine, 1 wrong data, an outlier or a failure, 2 wrong usage.";

static const struct argp_option option_table[] = {
	{ .doc = "Sizes:" },
	{ "minbytes", 'b', "SIZE", .doc = "first size; K, M and G are powers of 1024; at most 1G" },
	{ "maxbytes", 'e', "SIZE", .doc = "last size" },
	{ "stepfactor", 'f', "N", .doc = "from one size to the next" },
	{ "size", 's', "SIZE", .doc = "this size alone" },

	{ .doc = "Work:" },
	{ "duration", 't', "TIME",
	  .doc = "of the whole run, as in 500ms, 30s or 5m; in allpairs, of a pair" },
	{ "iters", 'n', "N", .doc = "operations for each size, in place of a time" },
	{ "warmup_iters", 'w', "N", .doc = "operations before the clock starts (1)" },
	{ "check", 'c', "0|1", .doc = "check the data (1)" },
	{ "depth", DEPTH, "N", .doc = "messages in flight in bandwidth, stream and allpairs (8)" },
	{ "bidirectional", BIDIRECTIONAL, .doc = "the upper half sends too" },
	{ "repeat", REPEAT, "N", .doc = "run every size N times" },
	{ "same-rail", SAME_RAIL, .doc = "in allpairs, only pairs on one rail" },
	{ "full", FULL, .doc = "in allpairs, every pair, even on more than 8 hosts" },
	{ "gpu", GPU, .doc = "use GPU memory" },

	{ .doc = "Transport:" },
	{ "plugin", 'p', "NAME|PATH",
	  .doc = "the plugin (railweave); 'nccl' or 'nccl:PATH' is NCCL's own IB transport, and "
		 "'nccl-socket' its socket transport" },
	{ "abi", ABI, "N", .doc = "the plugin's interface version, 6 to 12 (its newest)" },
	{ "compare", COMPARE, .doc = "alternate with NCCL's own IB transport, and give the ratio" },
	{ "nccl", NCCL, "PATH", .doc = "the libnccl for --compare and the nccl mode" },
	{ "device", 'd', "LIST",
	  .doc = "a device for each rank in turn, by name or index; + fuses ports, as in "
		 "mlx5_0+mlx5_1,mlx5_2+mlx5_3" },

	{ .doc = "Ranks:" },
	{ "ranks", 'r', "N", .doc = "start N ranks on this host (2)" },
	{ "rank", RANK, "R", .doc = "start none, and be rank R of --ranks N" },
	{ "root", ROOT, "HOST[:PORT]",
	  .doc = "where rank 0 runs (MASTER_ADDR, or Slurm's first host)" },
	{ "timeout", TIMEOUT, "TIME", .doc = "give up after this long without progress (150s)" },

	{ .doc = "Output:" },
	{ "json", JSON, .doc = "a report for programs" },
	{ 0 },
};

static const char *name_of(int key)
{
	const struct argp_option *option = option_table;

	while (option->key != key)
		option++;
	return option->name;
}

static int take_int(int key, const char *arg, int min, int max, int *value)
{
	if (!rw_parse_int(arg, min, max, value))
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a number from %d to %d, not '%s'", name_of(key), min,
				  max, arg);
}

static int take_size(int key, const char *arg, size_t *value)
{
	if (!rw_parse_size(arg, value) && *value <= RW_MAX_SIZE)
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a size from 0 to 1G, not '%s'", name_of(key), arg);
}

static int take_time(int key, const char *arg, uint64_t *value)
{
	if (!rw_parse_duration(arg, value) && *value)
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a time such as 500ms, 30s or 5m, not '%s'",
				  name_of(key), arg);
}

static int take_work_option(int key, const char *arg, struct rw_bench_plan *plan)
{
	switch (key) {
	case 'b':
		return take_size(key, arg, &plan->smallest);
	case 'e':
		return take_size(key, arg, &plan->largest);
	case 's':
		return take_size(key, arg, &plan->smallest) ? RW_EXIT_USAGE
							    : take_size(key, arg, &plan->largest);
	case 'f':
		return take_int(key, arg, 2, 1 << 30, &plan->factor);
	case 't':
		return take_time(key, arg, &plan->duration);
	case 'n':
		return take_int(key, arg, 1, INT_MAX, &plan->iterations);
	case 'w':
		return take_int(key, arg, 0, INT_MAX, &plan->warmup);
	case 'c':
		return take_int(key, arg, 0, 1, &plan->check);
	case DEPTH:
		return take_int(key, arg, 1, RW_BENCH_FLOW_MAX_WINDOW, &plan->depth);
	case REPEAT:
		return take_int(key, arg, 1, 1000000, &plan->repeat);
	case BIDIRECTIONAL:
		plan->bidirectional = true;
		return RW_EXIT_FINE;
	case COMPARE:
		plan->compare = true;
		return RW_EXIT_FINE;
	case SAME_RAIL:
		plan->same_rail = true;
		return RW_EXIT_FINE;
	case FULL:
		plan->full = true;
		return RW_EXIT_FINE;
	case GPU:
		plan->on_gpu = true;
		return RW_EXIT_FINE;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* What the options say about ranks, before it is weighed against a launcher's variables. */
struct placement {
	int rank, ranks;
	const char *root;
};

struct parsed {
	struct rw_bench_options *options;
	struct placement placement;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct parsed *parsed = state->input;
	struct rw_bench_options *options = parsed->options;
	struct placement *placement = &parsed->placement;

	switch (key) {
	case 'p':
		options->plugin = arg;
		return RW_EXIT_FINE;
	case NCCL:
		options->nccl = arg;
		return RW_EXIT_FINE;
	case 'd':
		options->devices = arg;
		return RW_EXIT_FINE;
	case ABI:
		return take_int(key, arg, NCCL_ABI_OLDEST, NCCL_ABI_NEWEST, &options->abi);
	case TIMEOUT:
		return take_time(key, arg, &options->timeout);
	case JSON:
		options->json = true;
		return RW_EXIT_FINE;
	case 'r':
		return take_int(key, arg, 2, RW_MAX_RANKS, &placement->ranks);
	case RANK:
		return take_int(key, arg, 0, RW_MAX_RANKS - 1, &placement->rank);
	case ROOT:
		placement->root = arg;
		return RW_EXIT_FINE;
	case ARGP_KEY_ARGS:
		options->mode = state->argv[state->next];
		options->kinds = state->argv + state->next + 1;
		options->kind_count = state->argc - state->next - 1;
		return RW_EXIT_FINE;
	case ARGP_KEY_NO_ARGS:
		return rw_cli_usage_error("name a mode, such as allreduce");
	default:
		return take_work_option(key, arg, &options->plan);
	}
}

static const struct argp argp = { option_table, parse_option, "MODE [KIND...]", .doc = help };

static int place_ranks(const struct placement *asked, struct rw_launch *launch)
{
	const bool by_hand = asked->rank >= 0;

	if (by_hand && asked->rank >= asked->ranks)
		return rw_cli_usage_error("--rank %d needs --ranks with a larger number",
					  asked->rank);
	if (asked->ranks)
		*launch = (struct rw_launch){ .launcher = by_hand ? "hand" : NULL,
					      .rank = by_hand ? asked->rank : 0,
					      .ranks = asked->ranks,
					      .root_port = RW_DEFAULT_PORT };
	else if (rw_launch_from_environment(launch))
		return RW_EXIT_USAGE;

	if (asked->root && rw_launch_set_root(launch, asked->root))
		return rw_cli_usage_error("--root takes HOST or HOST:PORT, not '%s'", asked->root);
	if (asked->root && !launch->launcher)
		return rw_cli_usage_error("--root needs --rank, or a launcher");
	if (launch->launcher && !*launch->root_host)
		return rw_cli_usage_error("say where rank 0 runs, with --root HOST");
	if (!launch->launcher && launch->ranks > RW_MAX_LOCAL_RANKS)
		return rw_cli_usage_error("one host takes at most %d ranks", RW_MAX_LOCAL_RANKS);
	return RW_EXIT_FINE;
}

static int check_plan(const struct rw_bench_plan *plan)
{
	if (plan->smallest != RW_NO_SIZE && plan->smallest > plan->largest)
		return rw_cli_usage_error("--minbytes is more than --maxbytes");
	if (plan->duration && plan->iterations)
		return rw_cli_usage_error("give --duration or --iters, not both");
	return RW_EXIT_FINE;
}

int rw_bench_parse(int argc, char **argv, struct rw_bench_options *options)
{
	struct parsed parsed = { options, .placement.rank = -1 };
	int status;

	*options = (struct rw_bench_options){
		.plan = { .smallest = RW_NO_SIZE,
			  .largest = RW_NO_SIZE,
			  .warmup = 1,
			  .depth = 8,
			  .repeat = 1,
			  .check = 1 },
		.plugin = "railweave",
		.timeout = DEFAULT_TIMEOUT,
	};
	rw_cli_parse(&argp, 0, argc, argv, &parsed);
	status = check_plan(&options->plan);
	return status ? status : place_ranks(&parsed.placement, &options->launch);
}

static uint64_t digest_bytes(uint64_t digest, const void *data, size_t size)
{
	for (const unsigned char *byte = data; size--; byte++)
		digest = rw_pattern_mix(digest ^ *byte);
	return digest;
}

uint64_t rw_bench_digest(const struct rw_bench_options *options)
{
	uint64_t digest = digest_bytes(0, &options->plan, sizeof(options->plan));

	digest = digest_bytes(digest, options->mode, strlen(options->mode) + 1);
	for (int i = 0; i < options->kind_count; i++)
		digest = digest_bytes(digest, options->kinds[i], strlen(options->kinds[i]) + 1);
	return digest;
}
