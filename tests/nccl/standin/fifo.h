/*
 * The GPU's end of one NCCL connection: a ring of eight steps, with NCCL's proxy thread or another
 * GPU at the other end.
 *
 * Threading: one thread for each fifo. A call that waits ends its thread if NCCL aborts.
 */
#ifndef STANDIN_FIFO_H
#define STANDIN_FIFO_H

#include "kernel.h"

/* A collective moves a chunk as two slices of two steps each. Send/recv uses single steps. */
enum {
	COLLECTIVE_CHUNK_STEPS = 4,
	COLLECTIVE_SLICE_STEPS = 2
};

enum fifo_use {
	FIFO_COLLECTIVE,
	FIFO_SEND_RECV
};
enum fifo_protocol {
	PROTOCOL_LL = 0,
	PROTOCOL_SIMPLE = 2
};

struct fifo {
	void *comm;
	void *conn; /* ncclConnInfo */
	enum direction direction;
	unsigned slice_steps;
	uint64_t step;
	_Atomic uint64_t *head; /* advanced by the consumer */
	_Atomic uint64_t *tail; /* advanced by the producer */
	volatile uint32_t *abort_flag;
};

struct fifo fifo_open(const struct channel *channel, int peer, enum direction direction,
		      enum fifo_use use);

/* The room in one step of a connection with buffers of its own. */
size_t fifo_step_bytes(void *comm, enum fifo_protocol protocol);

/* Simple protocol: waits for a free (SEND) or filled (RECV) slice, and hands it over again. */
void *fifo_acquire(struct fifo *fifo);
void fifo_release(struct fifo *fifo, size_t sent_bytes);

/* One step of a registered buffer, which the plugin reads or writes in place. */
void fifo_zero_copy(struct fifo *fifo, size_t bytes);

/* One step of the LL protocol, from or into `user`. */
void fifo_ll(struct fifo *fifo, char *user, size_t bytes);

#endif
