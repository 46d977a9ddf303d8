#include "cli/bench/pattern.h"

#include <string.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)
#define WORD sizeof(uint64_t)

uint64_t rw_pattern_mix(uint64_t value)
{
	for (int round = 0; round < 3; round++) {
		value = (value + 1) * GOLDEN_RATIO;
		value ^= value >> 31;
	}
	return value;
}

void rw_pattern_write(void *data, size_t size, uint64_t seed)
{
	uint64_t word = rw_pattern_mix(seed);
	char *at = data;

	for (; size >= WORD; size -= WORD, at += WORD, word += GOLDEN_RATIO)
		memcpy(at, &word, WORD);
	memcpy(at, &word, size);
}

uint64_t rw_pattern_count_wrong(const void *data, size_t size, uint64_t seed)
{
	uint64_t word = rw_pattern_mix(seed), wrong = 0, found;
	const char *at = data;

	for (; size >= WORD; size -= WORD, at += WORD, word += GOLDEN_RATIO) {
		memcpy(&found, at, WORD);
		wrong += found != word;
	}
	return wrong + (memcmp(at, &word, size) != 0);
}
