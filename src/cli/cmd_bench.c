/* railweave bench: from the command line to the work. */
#include <stdlib.h>
#include <string.h>

#include "cli/bench/allpairs/allpairs.h"
#include "cli/bench/gpu.h"
#include "cli/bench/sweep.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"

#define DEFAULT_RANKS 2

static size_t list_replays(struct rw_workload *list)
{
	size_t count = 0;

	for (; rw_nccl_traffic[count].name; count++)
		list[count] = rw_replay_workload(&rw_nccl_traffic[count]);
	return count;
}

static size_t list_collectives(struct rw_workload *list)
{
	size_t count = 0;

	for (; rw_nccl_workloads[count].name; count++)
		list[count] = rw_nccl_workloads[count];
	return count;
}

/* A mode has one workload, or kinds to choose from; allpairs has neither. */
static const struct mode {
	const char *name;
	const struct rw_workload *workload;
	size_t (*list_kinds)(struct rw_workload *list);
	bool in_pairs;
	bool through_nccl;
} modes[] = {
	{ "latency", .workload = &rw_latency_workload, .in_pairs = true },
	{ "bandwidth", .workload = &rw_bandwidth_workload, .in_pairs = true },
	{ "stream", .workload = &rw_stream_workload, .in_pairs = true },
	{ "replay", .list_kinds = list_replays, .in_pairs = true },
	{ "allreduce", .workload = &rw_allreduce_workload },
	{ "allpairs", .workload = NULL },
	{ "nccl", .list_kinds = list_collectives, .through_nccl = true },
};

static const struct mode *find_mode(const char *name)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(modes); i++) {
		if (!strcmp(modes[i].name, name))
			return &modes[i];
	}
	return NULL;
}

static int choose_kinds(const struct mode *mode, const struct rw_bench_options *options,
			struct rw_sweep *sweep)
{
	struct rw_workload known[RW_MAX_WORKLOADS];
	const size_t count = mode->list_kinds ? mode->list_kinds(known) : 0;

	if (options->kind_count > RW_MAX_WORKLOADS)
		return rw_cli_usage_error("name at most %d kinds", RW_MAX_WORKLOADS);
	for (int word = 0; word < options->kind_count; word++) {
		size_t i = 0;

		while (i < count && strcmp(known[i].name, options->kinds[word]) != 0)
			i++;
		if (i == count)
			return rw_cli_usage_error("%s has no kind '%s'", mode->name,
						  options->kinds[word]);
		sweep->workloads[sweep->count++] = known[i];
	}
	if (mode->workload)
		sweep->workloads[sweep->count++] = *mode->workload;
	else if (mode->list_kinds && !sweep->count)
		sweep->count = mode->list_kinds(sweep->workloads);
	sweep->through_nccl = mode->through_nccl;
	return RW_EXIT_FINE;
}

/* The first option that was given and means nothing in this mode, if any. */
static const char *stray_option(const struct mode *mode, const struct rw_bench_options *options,
				bool all_pairs)
{
	const struct rw_bench_plan *plan = &options->plan;

	if (plan->same_rail && !all_pairs)
		return "--same-rail";
	if (plan->full && !all_pairs)
		return "--full";
	if (plan->bidirectional && !mode->in_pairs)
		return "--bidirectional";
	if (options->devices && (all_pairs || mode->through_nccl))
		return "--device; use NCCL_IB_HCA";
	if (options->abi && mode->through_nccl)
		return "--abi";
	if (all_pairs && plan->compare)
		return "--compare; run it again with --plugin nccl";
	if (all_pairs && (plan->iterations || plan->repeat > 1))
		return "--iters or --repeat; use --duration";
	if (all_pairs && (plan->smallest != plan->largest || !plan->largest))
		return "range of sizes, nor size 0; use --size";
	return NULL;
}

/* Every host of a simulated fabric has ports to test. */
static int default_ranks(bool all_pairs)
{
	const char *hosts = all_pairs ? getenv("RAILWEAVE_SIM_HOSTS") : NULL;
	int ranks;

	return hosts && !rw_parse_int(hosts, 2, RW_MAX_LOCAL_RANKS, &ranks) ? ranks : DEFAULT_RANKS;
}

static int plan_work(struct rw_bench_options *options, struct rw_sweep *sweep)
{
	const struct mode *mode = find_mode(options->mode);
	const char *stray;

	if (!mode)
		return rw_cli_usage_error("unknown mode '%s'", options->mode);
	if (choose_kinds(mode, options, sweep))
		return RW_EXIT_USAGE;
	stray = stray_option(mode, options, !sweep->count);
	if (stray)
		return rw_cli_usage_error("%s takes no %s", mode->name, stray);
	if (!options->launch.ranks)
		options->launch.ranks = default_ranks(!sweep->count);
	if (mode->in_pairs && options->launch.ranks % 2)
		return rw_cli_usage_error("%s needs an even number of ranks, not %d", mode->name,
					  options->launch.ranks);
	options->plan.on_gpu |= mode->through_nccl;
	return RW_EXIT_FINE;
}

int rw_cmd_bench(int argc, char **argv)
{
	struct rw_sweep sweep = { .count = 0 };
	struct rw_bench_options options;
	struct rw_bench bench;
	int status = rw_bench_parse(argc, argv, &options), err;

	if (!status)
		status = plan_work(&options, &sweep);
	if (status)
		return status;

	/* No rank goes on without another, so there is nothing to wait for. */
	setenv("NCCL_RAILWEAVE_PEER_EXIT_SECONDS", "0", 0);
	err = rw_bench_begin(&bench, &options);
	if (!err && options.plan.on_gpu)
		err = rw_gpu_select(bench.local_rank);
	if (!err)
		err = sweep.count ? rw_sweep_run(&sweep, &bench) : rw_allpairs_run(&bench);
	return rw_bench_end(&bench, err);
}
