/* What the ranks can be told to do. Every element that arrives is checked. */
#include "operations.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLS_BEFORE_ABORT 100
#define CALLS_BEFORE_KILL 4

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
	run_sizes(rank, ALL_TO_ALL_REGISTERED);
}

static void all_reduce(struct rank *rank)
{
	run_sizes(rank, ALL_REDUCE);
}

static void all_gather(struct rank *rank)
{
	run_sizes(rank, ALL_GATHER);
}

static void reduce_scatter(struct rank *rank)
{
	run_sizes(rank, REDUCE_SCATTER);
}

static void broadcast(struct rank *rank)
{
	run_sizes(rank, BROADCAST);
}

static void reduce(struct rank *rank)
{
	run_sizes(rank, REDUCE);
}

static void put(struct rank *rank)
{
	run_sizes(rank, PUT);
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
	struct buffers b = make_buffers(rank, ALL_REDUCE, max_count(rank));
	cudaEvent_t started;

	CHECK(rank, cudaEventCreate(&started));
	start_operation(rank, &b);
	CHECK(rank, cudaEventRecord(started, rank->stream));
	while (more--)
		start_operation(rank, &b);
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

/* Only rank 0 reads. Returns false at the end of the input. */
static bool read_order(struct rank *rank, struct order *order)
{
	char line[128], *bytes = line, *name, *end;

	if (!fgets(line, sizeof(line), stdin))
		return false;
	name = strsep(&bytes, " \n");
	if (!bytes || !find_operation(name, &order->operation))
		rank_fail(rank, "'%s' is not a collective; give one, and a size in bytes", name);
	order->count = strtoul(bytes, &end, 10) / sizeof(float);
	if (end == bytes || *end != '\n' || order->count > max_count(rank))
		rank_fail(rank, "%s needs a size in bytes, no larger than --bytes", name);
	return true;
}

/* Lets a script put faults between and into the calls. Each is answered once all ranks are right.
 */
static void obey(struct rank *rank)
{
	struct rank_job *job = rank->job;

	printf("rank %d obeys as process %d\n", rank->index, getpid());
	for (unsigned number = 1;; number++) {
		if (rank->index == 0)
			job->stopping = !read_order(rank, &job->order);
		rank_barrier(rank);
		if (job->stopping)
			return;
		run_checked(rank, job->order.operation, job->order.count);
		rank_barrier(rank);
		if (rank->index == 0)
			printf("order %u is right\n", number);
	}
}

const struct step steps[] = {
	{ "sendrecv", "all-to-all by ncclSend and ncclRecv, from 0 bytes up", send_recv },
	{ "registered", "the same on buffers given to ncclCommRegister", registered },
	{ "allreduce", "a float sum, from 0 bytes up", all_reduce },
	{ "allgather", "an all-gather, likewise", all_gather },
	{ "reducescatter", "a reduce-scatter, likewise", reduce_scatter },
	{ "broadcast", "a broadcast, likewise, from each rank in turn", broadcast },
	{ "reduce", "a sum, likewise, to each rank in turn", reduce },
	{ "grouped", "one sum as 200 calls in a group", grouped },
	{ "put", "ncclPutSignal to the next rank and ncclWaitSignal, from 0 bytes up", put },
	{ "signals", "print how many signals each simulated port has taken", step_signals },
	{ "lost-put", "see a put on a dead port hang, and end the job", step_lost_put },
	{ "recreate", "destroy the communicator and make another", recreate },
	{ "abort", "abort in mid-transfer and make another communicator", abort_in_flight },
	{ "split", "split the communicator whole, and destroy the parent", step_split },
	{ "kill", "kill the last rank in mid-transfer; one of the next three follows", kill_last },
	{ "shrink", "shrink the communicator to the living, and abort the parent", step_shrink },
	{ "shrink-abort", "the same with NCCL_SHRINK_ABORT", step_shrink_abort },
	{ "error", "wait for an error, see a shrink refused, and start again", step_error },
	{ "soak", "repeat the largest sum until the --until file exists", soak },
	{ "obey", "run lines of standard input, such as 'allgather 4096', to its end", obey },
	{ NULL, NULL, NULL },
};
