/* The pretend GPUs, as the CUDA and the NVML stand-in both describe them. */
#ifndef STANDIN_GPU_H
#define STANDIN_GPU_H

#include <stdlib.h>

enum {
	GPU_CAPABILITY_MAJOR = 8, /* before 9.0, so NCCL asks for flushes */
	GPU_CAPABILITY_MINOR = 0,
	GPU_FIRST_BUS = 0xe0,
};

#define GPU_MEMORY_BYTES (16UL << 30)

static inline int gpu_count(void)
{
	const char *count = getenv("RW_STANDIN_GPUS");

	return count ? (int)strtol(count, NULL, 10) : 1;
}

#endif
