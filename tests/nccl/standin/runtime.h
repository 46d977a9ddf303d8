/* What the parts of the CUDA runtime stand-in need from each other. All of it is thread-safe. */
#ifndef STANDIN_RUNTIME_H
#define STANDIN_RUNTIME_H

#include "standin.h"

/* Defines an entry point that has nothing to do. */
#define STANDIN_NO_OP(name)    \
	STANDIN_API name(void) \
	{                      \
		return 0;      \
	}

/* Gives an entry point of this file a second name. */
#define STANDIN_ALIAS(name, target) \
	__attribute__((visibility("default"), alias(#target))) __typeof__(target) name

/* A stream or an event. */
struct marker;
struct launch;

STANDIN_API cudaGetDevice(int *device);
STANDIN_API cudaDeviceGetPCIBusId(char *id, int size, int device);
STANDIN_API cudaDeviceGetAttribute(int *value, int attribute, int device);
STANDIN_API cudaStreamSynchronize(struct marker *stream);

/* A function of the driver. Lists end with a NULL name. */
struct entry_point {
	const char *name;
	void *function;
};

/* Only with RW_STANDIN_WINDOWS set, since NCCL then takes all its memory that way. */
bool has_virtual_memory(void);
extern const struct entry_point virtual_memory_entry_points[];

/* The start of the cuMemMap that holds `address`, or NULL. */
char *mapping_around(const void *address, size_t *size);

/* The descriptor of a new one, full of zeroes. */
int memory_file(size_t size);

/* Finds the allocation or mapping around `address`. Either output may be NULL. */
int memory_range(char **base, size_t *size, const char *address);

/* Takes ownership of `launch` and returns at once: NCCL gives its proxy the work only afterwards.
 */
void stream_enqueue(struct marker *stream, struct launch *launch);

#endif
