/*
 * The CUDA stand-in lets a shipped libnccl run with no GPU. Preloaded, it takes over the CUDA
 * runtime inside libnccl and runs CPU versions of NCCL's kernels. Everything else is NCCL's own:
 * its plugin loader, topology search and proxy threads.
 *
 * It is a test tool: whatever it does not support aborts the process with a message.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Entry points return 0 or a CUDA error code. Trailing arguments that are never read are omitted.
 */
#define STANDIN_API __attribute__((visibility("default"))) int

_Noreturn void standin_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, or death. */
void *standin_alloc(size_t bytes);

/* Prints `what` once for each flag, so that a test can prove which protocol ran. */
void standin_note(atomic_bool *noted, const char *what);

/* As ncclGetVersion gives it: 22809 for 2.28.9. */
int standin_nccl_version(void);

/* Whether the CUDA runtime inside libnccl is 12.0 or later. */
bool standin_nccl_has_cuda12(void);

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t div_up(size_t a, size_t b)
{
	return (a + b - 1) / b;
}

static inline size_t round_up(size_t a, size_t b)
{
	return div_up(a, b) * b;
}

#endif
