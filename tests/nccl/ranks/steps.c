/* What the ranks can be told to do. Every element that arrives is checked. */
#include "rank.h"

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Absent before 2.19. */
#pragma weak ncclCommRegister
#pragma weak ncclCommDeregister

#define GROUPED_CALLS 200
#define CALLS_BEFORE_ABORT 100
#define CALLS_BEFORE_KILL 4

enum operation {
	ALL_TO_ALL,
	ALL_TO_ALL_REGISTERED,
	ALL_REDUCE,
	ALL_REDUCE_GROUPED
};

/* `count` floats for each of `peers` ranks; an all-reduce has one such part. */
struct buffers {
	size_t count;
	size_t peers;
	size_t bytes;
	float *host;
	float *input;
	float *output;
};

/* Whole numbers below 2^16, so that float sums are exact in any order. */
static uint32_t value(const struct rank *rank, size_t from, size_t to, size_t i)
{
	return (uint32_t)(i + 7919 * from + 104729 * to + 31 * (size_t)rank->round) * 2654435761U >>
	       16;
}

static struct buffers make_buffers(struct rank *rank, size_t count, size_t peers)
{
	struct buffers b = { .count = count,
			     .peers = peers,
			     .bytes = count * peers * sizeof(float) };

	rank->round++;
	b.host = malloc(b.bytes + 1);
	if (!b.host)
		rank_fail(rank, "out of memory");
	for (size_t to = 0; to < peers; to++)
		for (size_t i = 0; i < count; i++)
			b.host[to * count + i] = (float)value(rank, (size_t)rank->index, to, i);
	CHECK(rank, cudaMalloc((void **)&b.input, b.bytes + 1));
	CHECK(rank, cudaMalloc((void **)&b.output, b.bytes + 1));
	CHECK(rank,
	      cudaMemcpyAsync(b.input, b.host, b.bytes, cudaMemcpyHostToDevice, rank->stream));
	CHECK(rank, cudaMemsetAsync(b.output, 0xff, b.bytes, rank->stream)); /* not a number */
	return b;
}

static void free_buffers(struct rank *rank, struct buffers *b)
{
	CHECK(rank, cudaFree(b->input));
	CHECK(rank, cudaFree(b->output));
	free(b->host);
}

static uint32_t expected(const struct rank *rank, bool reduced, size_t part, size_t i)
{
	uint32_t sum = 0;

	if (!reduced)
		return value(rank, part, (size_t)rank->index, i);
	for (size_t from = 0; from < (size_t)rank->ranks; from++)
		sum += value(rank, from, 0, i);
	return sum;
}

static void check_output(struct rank *rank, struct buffers *b, bool reduced)
{
	size_t wrong = 0;

	CHECK(rank, cudaMemcpy(b->host, b->output, b->bytes, cudaMemcpyDeviceToHost));
	for (size_t part = 0; part < b->peers; part++)
		for (size_t i = 0; i < b->count; i++)
			wrong += b->host[part * b->count + i] !=
				 (float)expected(rank, reduced, part, i);
	if (wrong)
		rank_fail(rank, "%zu of %zu elements are wrong", wrong, b->count * b->peers);
}

static void start_all_reduce(struct rank *rank, struct buffers *b, size_t calls)
{
	size_t piece = b->count / calls + 1;

	CHECK(rank, ncclGroupStart());
	for (size_t at = 0; at < b->count; at += piece)
		CHECK(rank, ncclAllReduce(b->input + at, b->output + at,
					  b->count - at < piece ? b->count - at : piece, ncclFloat,
					  ncclSum, rank->comm, rank->stream));
	CHECK(rank, ncclGroupEnd());
}

static void start_all_to_all(struct rank *rank, struct buffers *b)
{
	CHECK(rank, ncclGroupStart());
	for (int peer = 0; peer < rank->ranks; peer++) {
		size_t at = (size_t)peer * b->count;

		CHECK(rank,
		      ncclSend(b->input + at, b->count, ncclFloat, peer, rank->comm, rank->stream));
		CHECK(rank, ncclRecv(b->output + at, b->count, ncclFloat, peer, rank->comm,
				     rank->stream));
	}
	CHECK(rank, ncclGroupEnd());
}

static void run_checked(struct rank *rank, enum operation operation, size_t count)
{
	bool reduce = operation == ALL_REDUCE || operation == ALL_REDUCE_GROUPED;
	bool registered = operation == ALL_TO_ALL_REGISTERED && count;
	struct buffers b = make_buffers(rank, count, reduce ? 1 : (size_t)rank->ranks);
	void *input_handle = NULL, *output_handle = NULL;

	if (registered) {
		CHECK(rank, ncclCommRegister(rank->comm, b.input, b.bytes, &input_handle));
		CHECK(rank, ncclCommRegister(rank->comm, b.output, b.bytes, &output_handle));
	}
	if (reduce)
		start_all_reduce(rank, &b, operation == ALL_REDUCE ? 1 : GROUPED_CALLS);
	else
		start_all_to_all(rank, &b);
	rank_wait(rank);
	if (registered) {
		CHECK(rank, ncclCommDeregister(rank->comm, input_handle));
		CHECK(rank, ncclCommDeregister(rank->comm, output_handle));
	}
	check_output(rank, &b, reduce);
	free_buffers(rank, &b);
}

