#include "cli/events/hash.h"

#include <errno.h>
#include <stdlib.h>

#include "base/random.h"

#define FIRST_BITS 10

/* FNV-1a. */
uint64_t rw_hash(const void *bytes, size_t size)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (const unsigned char *at = bytes; size; size--)
		hash = (hash ^ *at++) * UINT64_C(0x100000001b3);
	return hash ? hash : 1;
}

static size_t capacity(const struct rw_seen *seen)
{
	return seen->slots ? (size_t)1 << seen->bits : 0;
}

static uint64_t *slot_of(const struct rw_seen *seen, uint64_t hash)
{
	size_t at = hash * seen->multiplier >> (64 - seen->bits);

	while (seen->slots[at] && seen->slots[at] != hash)
		at = (at + 1) & (capacity(seen) - 1);
	return &seen->slots[at];
}

static int grow(struct rw_seen *seen)
{
	struct rw_seen larger = { .count = seen->count, .multiplier = rw_random() | 1 };

	larger.bits = seen->slots ? seen->bits + 1 : FIRST_BITS;
	larger.slots = calloc((size_t)1 << larger.bits, sizeof(*larger.slots));
	if (!larger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < capacity(seen); i++) {
		if (seen->slots[i])
			*slot_of(&larger, seen->slots[i]) = seen->slots[i];
	}
	free(seen->slots);
	*seen = larger;
	return 0;
}

int rw_seen_add(struct rw_seen *seen, const void *bytes, size_t size)
{
	const uint64_t hash = rw_hash(bytes, size);
	uint64_t *slot;

	if (seen->count >= capacity(seen) / 2 && grow(seen))
		return -ENOMEM;
	slot = slot_of(seen, hash);
	if (*slot)
		return 0;
	*slot = hash;
	seen->count++;
	return 1;
}

void rw_seen_free(struct rw_seen *seen)
{
	free(seen->slots);
}
