/*
 * Runs code one instruction at a time, by x86-64's trap flag, and tells of each fence that it
 * executes and each access that it makes to watched pages. The code needs no hook, and may be a
 * library's.
 *
 * Threading: one thread traces, and no other may touch the watched pages meanwhile.
 */
#ifndef TWIN_TRACER_H
#define TWIN_TRACER_H

#include <stdbool.h>
#include <stddef.h>

/* Called in a signal handler, in the order of execution. An access has been made by then. */
struct tracer_listener {
	void (*fence)(const char *mnemonic);
	void (*access)(const void *address, bool is_store);
};

enum tracer_watch {
	TRACER_STORES,
	TRACER_LOADS_AND_STORES
};

/* For the next trace alone. It covers whole pages, which must be readable and writable. */
void tracer_watch(const void *start, size_t length, enum tracer_watch what);

void tracer_start(const struct tracer_listener *listener);
void tracer_stop(void);

#endif
