#include "cli/events/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"

#define FIRST_BITS 10

/* The halves of the product are folded, so that every bit of a word reaches every bit of the hash.
 */
static uint64_t stir(uint64_t hash, uint64_t word)
{
	const unsigned __int128 product =
		(unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t rw_hash(const void *bytes, size_t size)
{
	uint64_t hash = stir(size, UINT64_MAX), word;
	const char *at = bytes;

	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = stir(hash, word);
	}
	word = 0;
	memcpy(&word, at, size);
	hash = stir(hash, word);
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
