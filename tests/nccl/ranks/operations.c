#include "operations.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Absent before 2.19. */
#pragma weak ncclCommRegister
#pragma weak ncclCommDeregister

#define GROUPED_CALLS 200

static const struct shape {
	const char *name;
	bool scatters; /* the input has a part for each rank */
	bool gathers;  /* the output has a part from each rank */
	bool sums;
} shapes[OPERATIONS] = {
	[ALL_TO_ALL] = { "sendrecv", .scatters = true, .gathers = true },
	[ALL_TO_ALL_REGISTERED] = { "registered", .scatters = true, .gathers = true },
	[ALL_REDUCE] = { "allreduce", .sums = true },
	[ALL_REDUCE_GROUPED] = { "grouped", .sums = true },
	[ALL_GATHER] = { "allgather", .gathers = true },
	[REDUCE_SCATTER] = { "reducescatter", .scatters = true, .sums = true },
	[BROADCAST] = { .name = "broadcast" },
	[REDUCE] = { "reduce", .sums = true },
	[PUT] = { .name = "put" },
};

bool find_operation(const char *name, enum operation *operation)
{
	for (enum operation known = 0; known < OPERATIONS; known++) {
		if (strcmp(shapes[known].name, name) == 0) {
			*operation = known;
			return true;
		}
	}
	return false;
}

/* Whole numbers below 2^16, so that float sums are exact in any order. */
static uint32_t value(const struct rank *rank, size_t from, size_t to, size_t i)
{
	return (uint32_t)(i + 7919 * from + 104729 * to + 31 * (size_t)rank->round) * 2654435761U >>
	       16;
}

static size_t part_bytes(const struct buffers *b, size_t parts)
{
	return parts * b->count * sizeof(float);
}

struct buffers make_buffers(struct rank *rank, enum operation operation, size_t count)
{
	const struct shape *shape = &shapes[operation];
	size_t ranks = (size_t)rank->ranks;
	struct buffers b = {
		.operation = operation,
		.root = (int)(++rank->round % ranks),
		.count = count,
		.input_parts = shape->scatters ? ranks : 1,
		.output_parts = shape->gathers ? ranks : 1,
	};
	size_t input_bytes = part_bytes(&b, b.input_parts);
	size_t output_bytes = part_bytes(&b, b.output_parts);

	b.host = malloc((input_bytes > output_bytes ? input_bytes : output_bytes) + 1);
	if (!b.host)
		rank_fail(rank, "out of memory");
	for (size_t to = 0; to < b.input_parts; to++)
		for (size_t i = 0; i < count; i++)
			b.host[to * count + i] = (float)value(rank, (size_t)rank->index, to, i);
	if (operation == PUT) {
		b.root = (rank->index + rank->ranks - 1) % rank->ranks;
		place_in_window(rank, &b);
	} else {
		CHECK(rank, cudaMalloc((void **)&b.input, input_bytes + 1));
		CHECK(rank, cudaMalloc((void **)&b.output, output_bytes + 1));
	}
	CHECK(rank,
	      cudaMemcpyAsync(b.input, b.host, input_bytes, cudaMemcpyHostToDevice, rank->stream));
	CHECK(rank, cudaMemsetAsync(b.output, 0xff, output_bytes, rank->stream)); /* not a number */
	return b;
}

void free_buffers(struct rank *rank, struct buffers *b)
{
	if (b->operation != PUT) {
		CHECK(rank, cudaFree(b->input));
		CHECK(rank, cudaFree(b->output));
	}
	free(b->host);
}

static uint32_t expected(const struct rank *rank, const struct buffers *b, size_t part, size_t i)
{
	const struct shape *shape = &shapes[b->operation];
	size_t to = shape->scatters ? (size_t)rank->index : 0;
	uint32_t sum = 0;

	if (!shape->sums)
		return value(rank, shape->gathers ? part : (size_t)b->root, to, i);
	for (size_t from = 0; from < (size_t)rank->ranks; from++)
		sum += value(rank, from, to, i);
	return sum;
}

static void check_output(struct rank *rank, struct buffers *b)
{
	size_t wrong = 0;

	CHECK(rank, cudaMemcpy(b->host, b->output, part_bytes(b, b->output_parts),
			       cudaMemcpyDeviceToHost));
	for (size_t part = 0; part < b->output_parts; part++)
		for (size_t i = 0; i < b->count; i++)
			wrong += b->host[part * b->count + i] != (float)expected(rank, b, part, i);
	if (wrong)
		rank_fail(rank, "%zu of %zu elements are wrong after %s", wrong,
			  b->count * b->output_parts, shapes[b->operation].name);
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

void start_operation(struct rank *rank, struct buffers *b)
{
	switch (b->operation) {
	case ALL_REDUCE:
		start_all_reduce(rank, b, 1);
		break;
	case ALL_REDUCE_GROUPED:
		start_all_reduce(rank, b, GROUPED_CALLS);
		break;
	case ALL_GATHER:
		CHECK(rank, ncclAllGather(b->input, b->output, b->count, ncclFloat, rank->comm,
					  rank->stream));
		break;
	case REDUCE_SCATTER:
		CHECK(rank, ncclReduceScatter(b->input, b->output, b->count, ncclFloat, ncclSum,
					      rank->comm, rank->stream));
		break;
	case BROADCAST:
		CHECK(rank, ncclBroadcast(b->input, b->output, b->count, ncclFloat, b->root,
					  rank->comm, rank->stream));
		break;
	case REDUCE:
		CHECK(rank, ncclReduce(b->input, b->output, b->count, ncclFloat, ncclSum, b->root,
				       rank->comm, rank->stream));
		break;
	case PUT:
		start_put(rank, b);
		break;
	default:
		start_all_to_all(rank, b);
	}
}

void run_checked(struct rank *rank, enum operation operation, size_t count)
{
	bool registered = operation == ALL_TO_ALL_REGISTERED && count;
	struct buffers b = make_buffers(rank, operation, count);
	size_t bytes = part_bytes(&b, b.input_parts);
	void *input_handle = NULL, *output_handle = NULL;

	if (registered && !ncclCommRegister)
		rank_fail(rank, "this NCCL cannot register buffers");
	if (registered) {
		CHECK(rank, ncclCommRegister(rank->comm, b.input, bytes, &input_handle));
		CHECK(rank, ncclCommRegister(rank->comm, b.output, bytes, &output_handle));
	}
	start_operation(rank, &b);
	rank_wait(rank);
	if (registered) {
		CHECK(rank, ncclCommDeregister(rank->comm, input_handle));
		CHECK(rank, ncclCommDeregister(rank->comm, output_handle));
	}
	if (operation != REDUCE || rank->index == b.root)
		check_output(rank, &b);
	free_buffers(rank, &b);
}
