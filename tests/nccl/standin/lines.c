#include "lines.h"

#include <string.h>

enum {
	LL_WORDS = 2,
	LL_WORD_DATA = 4,
	LL128_WORDS = 16,
	LL128_DATA_WORDS = LL128_WORDS - 1,
	WARP_LINES = 16,
	WARP_DATA_WORDS = WARP_LINES * LL128_DATA_WORDS
};

static size_t line_words(enum protocol protocol)
{
	return protocol == PROTOCOL_LL ? LL_WORDS : LL128_WORDS;
}

size_t lines_count(const struct lines *lines)
{
	if (lines->protocol == PROTOCOL_LL)
		return div_up(div_up(lines->bytes, LL_WORD_DATA), LL_WORDS);
	return div_up(div_up(lines->bytes, sizeof(uint64_t)), WARP_DATA_WORDS) * WARP_LINES;
}

size_t lines_wire_bytes(const struct lines *lines)
{
	return lines_count(lines) * line_words(lines->protocol) * sizeof(uint64_t);
}

size_t lines_capacity(enum protocol protocol, size_t wire_bytes)
{
	return protocol == PROTOCOL_LL ? wire_bytes / 2
				       : wire_bytes * LL128_DATA_WORDS / LL128_WORDS;
}

/* Past the end of the data these two read zeroes, and write nothing. */
static inline uint64_t load(const struct lines *lines, size_t at, size_t size)
{
	uint64_t word = 0;

	if (at + size <= lines->bytes)
		memcpy(&word, lines->data + at, size);
	else if (at < lines->bytes)
		memcpy(&word, lines->data + at, lines->bytes - at);
	return word;
}

static inline void store(const struct lines *lines, size_t at, size_t size, uint64_t word)
{
	if (at + size <= lines->bytes)
		memcpy(lines->data + at, &word, size);
	else if (at < lines->bytes)
		memcpy(lines->data + at, &word, lines->bytes - at);
}

/*
 * Where a word of an LL128 line lies in the data. Eight lines share 120 words. Each of the first
 * four takes 15 of 16 words in a row, and leaves the 16th to be the last word of the line four on.
 * Those four lines take their other 14 words from what follows.
 */
static inline size_t ll128_place(size_t line, size_t word)
{
	size_t first = line / 8 * 8 * LL128_DATA_WORDS, row = line % 4;

	if (line % 8 < 4)
		return (first + 16 * row + word) * sizeof(uint64_t);
	return (first + (word < 14 ? 64 + 14 * row + word : 16 * row + 15)) * sizeof(uint64_t);
}

void lines_put(const struct lines *lines, size_t line)
{
	_Atomic uint64_t *words = lines->wire + line * line_words(lines->protocol);

	if (lines->protocol == PROTOCOL_LL) {
		for (size_t i = 0; i < LL_WORDS; i++) {
			uint64_t data =
				load(lines, (line * LL_WORDS + i) * LL_WORD_DATA, LL_WORD_DATA);

			atomic_store_explicit(&words[i], lines->flag << 32 | data,
					      memory_order_release);
		}
		return;
	}
	for (size_t i = 0; i < LL128_DATA_WORDS; i++)
		atomic_store_explicit(&words[i],
				      load(lines, ll128_place(line, i), sizeof(uint64_t)),
				      memory_order_relaxed);
	atomic_store_explicit(&words[LL128_DATA_WORDS], lines->flag, memory_order_release);
}

bool lines_take(const struct lines *lines, size_t line)
{
	_Atomic uint64_t *words = lines->wire + line * line_words(lines->protocol);

	if (lines->protocol == PROTOCOL_LL) {
		for (size_t i = 0; i < LL_WORDS; i++) {
			uint64_t word = words[i];

			if (word >> 32 != (uint32_t)lines->flag)
				return false;
			store(lines, (line * LL_WORDS + i) * LL_WORD_DATA, LL_WORD_DATA, word);
		}
		return true;
	}
	if (words[LL128_DATA_WORDS] != lines->flag)
		return false;
	for (size_t i = 0; i < LL128_DATA_WORDS; i++)
		store(lines, ll128_place(line, i), sizeof(uint64_t), words[i]);
	return true;
}
