/* Workloads between two ranks: each of the lower half has a partner in the upper half. */
#include <signal.h>

#include "base/clock.h"
#include "cli/bench/workload.h"
#include "cli/output.h"

#define PING_DEPTH 2
#define PROGRESS_INTERVAL RW_SEC

struct pair {
	struct rw_duplex duplex;
	bool leads;

	/* A stream's. */
	uint64_t deadline, last_arrival, longest_gap;
	bool ending, end_seen;
};

static int open_pair(struct rw_job *job, struct rw_bench_traffic traffic, bool both_ways)
{
	const struct rw_team *team = &job->bench->team;
	const int partner = (team->rank + team->ranks / 2) % team->ranks;
	struct pair *pair = job->state;
	struct rw_duplex_spec spec = { partner, partner, traffic, job->largest };

	pair->leads = team->rank < partner;
	if (!both_ways)
		*(pair->leads ? &spec.from : &spec.to) = RW_NO_PEER;
	return rw_duplex_open(&pair->duplex, job->bench, job->transport, &spec);
}

static void close_pair(struct rw_job *job)
{
	struct pair *pair = job->state;

	rw_duplex_close(&pair->duplex);
}

static void extend(struct rw_bench_flow *flow, const struct rw_batch *batch, uint64_t messages)
{
	if (!flow->comm)
		return;
	flow->size = batch->size;
	flow->touch = batch->check;
	flow->limit = flow->done + messages;
}

static bool finished(const struct rw_duplex *duplex)
{
	return rw_bench_flow_finished(&duplex->in) && rw_bench_flow_finished(&duplex->out);
}

/* A sample is the difference between two of these. */
static struct rw_sample read_meter(const struct rw_duplex *duplex)
{
	const struct rw_bench_flow *flow = duplex->in.comm ? &duplex->in : &duplex->out;

	return (struct rw_sample){ .operations = flow->done,
				   .bytes = flow->bytes,
				   .nanoseconds = rw_now(),
				   .wrong = flow->wrong };
}

static struct rw_sample sample_since(const struct rw_duplex *duplex, const struct rw_sample *start)
{
	struct rw_sample sample = read_meter(duplex);

	sample.operations -= start->operations;
	sample.bytes -= start->bytes;
	sample.nanoseconds -= start->nanoseconds;
	sample.wrong -= start->wrong;
	return sample;
}

static int open_latency(struct rw_job *job)
{
	return open_pair(job, rw_bench_traffic_plain(PING_DEPTH), true);
}

static int run_latency(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *sample)
{
	struct pair *pair = job->state;
	struct rw_duplex *duplex = &pair->duplex;
	const struct rw_sample start = read_meter(duplex);
	int err = 0;

	extend(&duplex->in, batch, batch->operations);
	extend(&duplex->out, batch, 0);
	while (!err && RW_MIN(duplex->in.done, duplex->out.done) < duplex->in.limit) {
		duplex->out.limit = RW_MIN(duplex->in.done + pair->leads, duplex->in.limit);
		err = rw_duplex_progress(duplex, job->bench);
	}
	*sample = sample_since(duplex, &start);
	sample->nanoseconds /= 2;
	return err;
}

static int open_bandwidth(struct rw_job *job)
{
	const struct rw_bench_plan *plan = job->bench->plan;
	const struct rw_bench_traffic *traffic = job->workload->traffic;

	return open_pair(job, traffic ? *traffic : rw_bench_traffic_plain((unsigned)plan->depth),
			 plan->bidirectional);
}

static int run_bandwidth(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *sample)
{
	struct rw_duplex *duplex = &((struct pair *)job->state)->duplex;
	const struct rw_bench_traffic *traffic = &duplex->in.spec.traffic;
	const uint64_t unit = traffic->in_pairs ? 2 : traffic->group;
	const struct rw_sample start = read_meter(duplex);
	int err = 0;

	extend(&duplex->in, batch, RW_ROUND_UP(batch->operations, unit));
	extend(&duplex->out, batch, RW_ROUND_UP(batch->operations, unit));
	while (!err && !finished(duplex))
		err = rw_duplex_progress(duplex, job->bench);
	*sample = sample_since(duplex, &start);
	return err;
}

static volatile sig_atomic_t interrupted;

static void note_interruption(int signal)
{
	interrupted = signal;
}

/*
 * A stream ends with a window of empty messages. When the first arrives the receiver has posted no
 * more than that, so no request is left open.
 */
static size_t fill_stream(struct rw_bench_flow *flow, uint64_t index, void *data)
{
	struct pair *pair = flow->owner;

	if (!pair->ending && pair->deadline != UINT64_MAX &&
	    (interrupted || pair->end_seen || rw_now() >= pair->deadline)) {
		pair->ending = true;
		flow->limit = index + flow->window;
	}
	return pair->ending ? 0 : rw_bench_flow_fill_pattern(flow, index, data);
}

