/*
 * Bytes that depend on a key and on their offset, so that data which is stale, misplaced or meant
 * for another message never passes. Memory that no message may touch holds blanks.
 */
#ifndef TEST_PATTERN_H
#define TEST_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLANK 0xee
#define LL_UNIT 8
#define LL128_LINE 128

/* A well-mixed number from another: for keys, and for seeded choices. */
uint64_t mix(uint64_t value);

void pattern_fill(void *memory, size_t size, uint64_t key);
void byte_fill(void *memory, size_t size, uint8_t byte);
void blank_fill(void *memory, size_t size);

/* The offset of the first wrong byte, or size if there is none. */
size_t pattern_span(const void *memory, size_t size, uint64_t key);
size_t byte_span(const void *memory, size_t size, uint8_t byte);

/* These fail the test at a wrong byte. */
void pattern_check(const void *memory, size_t size, uint64_t key);
void blank_check(const void *memory, size_t size);

/*
 * Reads an aligned, once blank buffer as a GPU does while a message lands in it. Each 8-byte word
 * must be blank or final, and a unit whose last word, the flag, is final must be final throughout.
 * If it is staged, the last word of each 128 bytes may also be the inverse of its final value.
 * Starts at offset from, and returns the offset up to which the message is whole.
 */
size_t pattern_watch(const void *memory, size_t from, size_t size, uint64_t key, size_t unit,
		     bool staged);

#endif
