/*
 * With RW_STANDIN_SIM_MEMORY set, device memory is that of the simulated fabric's GPU: the CPU
 * faults on it, and what a NIC writes stays hidden until it is flushed. Thread-safe.
 */
#ifndef STANDIN_DEVICE_MEMORY_H
#define STANDIN_DEVICE_MEMORY_H

#include <stddef.h>

/* NULL if the simulator's memory is not in use. */
void *device_memory_alloc(int device, size_t size);
void device_memory_free(void *address);

/* Where kernels and copies reach the bytes at `address`, which may be any pointer. */
void *device_view(const void *address);

#endif
