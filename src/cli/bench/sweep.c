#include "cli/bench/sweep.h"

#include <limits.h>

#include "base/clock.h"
#include "cli/bench/communicator.h"
#include "cli/bench/failure.h"
#include "cli/bench/table.h"
#include "cli/output.h"

#define TIME_FOR_A_SIZE (150 * RW_MSEC)
#define TIME_FOR_A_STREAM (5 * RW_SEC)
#define LONGEST_BATCH RW_SEC
#define FIRST_BATCH 1
#define BATCH_GROWTH 16
#define MAX_SIZES 40 /* from 0 to RW_MAX_SIZE, doubling */

struct sizes {
	size_t values[MAX_SIZES];
	size_t count;
};

/* The last size is always the largest, so that a protocol's full slot is covered. */
static struct sizes sizes_of(const struct rw_workload *workload, const struct rw_bench *bench)
{
	const struct rw_bench_plan *plan = bench->plan;
	const size_t factor = (size_t)(plan->factor ? plan->factor : workload->factor);
	const size_t unit =
		RW_MAX(workload->unit, workload->per_rank_unit * (size_t)bench->team.ranks);
	size_t size = plan->smallest, largest = plan->largest;
	struct sizes sizes = { .count = 0 };

	if (largest == RW_NO_SIZE)
		largest = size == RW_NO_SIZE ? workload->largest : RW_MAX(size, workload->largest);
	if (workload->limit)
		largest = RW_MIN(largest, workload->limit);
	if (size == RW_NO_SIZE)
		size = workload->smallest;
	for (bool last = false; !last; size = RW_MAX(size * factor, 1)) {
		size_t rounded = RW_MIN(size, largest);

		last = size >= largest;
		if (unit)
			rounded = RW_MAX(rounded - rounded % unit, unit);
		if (!sizes.count || rounded > sizes.values[sizes.count - 1])
			sizes.values[sizes.count++] = rounded;
	}
	return sizes;
}

struct outcome {
	struct rw_sample sample;
	uint64_t wall_time; /* with filling and checking */
};

static double time_per_operation(const struct rw_sample *sample)
{
	return (double)sample->nanoseconds / (double)RW_MAX(sample->operations, 1);
}

/* The team is as fast as its slowest rank, and as wrong as all together. */
static struct outcome combine(const struct outcome *all, int ranks)
{
	struct outcome team = { .wall_time = 0 };
	uint64_t longest = 0, wrong = 0, flushes = 0;

	for (const struct outcome *rank = all; rank < all + ranks; rank++) {
		if (time_per_operation(&rank->sample) >= time_per_operation(&team.sample))
			team.sample = rank->sample;
		team.wall_time = RW_MAX(team.wall_time, rank->wall_time);
		longest = RW_MAX(longest, rank->sample.longest);
		wrong += rank->sample.wrong;
		flushes += rank->sample.flushes;
	}
	team.sample.longest = longest;
	team.sample.wrong = wrong;
	team.sample.flushes = flushes;
	return team;
}

/* Every rank gets the same outcome, and so takes the same decisions. */
static int run_batch(struct rw_job *job, const struct rw_batch *batch, struct outcome *outcome)
{
	struct rw_bench *bench = job->bench;
	struct outcome mine = { .wall_time = rw_now() }, *all;
	const uint64_t flushes = rw_bench_flow_flushes();
	int err;

	rw_bench_start_waiting(bench);
	err = job->workload->ops->run(job, batch, &mine.sample);
	mine.sample.flushes = rw_bench_flow_flushes() - flushes;
	mine.wall_time = RW_MAX(rw_now() - mine.wall_time, 1);
	if (!err)
		err = rw_bench_gather(bench, &mine, sizeof(mine), (void **)&all);
	if (err)
		return err;
	*outcome = combine(all, bench->team.ranks);
	free(all);
	return 0;
}

static int run_untimed(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *total)
{
	struct outcome outcome;
	int err = run_batch(job, batch, &outcome);

	if (!err)
		total->wrong += outcome.sample.wrong;
	return err;
}

static void accumulate(struct rw_sample *total, const struct rw_sample *sample)
{
	total->operations += sample->operations;
	total->bytes += sample->bytes;
	total->nanoseconds += sample->nanoseconds;
	total->longest = RW_MAX(total->longest, sample->longest);
	total->wrong += sample->wrong;
	total->flushes += sample->flushes;
}

static uint64_t next_batch_size(const struct outcome *last, uint64_t time_left)
{
	const double fitting = (double)RW_MIN(time_left, LONGEST_BATCH) / (double)last->wall_time;

	return (uint64_t)((double)last->sample.operations * RW_MIN(fitting, BATCH_GROWTH)) + 1;
}

/* The ranks can only agree to stop between batches, which grow until they fill the time. */
static int run_timed(struct rw_job *job, struct rw_batch batch, uint64_t time,
		     struct rw_sample *total)
{
	const int iterations = job->bench->plan->iterations;
	struct outcome outcome;

	batch.operations = iterations ? (uint64_t)iterations : FIRST_BATCH;
	batch.duration = !iterations && job->workload->keeps_time ? time : 0;
	for (uint64_t spent = 0;; batch.operations = next_batch_size(&outcome, time - spent)) {
		int err = run_batch(job, &batch, &outcome);

		if (err)
			return err;
		accumulate(total, &outcome.sample);
		spent += outcome.wall_time;
		if (iterations || batch.duration || spent >= time)
			return 0;
	}
}