static size_t max_count(const struct rank *rank)
{
	return rank->job->max_bytes / sizeof(float);
}

static void run_sizes(struct rank *rank, enum operation operation)
{
	static const size_t counts[] = { 1, 0, 3, 1000, 32769, 262144, 1000003 };

	for (size_t i = 0; i < sizeof(counts) / sizeof(counts[0]); i++)
		if (counts[i] < max_count(rank))
			run_checked(rank, operation, counts[i]);
	run_checked(rank, operation, max_count(rank));
}

static void send_recv(struct rank *rank)
{
	run_sizes(rank, ALL_TO_ALL);
}

static void registered(struct rank *rank)
{
	if (!ncclCommRegister)
		rank_fail(rank, "this NCCL cannot register buffers");
	run_sizes(rank, ALL_TO_ALL_REGISTERED);
}

static void all_reduce(struct rank *rank)
{
	run_sizes(rank, ALL_REDUCE);
}

static void grouped(struct rank *rank)
{
	run_checked(rank, ALL_REDUCE_GROUPED, max_count(rank));
}

static void recreate(struct rank *rank)
{
	rank_destroy_comm(rank);
	rank_create_comm(rank);
}

/* Returns once every rank has finished one sum, with more in its stream. */
static struct buffers start_many_sums(struct rank *rank, int more)
{
	struct buffers b = make_buffers(rank, max_count(rank), 1);
	cudaEvent_t started;

	CHECK(rank, cudaEventCreate(&started));
	start_all_reduce(rank, &b, 1);
	CHECK(rank, cudaEventRecord(started, rank->stream));
	while (more--)
		start_all_reduce(rank, &b, 1);
	CHECK(rank, cudaEventSynchronize(started));
	CHECK(rank, cudaEventDestroy(started));
	rank_barrier(rank);
	return b;
}

/* Rank 0 aborts while the others still send to it. They then abort with nobody left to answer. */
static void abort_in_flight(struct rank *rank)
{
	/* Rank 0 has one call that the others lack, so it can never have finished. */
	struct buffers b = start_many_sums(rank, CALLS_BEFORE_ABORT - (rank->index != 0));

	if (rank->index == 0) {
		if (cudaStreamQuery(rank->stream) != cudaErrorNotReady)
			rank_fail(rank, "nothing was in flight at the abort");
		CHECK(rank, ncclCommAbort(rank->comm));
	}
	rank_barrier(rank);
	if (rank->index != 0)
		CHECK(rank, ncclCommAbort(rank->comm));

	CHECK(rank, cudaStreamSynchronize(rank->stream));
	free_buffers(rank, &b);
	rank_create_comm(rank);
}

/* The others have one call that the victim lacks. It stays in their streams, with its buffers. */
static void kill_last(struct rank *rank)
{
	struct rank_job *job = rank->job;
	bool victim = rank->index == job->ranks - 1;

	free(start_many_sums(rank, CALLS_BEFORE_KILL - victim).host);
	if (victim) {
		job->victim = getpid();
		raise(SIGKILL);
	}
	rank->ranks--;
	while (!job->victim_gone || (job->awaited_warning && !job->warned)) {
		if (job->awaited_warning && strstr(ncclGetLastError(NULL), job->awaited_warning))
			job->warned = true;
		usleep(1000);
	}
	if (cudaStreamQuery(rank->stream) != cudaErrorNotReady)
		rank_fail(rank, "nothing was in flight at the kill");
	rank_barrier(rank);
}

static void soak(struct rank *rank)
{
	struct rank_job *job = rank->job;

	do {
		run_checked(rank, ALL_REDUCE, max_count(rank));
		rank_barrier(rank);
		if (rank->index == 0) {
			printf("round %u is right\n", rank->round);
			job->stopping = !job->stop_file || access(job->stop_file, F_OK) == 0;
		}
		rank_barrier(rank);
	} while (!job->stopping);
}

const struct step steps[] = {
	{ "sendrecv", "all-to-all by ncclSend and ncclRecv, from 0 bytes up", send_recv },
	{ "registered", "the same on buffers given to ncclCommRegister", registered },
	{ "allreduce", "a float sum, from 0 bytes up", all_reduce },
	{ "grouped", "one sum as 200 calls in a group", grouped },
	{ "recreate", "destroy the communicator and make another", recreate },
	{ "abort", "abort in mid-transfer and make another communicator", abort_in_flight },
	{ "split", "split the communicator whole, and destroy the parent", step_split },
	{ "kill", "kill the last rank in mid-transfer; one of the next three follows", kill_last },
	{ "shrink", "shrink the communicator to the living, and abort the parent", step_shrink },
	{ "shrink-abort", "the same with NCCL_SHRINK_ABORT", step_shrink_abort },
	{ "error", "wait for an error, see a shrink refused, and start again", step_error },
	{ "soak", "repeat the largest sum until the --until file exists", soak },
	{ NULL, NULL, NULL },
};
