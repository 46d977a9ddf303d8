/*
 * A ring all-reduce of 32-bit integers, whose sums are exact whatever their order.
 *
 * The vector is one segment per rank, and each segment travels in slices. In each of 2(ranks - 1)
 * phases a rank sends a segment and receives the one before it: first to add it, then to keep it.
 * A slice goes on as soon as it has arrived, so the phases overlap.
 */
#include <string.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/bench/pattern.h"
#include "cli/bench/workload.h"

#define SLICE_ELEMENTS (512 * RW_KIB / sizeof(uint32_t))
#define DEPTH 8

struct ring {
	struct rw_duplex duplex;
	uint64_t rank, ranks;
	uint32_t *vector;
	uint64_t round; /* operations so far */

	/* Of the operation under way. */
	size_t count;   /* elements */
	size_t segment; /* elements in all but the last ones */
	size_t slices;  /* in a segment */
	uint64_t first_message;
};

struct slice {
	uint32_t *elements;
	size_t count;
	bool adds;
};

/* `behind` is 0 for the slice that a message takes out, and 1 for the one that it brings in. */
static struct slice slice_of(const struct ring *ring, uint64_t message, uint64_t behind)
{
	const uint64_t step = message - ring->first_message, phase = step / ring->slices;
	const size_t segment = (ring->rank + 2 * ring->ranks - phase - behind) % ring->ranks;
	const size_t end = RW_MIN((segment + 1) * ring->segment, ring->count);
	const size_t start =
		RW_MIN(segment * ring->segment + step % ring->slices * SLICE_ELEMENTS, end);

	return (struct slice){ .elements = ring->vector + start,
			       .count = RW_MIN(end - start, SLICE_ELEMENTS),
			       .adds = phase < ring->ranks - 1 };
}

static size_t fill_slice(struct rw_bench_flow *flow, uint64_t index, void *data)
{
	const struct slice slice = slice_of(flow->owner, index, 0);

	memcpy(data, slice.elements, slice.count * sizeof(uint32_t));
	return slice.count * sizeof(uint32_t);
}

static void take_slice(struct rw_bench_flow *flow, uint64_t index, const void *data, size_t size)
{
	const struct slice slice = slice_of(flow->owner, index, 1);
	const uint32_t *arrived = data;

	if (size != slice.count * sizeof(uint32_t)) {
		flow->wrong++;
	} else if (slice.adds) {
		for (size_t i = 0; i < slice.count; i++)
			slice.elements[i] += arrived[i];
	} else {
		memcpy(slice.elements, arrived, size);
	}
}

static int open_ring(struct rw_job *job)
{
	const struct rw_team *team = &job->bench->team;
	const struct rw_duplex_spec spec = {
		.to = (team->rank + 1) % team->ranks,
		.from = (team->rank + team->ranks - 1) % team->ranks,
		.traffic = rw_bench_traffic_plain(DEPTH),
		.largest = RW_MIN(job->largest, SLICE_ELEMENTS * sizeof(uint32_t)),
	};
	struct ring *ring = job->state;
	int err = rw_duplex_open(&ring->duplex, job->bench, job->transport, &spec);

	if (err)
		return err;
	ring->rank = (uint64_t)team->rank;
	ring->ranks = (uint64_t)team->ranks;
	ring->duplex.out.fill = fill_slice;
	ring->duplex.in.take = take_slice;
	ring->duplex.out.owner = ring->duplex.in.owner = ring;
	ring->duplex.out.touch = ring->duplex.in.touch = true;
	ring->vector = rw_allocate(job->largest, 1);
	return ring->vector ? 0 : -ENOMEM;
}

static void close_ring(struct rw_job *job)
{
	struct ring *ring = job->state;

	rw_duplex_close(&ring->duplex);
	free(ring->vector);
}

/* Element i of a rank is start + i * step, so that of the result has the sums of both. */
struct series {
	uint32_t start, step;
};

static struct series series_of(uint64_t rank, uint64_t round)
{
	const uint64_t bits = rw_pattern_mix(round * RW_MAX_RANKS + rank);

	return (struct series){ (uint32_t)bits, (uint32_t)(bits >> 32) };
}

static void write_input(struct ring *ring)
{
	const struct series mine = series_of(ring->rank, ring->round);

	for (uint32_t i = 0; i < ring->count; i++)
		ring->vector[i] = mine.start + i * mine.step;
}

static uint64_t count_wrong(const struct ring *ring)
{
	struct series sum = { 0, 0 };
	uint64_t wrong = 0;

	for (uint64_t rank = 0; rank < ring->ranks; rank++) {
		const struct series its = series_of(rank, ring->round);

		sum.start += its.start;
		sum.step += its.step;
	}
	for (uint32_t i = 0; i < ring->count; i++)
		wrong += ring->vector[i] != sum.start + i * sum.step;
	return wrong;
}

static int reduce(struct ring *ring, struct rw_bench *bench)
{
	struct rw_bench_flow *in = &ring->duplex.in, *out = &ring->duplex.out;
	int err = 0;

	ring->first_message = in->done;
	in->limit += 2 * (ring->ranks - 1) * ring->slices;
	while (!err && RW_MIN(in->done, out->done) < in->limit) {
		out->limit = RW_MIN(in->done + ring->slices, in->limit);
		err = rw_duplex_progress(&ring->duplex, bench);
	}
	return err;
}

static int run_ring(struct rw_job *job, const struct rw_batch *batch, struct rw_sample *sample)
{
	struct ring *ring = job->state;

	ring->count = batch->size / sizeof(uint32_t);
	ring->segment = RW_DIV_UP(ring->count, ring->ranks);
	ring->slices = RW_DIV_UP(ring->segment, SLICE_ELEMENTS);
	ring->duplex.in.wrong = 0;
	for (; sample->operations < batch->operations; ring->round++) {
		uint64_t start;
		int err;

		if (batch->check)
			write_input(ring);
		start = rw_now();
		err = reduce(ring, job->bench);
		if (err)
			return err;
		rw_sample_add_operation(sample, batch->size, rw_now() - start);
		if (batch->check)
			sample->wrong += count_wrong(ring);
	}
	sample->wrong += ring->duplex.in.wrong;
	return 0;
}

double rw_allreduce_bus_factor(int ranks)
{
	return 2.0 * (ranks - 1) / ranks;
}

static const struct rw_workload_ops ring_ops = { sizeof(struct ring), open_ring, run_ring,
						 close_ring };

const struct rw_workload rw_allreduce_workload = {
	.name = "allreduce",
	.summary = "a ring, with the sums on the CPU",
	.ops = &ring_ops,
	.smallest = 8,
	.largest = 8 * RW_MIB,
	.unit = sizeof(uint32_t),
	.factor = 4,
	.element = "uint32",
	.bus_factor = rw_allreduce_bus_factor,
	.always_checks = true,
};
