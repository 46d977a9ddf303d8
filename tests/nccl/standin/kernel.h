/*
 * CPU versions of NCCL's kernels. A launch runs one thread for each channel, as a GPU runs one
 * block. work_batches.c and work_chains.c decode NCCL's two formats of work into the transfers
 * declared here, and the collectives of ring.h.
 */
#ifndef STANDIN_KERNEL_H
#define STANDIN_KERNEL_H

#include "standin.h"

#include <pthread.h>
#include <stdint.h>

enum direction {
	RECV,
	SEND
};

struct channel {
	const struct launch *launch;
	void *comm;
	void *state; /* ncclDevChannel */
	unsigned id;
	unsigned block; /* its place among the launch's channels */
};

/* Room for a slice on its way through this channel's thread, good until the next call. */
void *channel_scratch(const struct channel *channel, size_t bytes);

/* One allocation; free() releases it. */
struct launch {
	void (*run_whole)(const struct launch *launch); /* for what is no kernel; else NULL */
	void (*run_channel)(const struct channel *channel);
	void *comm;
	uint64_t channel_mask;
	char *work;
};

/* From 2.22: the kernel's arguments are one block of bytes. */
struct launch *launch_of_batches(const void *arguments, size_t size);

/* Before 2.22: the kernel has three parameters. */
struct launch *launch_of_chains(void **params);

/* Of cuStreamBatchMemOp. */
struct launch *launch_of_memory_operations(const void *operations, unsigned count);

/* Returns when every channel has finished or NCCL has aborted. */
void launch_run(const struct launch *launch);

pthread_t start_thread(void *(*run)(void *), void *argument);

enum transfer_mode {
	TRANSFER_COPY,
	TRANSFER_ZERO_COPY,
	TRANSFER_LL
};

/* One channel's share of an ncclSend or ncclRecv with another rank. */
struct transfer {
	const struct channel *channel;
	enum direction direction;
	enum transfer_mode mode;
	int peer;
	char *user;
	size_t bytes;
	size_t chunk_bytes;
	pthread_t thread;
};

/* Runs them all at once, since they may depend on each other. */
void run_transfers(struct transfer *transfers, size_t count);

#endif
