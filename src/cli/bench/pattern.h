/* Test data in which a word that is stale, misplaced or from another message shows. */
#ifndef RW_BENCH_PATTERN_H
#define RW_BENCH_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* Scatters the bits of a number. */
uint64_t rw_pattern_mix(uint64_t value);

/* Any alignment and size will do. */
void rw_pattern_write(void *data, size_t size, uint64_t seed);

/* Counts the 8-byte words that differ from what rw_pattern_write writes. */
uint64_t rw_pattern_count_wrong(const void *data, size_t size, uint64_t seed);

#endif
