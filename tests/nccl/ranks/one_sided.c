/* Puts with signals, which NCCL carries on its own RMA backend whatever the network plugin. */
#include "operations.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sim/sim_api.h"

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 27, 0)
#define NCCL_WIN_COLL_SYMMETRIC 1
typedef struct ncclWindow *ncclWindow_t;
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *memory, size_t size,
				    ncclWindow_t *window, int flags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);
ncclResult_t ncclMemAlloc(void **memory, size_t size);
ncclResult_t ncclMemFree(void *memory);
#endif

/* Declared here under our own names, as the installed header may be older than the library. */
struct awaited_signals {
	int count, peer, signal, context;
};
ncclResult_t put_signal(const void *from, size_t count, ncclDataType_t type, int peer,
			ncclWindow_t window, size_t offset, int signal, int context, unsigned flags,
			ncclComm_t comm, cudaStream_t stream) __asm__("ncclPutSignal")
	__attribute__((weak));
ncclResult_t wait_signal(int count, struct awaited_signals *awaited, ncclComm_t comm,
			 cudaStream_t stream) __asm__("ncclWaitSignal") __attribute__((weak));

#pragma weak ncclCommWindowRegister
#pragma weak ncclCommWindowDeregister
#pragma weak ncclMemAlloc
#pragma weak ncclMemFree

#define RMA_THREAD "NCCL RMA P"

static size_t half_window(const struct rank *rank)
{
	return (rank->job->max_bytes / 4096 + 1) * 4096;
}

void place_in_window(struct rank *rank, struct buffers *b)
{
	if (!put_signal)
		rank_fail(rank, "this NCCL cannot put");
	if (!rank->window) {
		size_t bytes = 2 * half_window(rank);
		ncclWindow_t window = NULL;

		CHECK(rank, ncclMemAlloc(&rank->window_memory, bytes));
		CHECK(rank, ncclCommWindowRegister(rank->comm, rank->window_memory, bytes, &window,
						   NCCL_WIN_COLL_SYMMETRIC));
		if (!window)
			rank_fail(rank, "NCCL made no window");
		rank->window = window;
	}
	b->input = rank->window_memory;
	b->output = b->input + half_window(rank) / sizeof(float);
}

void rank_close_window(struct rank *rank)
{
	if (!rank->window)
		return;
	rank_barrier(rank);
	CHECK(rank, ncclCommWindowDeregister(rank->comm, rank->window));
	CHECK(rank, ncclMemFree(rank->window_memory));
	rank->window = NULL;
}

void start_put(struct rank *rank, struct buffers *b)
{
	struct awaited_signals awaited = { .count = 1, .peer = b->root };

	/* No receive is posted, so only this tells the sender that the output has been cleared. */
	CHECK(rank, cudaStreamSynchronize(rank->stream));
	rank_barrier(rank);
	CHECK(rank, put_signal(b->input, b->count, ncclFloat, (rank->index + 1) % rank->ranks,
			       rank->window, half_window(rank), 0, 0, 0, rank->comm, rank->stream));
	CHECK(rank, wait_signal(1, &awaited, rank->comm, rank->stream));
}

static bool has_thread(struct rank *rank, const char *prefix)
{
	DIR *threads = opendir("/proc/self/task");
	bool found = false;

	if (!threads)
		rank_fail(rank, "cannot list the threads: %m");
	for (const struct dirent *thread; !found && (thread = readdir(threads));) {
		char path[sizeof(thread->d_name) + sizeof("/comm")], name[16] = "";
		int fd;

		snprintf(path, sizeof(path), "%s/comm", thread->d_name);
		fd = openat(dirfd(threads), path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			continue;
		found = read(fd, name, sizeof(name) - 1) > 0 &&
			!strncmp(name, prefix, strlen(prefix));
		close(fd);
	}
	closedir(threads);
	return found;
}

/* Once NCCL's RMA thread has ended, nothing is left that could finish the put or report it. */
void step_lost_put(struct rank *rank)
{
	struct buffers b = make_buffers(rank, PUT, 1);
	ncclResult_t error;

	if (!has_thread(rank, RMA_THREAD))
		rank_fail(rank, "no thread is named " RMA_THREAD "; set NCCL_SET_THREAD_NAME=1");
	start_put(rank, &b);
	while (has_thread(rank, RMA_THREAD) && cudaStreamQuery(rank->stream) == cudaErrorNotReady)
		usleep(1000);
	if (cudaStreamQuery(rank->stream) != cudaErrorNotReady)
		rank_fail(rank, "the put was not lost");
	CHECK(rank, ncclCommGetAsyncError(rank->comm, &error));
	printf("rank %d: the RMA thread has ended, the stream waits, and NCCL reports: %s\n",
	       rank->index, ncclGetErrorString(error));
	rank_barrier(rank);
	_exit(0); /* a communicator cannot be destroyed under a stream that waits */
}

/* Each signal is one fetch-and-add, and the plugin makes none. */
void step_signals(struct rank *rank)
{
	const struct rw_sim_api *sim = rw_sim_find();
	struct rw_sim_counters counters;
	struct rw_sim_qp_info qp;
	char seen[4096] = " ";

	if (!sim)
		rank_fail(rank, "signals are counted only under 'railweave sim'");
	rank_barrier(rank);
	for (uint32_t cursor = 0; rank->index == 0 && !sim->next_qp(&cursor, &qp);) {
		char word[sizeof(qp.port) + 2];

		snprintf(word, sizeof(word), " %s ", qp.port);
		if (strstr(seen, word) || sim->counters(qp.port, &counters) ||
		    !counters.adds_served)
			continue;
		strncat(seen, word + 1, sizeof(seen) - strlen(seen) - 1);
		printf("signals: %s took %lu\n", qp.port, counters.adds_served);
	}
	rank_barrier(rank);
}
