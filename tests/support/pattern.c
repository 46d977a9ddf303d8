#include "support/pattern.h"

#include <string.h>

#include "support/check.h"

#define WORD sizeof(uint64_t)
#define TORN_WAIT_MS 2000
#define STEP UINT64_C(0x9e3779b97f4a7c15)
#define EVERY_BYTE UINT64_C(0x0101010101010101)
#define BLANK_WORD (EVERY_BYTE * BLANK)

/* These loops are the GPU: they race with the NIC by design, and they carry all the test's data. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef uint64_t __attribute__((aligned(1), may_alias)) loose_word;

uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 29) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static uint64_t first_word(uint64_t key)
{
	return mix(key + STEP);
}

/* Word i is first + i * step, and a short tail is the start of the next word. */
UNSANITIZED static void fill(char *memory, size_t size, uint64_t word, uint64_t step)
{
	size_t at = 0;

	for (; at + WORD <= size; at += WORD, word += step)
		*(loose_word *)(memory + at) = word;
	for (; at < size; at++, word >>= 8)
		memory[at] = (char)word;
}

UNSANITIZED static size_t span(const char *memory, size_t size, uint64_t word, uint64_t step)
{
	size_t at = 0;

	for (; at + WORD <= size && *(const loose_word *)(memory + at) == word; at += WORD)
		word += step;
	for (size_t end = RW_MIN(size, at + WORD); at < end && memory[at] == (char)word; at++)
		word >>= 8;
	return at;
}

void pattern_fill(void *memory, size_t size, uint64_t key)
{
	fill(memory, size, first_word(key), STEP);
}

void byte_fill(void *memory, size_t size, uint8_t byte)
{
	fill(memory, size, EVERY_BYTE * byte, 0);
}

void blank_fill(void *memory, size_t size)
{
	byte_fill(memory, size, BLANK);
}

size_t pattern_span(const void *memory, size_t size, uint64_t key)
{
	return span(memory, size, first_word(key), STEP);
}

size_t byte_span(const void *memory, size_t size, uint8_t byte)
{
	return span(memory, size, EVERY_BYTE * byte, 0);
}

void pattern_check(const void *memory, size_t size, uint64_t key)
{
	const size_t at = pattern_span(memory, size, key);

	check(at == size, "wrong data: byte %zu of %zu %s", at, size,
	      ((const uint8_t *)memory)[at] == BLANK ? "has not arrived" : "is another's");
}

void blank_check(const void *memory, size_t size)
{
	const size_t at = byte_span(memory, size, BLANK);

	check(at == size, "stray write: byte %zu of %zu that no open receive covers", at, size);
}

static bool is_half_written(uint64_t seen, uint64_t final)
{
	if (seen == final || seen == BLANK_WORD)
		return false;
	for (unsigned shift = 0; shift < 64; shift += 8)
		if ((uint8_t)(seen >> shift) != BLANK && (uint8_t)((seen ^ final) >> shift))
			return false;
	return true;
}

/*
 * Unlike a NIC's write, the kernel's copy that stands for it can be interrupted inside a word. A
 * word that the transport cut stays so, where the reader decides when GPU data lands.
 */
UNSANITIZED static uint64_t read_word(const uint64_t *word, uint64_t final, bool patient)
{
	uint64_t seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);

	for (int i = 0; patient && i < TORN_WAIT_MS && is_half_written(seen, final); i++) {
		real_sleep(RW_MSEC);
		seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);
	}
	return seen;
}

/* The flag is read first, as data may land between any two reads. */
UNSANITIZED static bool unit_is_whole(const char *memory, size_t at, size_t unit, uint64_t first,
				      bool staged)
{
	bool flagged = false;

	for (size_t i = (at + unit) / WORD; i-- > at / WORD;) {
		const uint64_t seen =
			read_word((const uint64_t *)memory + i, first + i * STEP, !flagged);
		const bool final = seen == first + i * STEP;
		const bool inverted =
			staged && (i + 1) * WORD % 128 == 0 && ~seen == first + i * STEP;

		check(final || inverted || seen == BLANK_WORD,
		      "LL reader: the word at %zu is torn or was never sent: %016llx, not "
		      "%016llx",
		      i * WORD, (unsigned long long)seen, (unsigned long long)(first + i * STEP));
		check(final || !flagged,
		      "LL128 reader: the flag of the line at %zu showed before its data", at);
		if ((i + 1) * WORD == at + unit)
			flagged = final;
	}
	return flagged;
}

size_t pattern_watch(const void *memory, size_t from, size_t size, uint64_t key, size_t unit,
		     bool staged)
{
	const uint64_t first = first_word(key);
	size_t whole = from;

	for (size_t at = from; at < size; at += unit) {
		if (unit_is_whole(memory, at, unit, first, staged) && whole == at)
			whole += unit;
	}
	return whole;
}
