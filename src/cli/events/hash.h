/* Tells bytes that were seen before, by a 64-bit hash. A zeroed set is empty. */
#ifndef RW_CLI_EVENTS_HASH_H
#define RW_CLI_EVENTS_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Never 0, and the same in every run. */
uint64_t rw_hash(const void *bytes, size_t size);

struct rw_seen {
	uint64_t *slots;
	size_t count;
	unsigned bits;
	uint64_t multiplier; /* random, so that no file can be made to crowd the slots */
};

/* 1 if they are new, 0 if not, or -ENOMEM. */
int rw_seen_add(struct rw_seen *seen, const void *bytes, size_t size);
void rw_seen_free(struct rw_seen *seen);

#endif
