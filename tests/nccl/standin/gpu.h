/* What the CUDA and the NVML stand-in both say of the pretend GPUs. */
#ifndef STANDIN_GPU_H
#define STANDIN_GPU_H

#include <stdlib.h>

#define GPU_MEMORY_BYTES (16UL << 30)
#define GPU_BUS_ID_BYTES 32

static inline int gpu_count(void)
{
	const char *count = getenv("RW_STANDIN_GPUS");

	return count ? (int)strtol(count, NULL, 10) : 1;
}

#endif
