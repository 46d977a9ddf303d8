/*
 * With RW_STANDIN_SIM_MEMORY set, the GPUs are those of the simulated fabric, with their places on
 * the PCI bus, their generation and their memory: the CPU faults on it, and what a NIC writes may
 * stay hidden until it is flushed. Thread-safe.
 */
#ifndef STANDIN_DEVICE_MEMORY_H
#define STANDIN_DEVICE_MEMORY_H

#include <stddef.h>

/* A function of the simulator's CUDA driver; NULL if its GPUs are not in use. */
void *simulated_driver(const char *name);

/* NULL if the simulator's memory is not in use. */
void *device_memory_alloc(int device, size_t size);
void device_memory_free(void *address);

/* As memset, of any memory. */
void device_memory_fill(void *address, int byte, size_t size);

/* A GPU that keeps looking sees a NIC's writes in the end, even if nobody flushes them. */
void device_memory_land(void);

/* Where kernels and copies reach the bytes at `address`, which may be any pointer. */
void *device_view(const void *address);

#endif
