/* NCCL's collectives on the ring: one channel's part in one call. Sizes and offsets are bytes. */
#ifndef STANDIN_RING_H
#define STANDIN_RING_H

#include "fifo.h"

struct ring_call {
	struct function function;
	char *input;
	char *output;
	size_t bytes; /* of each rank's part, in an all-gather or a reduce-scatter */
	int root;
};

struct ring {
	struct ring_call call;
	const struct channel *channel;
	size_t ranks;
	const int *order; /* the ranks, going round from this one */
	struct fifo prev;
	struct fifo next;
};

/*
 * What one trip round the ring moves. An all-reduce moves a chunk for each rank, `stride` apart,
 * and the others move one. A chunk is cut off at `end`, and takes its steps even if that empties
 * it.
 */
struct ring_round {
	size_t at;
	size_t chunk;
	size_t stride;
	size_t end;
};

struct ring ring_open(const struct channel *channel, struct ring_call call);
void ring_run(struct ring *ring, struct ring_round round);

/* The unit of NCCL's counts: it copies bytes, and api_guard.c lets only floats be summed. */
size_t ring_element_bytes(enum collective collective);

/* The largest chunk that the connections take. */
size_t ring_chunk_bytes(const struct ring *ring);

/* How many chunks a round moves. */
size_t ring_round_chunks(const struct ring *ring);

#endif