static void take_stream(struct rw_bench_flow *flow, uint64_t index, const void *data, size_t size)
{
	struct pair *pair = flow->owner;
	const uint64_t now = rw_now();

	pair->longest_gap = RW_MAX(pair->longest_gap, now - pair->last_arrival);
	pair->last_arrival = now;
	if (pair->end_seen) {
		flow->wrong += size != 0;
	} else if (!size && pair->deadline != UINT64_MAX) {
		pair->end_seen = true;
		flow->limit = index + flow->window;
	} else {
		rw_bench_flow_check_pattern(flow, index, data, size);
	}
}

static int open_stream(struct rw_job *job)
{
	struct pair *pair = job->state;
	const struct sigaction finish = { .sa_handler = note_interruption,
					  .sa_flags = (int)SA_RESETHAND | SA_RESTART };
	int err = open_bandwidth(job);

	/* The first signal ends a timed stream with its result, the second at once. */
	if (!job->bench->plan->iterations) {
		sigaction(SIGINT, &finish, NULL);
		sigaction(SIGTERM, &finish, NULL);
	}
	pair->duplex.out.fill = fill_stream;
	pair->duplex.in.take = take_stream;
	pair->duplex.out.owner = pair->duplex.in.owner = pair;
	return err;
}

/* Once a second, so that a fault shows as it happens. */
static void print_interval(const struct rw_duplex *duplex, uint64_t started, struct rw_sample *last)
{
	const struct rw_sample interval = sample_since(duplex, last);

	if (interval.nanoseconds < PROGRESS_INTERVAL)
		return;
	*last = read_meter(duplex);
	rw_progress_clear();
	printf("# %7.1f s %12.2f MB/s\n", rw_seconds(last->nanoseconds - started),
	       1e3 * (double)interval.bytes / (double)interval.nanoseconds);
	fflush(stdout);
}

static int run_stream(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *sample)
{
	struct pair *pair = job->state;
	struct rw_duplex *duplex = &pair->duplex;
	const struct rw_sample start = read_meter(duplex);
	const uint64_t messages = batch->duration ? INT64_MAX : batch->operations;
	struct rw_sample last = start;
	int err = 0;

	pair->deadline = batch->duration ? start.nanoseconds + batch->duration : UINT64_MAX;
	pair->last_arrival = start.nanoseconds;
	pair->longest_gap = 0;
	pair->ending = pair->end_seen = false;
	extend(&duplex->in, batch, messages);
	extend(&duplex->out, batch, messages);
	while (!err && !finished(duplex)) {
		err = rw_duplex_progress(duplex, job->bench);
		if (job->bench->prints)
			print_interval(duplex, start.nanoseconds, &last);
	}
	*sample = sample_since(duplex, &start);
	sample->operations = sample->bytes / batch->size;
	sample->longest = pair->longest_gap;
	return err;
}

static const struct rw_workload_ops latency_ops = { sizeof(struct pair), open_latency, run_latency,
						    close_pair };
static const struct rw_workload_ops bandwidth_ops = { sizeof(struct pair), open_bandwidth,
						      run_bandwidth, close_pair };
static const struct rw_workload_ops stream_ops = { sizeof(struct pair), open_stream, run_stream,
						   close_pair };

const struct rw_workload rw_latency_workload = {
	.name = "latency",
	.summary = "half the round trip",
	.ops = &latency_ops,
	.smallest = 8,
	.largest = 512 * RW_KIB,
	.factor = 4,
};

const struct rw_workload rw_bandwidth_workload = {
	.name = "bandwidth",
	.summary = "one direction of the slowest pair",
	.ops = &bandwidth_ops,
	.smallest = 64,
	.largest = RW_MIB,
	.factor = 4,
};

const struct rw_workload rw_stream_workload = {
	.name = "stream",
	.summary = "one direction of the slowest pair",
	.ops = &stream_ops,
	.smallest = 512 * RW_KIB,
	.largest = 512 * RW_KIB,
	.unit = 1,
	.factor = 2,
	.always_checks = true,
	.keeps_time = true,
};

struct rw_workload rw_replay_workload(const struct rw_bench_traffic *traffic)
{
	return (struct rw_workload){
		.name = traffic->name,
		.summary = traffic->summary,
		.ops = &bandwidth_ops,
		.traffic = traffic,
		.smallest = traffic->smallest,
		.largest = traffic->largest,
		.limit = traffic->posted,
		.unit = traffic->unit,
		.factor = 4,
	};
}
