#include "cli/bench/options.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "cli/bench/flow.h"
#include "cli/bench/pattern.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"

/* Longer than the plugin's grace period, so that its own error comes first. */
#define DEFAULT_TIMEOUT (150 * RW_SEC)

enum long_only {
	ABI = UCHAR_MAX + 1,
	BIDIRECTIONAL,
	COMPARE,
	DEPTH,
	GPU,
	JSON,
	NCCL,
	RANK,
	REPEAT,
	ROOT,
	SAME_RAIL,
	TIMEOUT,
};

static const struct option long_options[] = {
	{ "abi", required_argument, NULL, ABI },
	{ "bidirectional", no_argument, NULL, BIDIRECTIONAL },
	{ "check", required_argument, NULL, 'c' },
	{ "compare", no_argument, NULL, COMPARE },
	{ "depth", required_argument, NULL, DEPTH },
	{ "device", required_argument, NULL, 'd' },
	{ "duration", required_argument, NULL, 't' },
	{ "gpu", no_argument, NULL, GPU },
	{ "help", no_argument, NULL, 'h' },
	{ "iters", required_argument, NULL, 'n' },
	{ "json", no_argument, NULL, JSON },
	{ "maxbytes", required_argument, NULL, 'e' },
	{ "minbytes", required_argument, NULL, 'b' },
	{ "nccl", required_argument, NULL, NCCL },
	{ "plugin", required_argument, NULL, 'p' },
	{ "rank", required_argument, NULL, RANK },
	{ "ranks", required_argument, NULL, 'r' },
	{ "repeat", required_argument, NULL, REPEAT },
	{ "root", required_argument, NULL, ROOT },
	{ "same-rail", no_argument, NULL, SAME_RAIL },
	{ "size", required_argument, NULL, 's' },
	{ "stepfactor", required_argument, NULL, 'f' },
	{ "timeout", required_argument, NULL, TIMEOUT },
	{ "warmup_iters", required_argument, NULL, 'w' },
	{ NULL, 0, NULL, 0 },
};

void rw_bench_print_help(void)
{
	fputs("Usage: railweave bench MODE [KIND...] [OPTION...]\n"
	      "\n"
	      "Measures a network plugin through the interface that NCCL uses.\n"
	      "\n"
	      "Modes:\n"
	      "  latency    half the round trip of a message\n"
	      "  bandwidth  messages back to back\n"
	      "  stream     checks every byte for a set time, and reports the longest stall\n"
	      "  replay     NCCL's own traffic. Kinds: ll ll128 ring tree sendrecv alltoall "
	      "registered\n"
	      "  allreduce  a ring all-reduce, every element checked\n"
	      "  allpairs   every port against every port of the other hosts; names the outliers\n"
	      "  nccl       checked collectives through libnccl. Kinds: allreduce sendrecv "
	      "alltoall\n"
	      "In the first four, each rank of the lower half sends to one of the upper half.\n"
	      "\n"
	      "Work:\n"
	      "  -b, --minbytes SIZE     first size; K, M and G are powers of 1024; at most 1G\n"
	      "  -e, --maxbytes SIZE     last size\n"
	      "  -s, --size SIZE         this size alone\n"
	      "  -f, --stepfactor N      from one size to the next\n"
	      "  -t, --duration TIME     of the whole run, as in 500ms, 30s or 5m; in allpairs, of "
	      "a pair\n"
	      "  -n, --iters N           operations for each size, in place of a time\n"
	      "  -w, --warmup_iters N    operations before the clock starts (1)\n"
	      "  -c, --check 0|1         check the data (1)\n"
	      "      --depth N           messages in flight in bandwidth, stream and allpairs (8)\n"
	      "      --bidirectional     the upper half sends too\n"
	      "      --repeat N          run every size N times\n"
	      "      --same-rail         in allpairs, only ports that have the same index\n"
	      "      --gpu               use GPU memory\n"
	      "\n"
	      "Transport:\n"
	      "  -p, --plugin NAME|PATH  the plugin (railweave); 'nccl' or 'nccl:PATH' is NCCL's "
	      "own IB\n"
	      "                          transport, and 'nccl-socket' its socket transport\n"
	      "      --abi N             the plugin's interface version, 6 to 12 (its newest)\n"
	      "      --compare           alternate with NCCL's own IB transport, and give the "
	      "ratio\n"
	      "      --nccl PATH         the libnccl for --compare and the nccl mode\n"
	      "  -d, --device LIST       a device for each rank in turn, by name or index; + "
	      "fuses\n"
	      "                          ports, as in mlx5_0+mlx5_1,mlx5_2+mlx5_3\n"
	      "\n"
	      "Ranks come from srun, mpirun or torchrun. Otherwise:\n"
	      "  -r, --ranks N           start N ranks on this host (2)\n"
	      "      --rank R            start none, and be rank R of --ranks N\n"
	      "      --root HOST[:PORT]  where rank 0 runs (MASTER_ADDR, or Slurm's first host)\n"
	      "      --timeout TIME      give up after this long without progress (150s)\n"
	      "\n"
	      "Output:\n"
	      "      --json              a report for programs\n"
	      "  -h, --help              this text\n"
	      "\n"
	      "Exit status: 0 fine, 1 wrong data, an outlier or a failure, 2 wrong usage.\n",
	      stdout);
}

