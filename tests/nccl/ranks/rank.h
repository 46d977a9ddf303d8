/* One rank of an ordinary NCCL program. Any failure prints its cause and ends the process. */
#ifndef RANKS_RANK_H
#define RANKS_RANK_H

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum operation {
	ALL_TO_ALL,
	ALL_TO_ALL_REGISTERED,
	ALL_REDUCE,
	ALL_REDUCE_GROUPED,
	ALL_GATHER,
	REDUCE_SCATTER,
	BROADCAST,
	REDUCE,
	PUT,
	OPERATIONS
};

struct order {
	enum operation operation;
	size_t count;
};

/* In memory that all ranks share. */
struct rank_job {
	pthread_barrier_t barrier;
	pthread_barrier_t survivors; /* all but the last rank */
	ncclUniqueId id;
	int ranks;
	size_t max_bytes;
	const char *stop_file;
	bool stopping;
	struct order order; /* of the obey step */

	_Atomic pid_t victim; /* of the kill step */
	atomic_bool victim_gone;
	const char *awaited_warning; /* NULL: none */
	atomic_bool warned;
};

struct rank {
	struct rank_job *job;
	int index;
	int ranks;      /* that are alive */
	unsigned round; /* part of every value, so that stale data is wrong data */
	ncclComm_t comm;
	cudaStream_t stream;
	void *window, *window_memory; /* from the first put on */
};

_Noreturn void rank_fail(const struct rank *rank, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For CUDA and NCCL calls alike. */
#define CHECK(rank, call) rank_check(rank, (int)(call), #call)
void rank_check(const struct rank *rank, int result, const char *call);

void rank_barrier(struct rank *rank);
void rank_create_comm(struct rank *rank);
void rank_destroy_comm(struct rank *rank);
void rank_close_window(struct rank *rank);

/* Waits for everything in the stream, watching for NCCL's asynchronous errors. */
void rank_wait(struct rank *rank);

void step_split(struct rank *rank);
void step_shrink(struct rank *rank);
void step_shrink_abort(struct rank *rank);
void step_error(struct rank *rank);
void step_lost_put(struct rank *rank);
void step_signals(struct rank *rank);

struct step {
	const char *name;
	const char *help;
	void (*run)(struct rank *rank);
};

/* Ends with a NULL name. */
extern const struct step steps[];

#endif
