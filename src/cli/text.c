#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compiler.h"

#define SECONDS_PER_YEAR (365.0 * 24 * 3600)

size_t rw_text_character_length(const char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length;
	uint32_t code;

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf7)
		return 0;
	length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	code = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

/* U+061C, U+200E, U+200F, U+2028 to U+202E and U+2066 to U+2069 reorder or break a line. */
static bool moves_text(const unsigned char *bytes)
{
	if (bytes[0] != 0xe2)
		return bytes[0] == 0xd8 && bytes[1] == 0x9c;
	if (bytes[1] == 0x80)
		return bytes[2] == 0x8e || bytes[2] == 0x8f ||
		       (bytes[2] >= 0xa8 && bytes[2] <= 0xae);
	return bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9;
}

static bool is_control(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;

	return bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0) ||
	       moves_text(bytes);
}

char *rw_text_make_printable(char *text)
{
	for (char *at = text; *at;) {
		const bool is_plain = *at >= ' ' && *at <= '~';
		const size_t length = is_plain ? 1 : rw_text_character_length(at);

		if (is_plain || (length && !is_control(at)))
			at += length;
		else
			*at++ = '?';
	}
	return text;
}

void rw_text_received(char *field, size_t size)
{
	field[size - 1] = '\0';
	rw_text_make_printable(field);
}

int rw_parse_int(const char *text, int min, int max, int *out)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < min || value > max)
		return -EINVAL;
	*out = (int)value;
	return 0;
}

int rw_parse_size(const char *text, size_t *out)
{
	static const char units[] = "KMG";
	unsigned long long value;
	unsigned shift = 0;
	char *end;

	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	errno = 0;
	value = strtoull(text, &end, 10);
	if (*end) {
		const char *unit = strchr(units, toupper((unsigned char)*end));

		if (!unit || end[1])
			return -EINVAL;
		shift = 10 * (unsigned)(unit - units + 1);
	}
	if (errno || value > SIZE_MAX >> shift)
		return -EINVAL;
	*out = (size_t)value << shift;
	return 0;
}

int rw_parse_duration(const char *text, uint64_t *nanoseconds)
{
	static const struct {
		const char *suffix;
		double seconds;
	} units[] = { { "", 1 }, { "ms", 1e-3 }, { "s", 1 }, { "m", 60 }, { "h", 3600 } };
	char *end;
	double value = strtod(text, &end);

	for (size_t i = 0; end != text && i < RW_ARRAY_SIZE(units); i++) {
		double seconds = value * units[i].seconds;

		if (!strcmp(end, units[i].suffix) && seconds >= 0 && seconds <= SECONDS_PER_YEAR) {
			*nanoseconds = (uint64_t)(seconds * (double)RW_SEC);
			return 0;
		}
	}
	return -EINVAL;
}

const char *rw_shell_word(const char *text, char word[RW_SHELL_WORD_BYTES])
{
	char *end = stpcpy(word, "'");

	for (size_t i = 0; i < PATH_MAX - 1 && text[i]; i++) {
		if (text[i] == '\'')
			end = stpcpy(end, "'\\''");
		else
			*end++ = text[i];
	}
	stpcpy(end, "'");
	return word;
}