static int measure(struct rw_job *job, size_t size, uint64_t time, struct rw_sample *total)
{
	const struct rw_bench_plan *plan = job->bench->plan;
	struct rw_batch batch = { .size = size,
				  .operations = (uint64_t)plan->warmup,
				  .check = plan->check && job->workload->always_checks };
	int err;

	if (!job->bench->team.rank)
		rw_progress("%s, %zu bytes, %s", job->workload->name, size, job->transport->label);
	err = run_untimed(job, &batch, total);
	if (!err)
		err = run_timed(job, batch, time, total);
	if (err || !plan->check || batch.check)
		return err;

	/* Enough to use every buffer again, unless that would take longer than the timed run. */
	batch.operations = RW_MIN(total->operations, 2 * (uint64_t)RW_BENCH_FLOW_MAX_WINDOW);
	batch.check = true;

	/* What no flush followed could land on top of checked data. A first run's flushes land it.
	 */
	if (plan->on_gpu && !job->transport->communicator)
		err = run_untimed(job, &batch, &(struct rw_sample){ 0 });
	return err ? err : run_untimed(job, &batch, total);
}

struct run {
	struct rw_bench *bench;
	struct rw_bench_transport transports[RW_MAX_TRANSPORTS];
	int transport_count;
	char nccl[PATH_MAX + 8]; /* the second transport's name */
	uint64_t time;           /* for each measurement */
	uint64_t wrong;
};

static int fill_table(struct run *run, struct rw_job *jobs, const struct sizes *sizes)
{
	struct rw_bench_table table = { .bench = run->bench,
					.workload = jobs->workload,
					.transports = run->transports,
					.columns = run->transport_count };

	rw_bench_table_begin(&table);
	for (size_t row = 0; row < sizes->count * (size_t)run->bench->plan->repeat; row++) {
		struct rw_sample samples[RW_MAX_TRANSPORTS] = { { 0 } };
		const size_t size = sizes->values[row % sizes->count];

		for (int i = 0; i < RW_MAX_TRANSPORTS && jobs[i].state; i++) {
			int err = measure(&jobs[i], size, run->time, &samples[i]);

			if (err)
				return err;
			run->wrong += samples[i].wrong;
		}
		rw_bench_table_add_row(&table, size, samples);
	}
	rw_bench_table_end(&table);
	return 0;
}

static int run_workload(struct run *run, const struct rw_workload *workload)
{
	const struct sizes sizes = sizes_of(workload, run->bench);
	struct rw_job jobs[RW_MAX_TRANSPORTS] = { { 0 } };
	int err = 0;

	for (int i = 0; !err && i < run->transport_count; i++) {
		jobs[i] = (struct rw_job){ .workload = workload,
					   .bench = run->bench,
					   .transport = &run->transports[i],
					   .largest = sizes.values[sizes.count - 1],
					   .state = rw_allocate(1, workload->ops->state_size) };
		err = jobs[i].state ? workload->ops->open(&jobs[i]) : -ENOMEM;
	}
	if (!err)
		err = fill_table(run, jobs, &sizes);
	for (int i = 0; i < RW_MAX_TRANSPORTS && jobs[i].state; i++) {
		workload->ops->close(&jobs[i]);
		free(jobs[i].state);
	}
	return err;
}

static int prepare_transport(struct run *run, bool through_nccl, const char *which, int abi)
{
	struct rw_bench_transport *transport = &run->transports[run->transport_count++];
	const char *devices = run->bench->options->devices;
	int err;

	if (through_nccl)
		return rw_communicator_create(transport, run->bench, which);
	err = rw_bench_transport_load(transport, which, abi);
	if (!err)
		err = rw_bench_transport_start(transport);
	if (err)
		return err;
	return rw_bench_transport_choose(transport, devices,
					 devices ? run->bench->team.rank : run->bench->local_rank);
}

static uint64_t time_for_each(const struct rw_sweep *sweep, const struct rw_bench *bench)
{
	const struct rw_bench_plan *plan = bench->plan;
	uint64_t measurements = 0;

	if (!plan->duration)
		return sweep->workloads[0].keeps_time ? TIME_FOR_A_STREAM : TIME_FOR_A_SIZE;
	for (size_t i = 0; i < sweep->count; i++)
		measurements += sizes_of(&sweep->workloads[i], bench).count;
	measurements *= (uint64_t)plan->repeat * (plan->compare ? 2 : 1);
	return plan->duration / RW_MAX(measurements, 1) + 1;
}

int rw_sweep_run(const struct rw_sweep *sweep, struct rw_bench *bench)
{
	const struct rw_bench_options *options = bench->options;
	struct run run = { .bench = bench, .time = time_for_each(sweep, bench) };
	int err = prepare_transport(&run, sweep->through_nccl, options->plugin, options->abi);

	snprintf(run.nccl, sizeof(run.nccl), "nccl%s%s", options->nccl ? ":" : "",
		 options->nccl ? options->nccl : "");
	if (!err && bench->plan->compare)
		err = prepare_transport(&run, sweep->through_nccl, run.nccl, 0);
	if (!err)
		err = rw_bench_table_introduce(bench, run.transports, run.transport_count);
	if (!err && !sweep->through_nccl)
		err = rw_bench_table_tell_flush(bench, run.transports, run.transport_count);
	for (size_t i = 0; !err && i < sweep->count; i++)
		err = run_workload(&run, &sweep->workloads[i]);
	if (!err)
		rw_bench_table_conclude(bench, run.wrong);
	bench->found_problem = run.wrong;
	for (int i = 0; i < run.transport_count; i++) {
		rw_communicator_destroy(&run.transports[i]);
		rw_bench_transport_stop(&run.transports[i]);
	}
	return err;
}
