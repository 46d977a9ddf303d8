/*
 * The GPU's end of one NCCL connection: a ring of eight steps, with NCCL's proxy thread or another
 * GPU at the other end.
 *
 * Threading: one thread for each fifo. A call that waits ends its thread if NCCL aborts.
 */
#ifndef STANDIN_FIFO_H
#define STANDIN_FIFO_H

#include "function.h"
#include "kernel.h"

/* A peer has a connection for each. */
enum fifo_use {
	FIFO_COLLECTIVE,
	FIFO_SEND_RECV
};

/* A chunk is made of slices, and a slice of steps. Each slice is one message on the network. */
struct fifo_pace {
	enum protocol protocol;
	unsigned chunk_steps;
	unsigned slice_steps;
};

struct fifo {
	void *comm;
	void *conn; /* ncclConnInfo */
	enum direction direction;
	struct fifo_pace pace;
	uint64_t step;
	_Atomic uint64_t *head; /* advanced by the consumer */
	_Atomic uint64_t *tail; /* advanced by the producer */
	volatile uint32_t *abort_flag;
};

struct fifo fifo_open(const struct channel *channel, int peer, enum direction direction,
		      enum fifo_use use, struct fifo_pace pace);

/* The data that fits one step of a connection with buffers of its own. */
size_t fifo_step_bytes(void *comm, enum protocol protocol);

/* Sends or receives one slice, which may be empty. */
void fifo_move(struct fifo *fifo, void *data, size_t bytes);

/* One step of a registered buffer, which the plugin reads or writes in place. */
void fifo_zero_copy(struct fifo *fifo, size_t bytes);

#endif
