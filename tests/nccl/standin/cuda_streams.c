/*
 * The CUDA runtime's streams and events, and the thread that plays the GPU. Kernels run one at a
 * time in launch order, so a stream or an event is only the number of the last kernel that it has
 * to wait for. Two communicators that depend on each other would deadlock.
 */
#include "kernel.h"
#include "runtime.h"
#include "symbols.h"

#include <driver_types.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#define QUEUE_DEPTH 1024

struct marker {
	_Atomic uint64_t last_kernel;
};

static struct launch *queue[QUEUE_DEPTH];
static _Atomic uint64_t launched, finished;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *play_gpu(void *unused)
{
	pthread_setname_np(pthread_self(), "stand-in GPU");
	pthread_mutex_lock(&lock);
	for (;;) {
		struct launch *launch;

		while (finished == launched)
			pthread_cond_wait(&changed, &lock);
		launch = queue[finished % QUEUE_DEPTH];
		pthread_mutex_unlock(&lock);
		launch_run(launch);
		free(launch);
		pthread_mutex_lock(&lock);
		finished++;
		pthread_cond_broadcast(&changed);
	}
	return NULL;
}

/* Handles 0, 1 and 2 are CUDA's default streams. */
static struct marker *resolve(struct marker *stream)
{
	static struct marker default_stream;

	return (uintptr_t)stream <= 2 ? &default_stream : stream;
}

void stream_enqueue(struct marker *stream, struct launch *launch)
{
	pthread_mutex_lock(&lock);
	if (!launched)
		pthread_detach(start_thread(play_gpu, NULL));
	while (launched - finished == QUEUE_DEPTH)
		pthread_cond_wait(&changed, &lock);
	queue[launched % QUEUE_DEPTH] = launch;
	resolve(stream)->last_kernel = ++launched;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

/* NCCL 2.29.7 clears GIN's signals as it ends. Only its symmetric kernels would have raised any. */
static bool resets_gin(const void *function)
{
	return standin_nccl_version() >= 22900 &&
	       function == symbol_named("_Z39ncclDevKernelGinResetSignalsAndCounters11ncclDevComm")
				   .address;
}

STANDIN_API cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **params,
			     size_t shared_bytes, struct marker *stream)
{
	if (!resets_gin(function))
		stream_enqueue(stream, launch_of_chains(params));
	return 0;
}

STANDIN_API cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function,
				void **params)
{
	stream_enqueue((struct marker *)config->stream, launch_of_chains(params));
	return 0;
}

static int wait_for(uint64_t kernel)
{
	pthread_mutex_lock(&lock);
	while (finished < kernel)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
	return 0;
}

STANDIN_API cudaStreamCreateWithFlags(struct marker **stream)
{
	*stream = standin_alloc(sizeof(**stream));
	return 0;
}
STANDIN_ALIAS(cudaStreamCreate, cudaStreamCreateWithFlags);
STANDIN_ALIAS(cudaEventCreate, cudaStreamCreateWithFlags);
STANDIN_ALIAS(cudaEventCreateWithFlags, cudaStreamCreateWithFlags);

STANDIN_API cudaStreamDestroy(struct marker *stream)
{
	free(stream);
	return 0;
}
STANDIN_ALIAS(cudaEventDestroy, cudaStreamDestroy);

STANDIN_API cudaStreamSynchronize(struct marker *stream)
{
	return wait_for(resolve(stream)->last_kernel);
}
STANDIN_ALIAS(cudaEventSynchronize, cudaStreamSynchronize);

STANDIN_API cudaDeviceSynchronize(void)
{
	return wait_for(launched);
}

STANDIN_API cudaStreamQuery(struct marker *stream)
{
	if (finished >= resolve(stream)->last_kernel)
		return 0;
	sched_yield(); /* callers spin on this */
	return cudaErrorNotReady;
}
STANDIN_ALIAS(cudaEventQuery, cudaStreamQuery);

STANDIN_API cudaStreamWaitEvent(struct marker *stream, struct marker *event)
{
	stream = resolve(stream);
	if (event->last_kernel > stream->last_kernel)
		stream->last_kernel = event->last_kernel;
	return 0;
}

STANDIN_API cudaEventRecord(struct marker *event, struct marker *stream)
{
	event->last_kernel = resolve(stream)->last_kernel;
	return 0;
}

STANDIN_API cudaLaunchHostFunc(struct marker *stream, void (*function)(void *), void *argument)
{
	cudaStreamSynchronize(stream);
	function(argument);
	return 0;
}

STANDIN_API cudaStreamIsCapturing(struct marker *stream, int *status)
{
	*status = cudaStreamCaptureStatusNone;
	return 0;
}
STANDIN_ALIAS(cudaStreamGetCaptureInfo, cudaStreamIsCapturing);
STANDIN_ALIAS(cudaStreamGetCaptureInfo_v2, cudaStreamIsCapturing);
STANDIN_ALIAS(cudaStreamGetCaptureInfo_v3, cudaStreamIsCapturing);

STANDIN_NO_OP(cudaThreadExchangeStreamCaptureMode)