static const char *name_of(int key)
{
	const struct option *option = long_options;

	while (option->name && option->val != key)
		option++;
	return option->name;
}

static int take_int(int key, int min, int max, int *value)
{
	if (!rw_parse_int(optarg, min, max, value))
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a number from %d to %d, not '%s'", name_of(key), min,
				  max, optarg);
}

static int take_size(int key, size_t *value)
{
	if (!rw_parse_size(optarg, value) && *value <= RW_MAX_SIZE)
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a size from 0 to 1G, not '%s'", name_of(key), optarg);
}

static int take_time(int key, uint64_t *value)
{
	if (!rw_parse_duration(optarg, value) && *value)
		return RW_EXIT_FINE;
	return rw_cli_usage_error("--%s takes a time such as 500ms, 30s or 5m, not '%s'",
				  name_of(key), optarg);
}

static int take_work_option(int key, struct rw_bench_plan *plan)
{
	switch (key) {
	case 'b':
		return take_size(key, &plan->smallest);
	case 'e':
		return take_size(key, &plan->largest);
	case 's':
		return take_size(key, &plan->smallest) ? RW_EXIT_USAGE
						       : take_size(key, &plan->largest);
	case 'f':
		return take_int(key, 2, 1 << 30, &plan->factor);
	case 't':
		return take_time(key, &plan->duration);
	case 'n':
		return take_int(key, 1, INT_MAX, &plan->iterations);
	case 'w':
		return take_int(key, 0, INT_MAX, &plan->warmup);
	case 'c':
		return take_int(key, 0, 1, &plan->check);
	case DEPTH:
		return take_int(key, 1, RW_FLOW_MAX_WINDOW, &plan->depth);
	case REPEAT:
		return take_int(key, 1, 1000000, &plan->repeat);
	default:
		plan->bidirectional |= key == BIDIRECTIONAL;
		plan->compare |= key == COMPARE;
		plan->same_rail |= key == SAME_RAIL;
		plan->on_gpu |= key == GPU;
		return RW_EXIT_FINE;
	}
}

/* What the options say about ranks, before it is weighed against a launcher's variables. */
struct placement {
	int rank, ranks;
	const char *root;
};

static int take_option(int key, struct rw_bench_options *options, struct placement *placement)
{
	switch (key) {
	case 'p':
		options->plugin = optarg;
		return RW_EXIT_FINE;
	case NCCL:
		options->nccl = optarg;
		return RW_EXIT_FINE;
	case 'd':
		options->devices = optarg;
		return RW_EXIT_FINE;
	case ABI:
		return take_int(key, NCCL_ABI_OLDEST, NCCL_ABI_NEWEST, &options->abi);
	case TIMEOUT:
		return take_time(key, &options->timeout);
	case JSON:
		options->json = true;
		return RW_EXIT_FINE;
	case 'h':
		options->help = true;
		return RW_EXIT_FINE;
	case 'r':
		return take_int(key, 2, RW_MAX_RANKS, &placement->ranks);
	case RANK:
		return take_int(key, 0, RW_MAX_RANKS - 1, &placement->rank);
	case ROOT:
		placement->root = optarg;
		return RW_EXIT_FINE;
	default:
		return take_work_option(key, &options->plan);
	}
}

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
	struct placement placement = { .rank = -1 };
	int key, status = RW_EXIT_FINE;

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
	while (!status && (key = getopt_long(argc, argv, ":b:c:d:e:f:hn:p:r:s:t:w:", long_options,
					     NULL)) != -1)
		status = key == '?' || key == ':' ? rw_cli_option_error(key, argv)
						  : take_option(key, options, &placement);
	if (status || options->help)
		return status;
	if (optind == argc)
		return rw_cli_usage_error("name a mode, such as allreduce");
	options->mode = argv[optind];
	options->kinds = argv + optind + 1;
	options->kind_count = argc - optind - 1;
	status = check_plan(&options->plan);
	return status ? status : place_ranks(&placement, &options->launch);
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
