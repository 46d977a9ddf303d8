/* Workloads that run through the real NCCL. */
#include <string.h>

#include "base/clock.h"
#include "cli/bench/communicator.h"
#include "cli/bench/workload.h"

/* With RW_MAX_RANKS ranks every sum stays below 2^24, so a float holds it exactly. */
#define VALUES 1021
#define QUEUED_AT_ONCE 32

struct vectors {
	struct rw_bench_buffer in, out;
	uint64_t round;
};

/* Where an element is. */
struct place {
	size_t rank, ranks;
	size_t index, count;
	uint64_t round;
};

struct collective {
	struct rw_workload_ops ops;
	int (*queue)(struct rw_communicator *communicator, const float *in, float *out,
		     size_t count);
	float (*expected)(struct place place);
};

static float input_at(struct place place)
{
	return (float)((place.index * 31 + place.index / VALUES + place.round) % VALUES +
		       place.rank);
}

static float expected_sum(struct place place)
{
	const size_t sum_of_ranks = place.ranks * (place.ranks - 1) / 2;

	place.rank = 0;
	return input_at(place) * (float)place.ranks + (float)sum_of_ranks;
}

static float expected_from_previous(struct place place)
{
	place.rank = (place.rank + place.ranks - 1) % place.ranks;
	return input_at(place);
}

static float expected_from_each(struct place place)
{
	const size_t share = place.count / place.ranks, sender = place.index / share;

	place.index = place.rank * share + place.index % share;
	place.rank = sender;
	return input_at(place);
}

static int open_vectors(struct rw_job *job)
{
	struct vectors *vectors = job->state;
	int err = rw_bench_buffer_create(job->largest, true, &vectors->in);

	return err ? err : rw_bench_buffer_create(job->largest, true, &vectors->out);
}

static void close_vectors(struct rw_job *job)
{
	struct vectors *vectors = job->state;

	rw_bench_buffer_destroy(&vectors->in);
	rw_bench_buffer_destroy(&vectors->out);
}

static const struct collective *collective_of(const struct rw_job *job)
{
	return rw_container_of(job->workload->ops, const struct collective, ops);
}

static int run_some(struct rw_job *job, size_t size, uint64_t operations, struct rw_sample *sample)
{
	const struct vectors *vectors = job->state;
	const uint64_t start = rw_now();
	int err = 0;

	for (uint64_t i = 0; !err && i < operations; i++)
		err = collective_of(job)->queue(job->transport->communicator,
						(float *)vectors->in.data,
						(float *)vectors->out.data, size / sizeof(float));
	if (!err)
		err = rw_communicator_wait(job->transport->communicator);
	sample->operations += operations;
	sample->bytes += operations * size;
	sample->nanoseconds += rw_now() - start;
	return err;
}

static int run_checked(struct rw_job *job, size_t size, struct rw_sample *sample)
{
	struct vectors *vectors = job->state;
	float *in = (float *)vectors->in.view, *out = (float *)vectors->out.view;
	struct place place = { .rank = (size_t)job->bench->team.rank,
			       .ranks = (size_t)job->bench->team.ranks,
			       .count = size / sizeof(float),
			       .round = ++vectors->round };
	int err;

	for (place.index = 0; place.index < place.count; place.index++) {
		in[place.index] = input_at(place);
		out[place.index] = -1;
	}
	err = rw_bench_buffer_publish(&vectors->in, 0, size);
	if (!err)
		err = rw_bench_buffer_publish(&vectors->out, 0, size);
	if (!err)
		err = run_some(job, size, 1, sample);
	if (!err)
		err = rw_bench_buffer_fetch(&vectors->out, 0, size);
	for (place.index = 0; !err && place.index < place.count; place.index++)
		sample->wrong += out[place.index] != collective_of(job)->expected(place);
	return err;
}

static int run_collective(struct rw_job *job, const struct rw_batch *batch,
			  struct rw_sample *sample)
{
	int err = 0;

	while (!err && sample->operations < batch->operations) {
		const uint64_t left = batch->operations - sample->operations;

		err = batch->check
			      ? run_checked(job, batch->size, sample)
			      : run_some(job, batch->size, RW_MIN(left, QUEUED_AT_ONCE), sample);
	}
	return err;
}

static double sendrecv_bus_factor(int ranks)
{
	(void)ranks;
	return 1;
}

static double alltoall_bus_factor(int ranks)
{
	return (ranks - 1.0) / ranks;
}

#define OPS                                                                         \
	{                                                                           \
		sizeof(struct vectors), open_vectors, run_collective, close_vectors \
	}

static const struct collective allreduce = { OPS, rw_communicator_allreduce, expected_sum };
static const struct collective sendrecv = { OPS, rw_communicator_sendrecv, expected_from_previous };
static const struct collective alltoall = { OPS, rw_communicator_alltoall, expected_from_each };

#define FLOATS .smallest = 8, .largest = 32 * RW_MIB, .factor = 4, .element = "float"

const struct rw_workload rw_nccl_workloads[] = {
	{ .name = "allreduce",
	  .summary = "ncclAllReduce, sum",
	  .ops = &allreduce.ops,
	  .unit = sizeof(float),
	  .bus_factor = rw_allreduce_bus_factor,
	  FLOATS },
	{ .name = "sendrecv",
	  .summary = "ncclSend to the next rank",
	  .ops = &sendrecv.ops,
	  .unit = sizeof(float),
	  .bus_factor = sendrecv_bus_factor,
	  FLOATS },
	{ .name = "alltoall",
	  .summary = "ncclSend to every rank",
	  .ops = &alltoall.ops,
	  .per_rank_unit = sizeof(float),
	  .bus_factor = alltoall_bus_factor,
	  FLOATS },
	{ .name = NULL },
};
