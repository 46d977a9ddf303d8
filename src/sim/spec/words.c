#include "sim/spec/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

bool sim_refuse(struct sim_error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	for (char *at = error->text; *at; at++) {
		if (*at < ' ' || *at > '~')
			*at = '?';
	}
	return false;
}

/* Editors and web pages leave no-break spaces, zero-width spaces and byte-order marks. */
static size_t blank_length(const char *text)
{
	static const char *const blanks[] = { " ",  "\t",       "\r",           "\n",
					      "\f", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf" };

	if (*text > ' ' && *text <= '~')
		return 0;
	for (size_t i = 0; i < SIM_COUNT(blanks); i++) {
		if (!strncmp(text, blanks[i], strlen(blanks[i])))
			return strlen(blanks[i]);
	}
	return 0;
}

static bool joins(char c)
{
	return c == '=' || c == ',';
}

/* Leaves single spaces between words, and none round '=' and ','. */
static bool tidy(char *out, const char *text, struct sim_error *error)
{
	size_t length = 0;
	bool gap = false;

	while (*text && *text != '#') {
		size_t blank = blank_length(text);

		if (blank) {
			gap = true;
			text += blank;
			continue;
		}
		if (length + 3 > SIM_LINE_MAX)
			return sim_refuse(error, "the line is longer than %d bytes", SIM_LINE_MAX);
		if (*text < ' ' || *text > '~')
			return sim_refuse(error, "byte 0x%02x is not plain ASCII; retype it",
					  (unsigned char)*text);
		if (gap && length && !joins(*text) && !joins(out[length - 1]))
			out[length++] = ' ';
		gap = false;
		out[length++] = *text++;
	}
	out[length] = '\0';
	return true;
}

static bool add_setting(struct sim_line *line, char *word, char *equals, struct sim_error *error)
{
	*equals = '\0';

	/* A second '=' is the next option's, after a missing value. Only a VPD may hold one. */
	if (!equals[1] || (strchr(equals + 1, '=') && strcasecmp(word, "vpd") != 0))
		return sim_refuse(error, "%s= needs a value", word);
	for (unsigned i = 0; i < line->setting_count; i++) {
		if (!strcasecmp(line->settings[i].key, word))
			return sim_refuse(error, "%s= is given twice", word);
	}
	line->settings[line->setting_count++] = (struct sim_setting){ word, equals + 1, false };
	return true;
}

bool sim_line_split(struct sim_line *line, const char *text, struct sim_error *error)
{
	char *rest = NULL;

	line->word_count = 0;
	line->setting_count = 0;
	if (!tidy(line->buffer, text, error))
		return false;
	for (char *word = strtok_r(line->buffer, " ", &rest); word;
	     word = strtok_r(NULL, " ", &rest)) {
		char *equals = strchr(word, '=');

		if (line->word_count + line->setting_count == SIM_WORDS_MAX)
			return sim_refuse(error, "the line has over %d words", SIM_WORDS_MAX);
		if (!equals)
			line->words[line->word_count++] = word;
		else if (!line->word_count)
			return sim_refuse(error, "a line starts with a keyword, not with '%s'",
					  word);
		else if (!add_setting(line, word, equals, error))
			return false;
	}
	return true;
}

bool sim_line_expect(const struct sim_line *line, unsigned words, const char *form,
		     struct sim_error *error)
{
	if (line->word_count > words)
		return sim_refuse(error,
				  "unexpected '%s'; the form is '%s', then key=value options",
				  line->words[words], form);
	return line->word_count == words || sim_refuse(error, "the form is '%s'", form);
}

const char *sim_line_take(struct sim_line *line, const char *key)
{
	for (unsigned i = 0; i < line->setting_count; i++) {
		if (!strcasecmp(line->settings[i].key, key)) {
			line->settings[i].used = true;
			return line->settings[i].value;
		}
	}
	return NULL;
}

bool sim_line_all_used(const struct sim_line *line, struct sim_error *error)
{
	for (unsigned i = 0; i < line->setting_count; i++) {
		if (!line->settings[i].used)
			return sim_refuse(error, "'%s' has no option '%s'", line->words[0],
					  line->settings[i].key);
	}
	return true;
}

bool sim_next_item(const char **list, char *out, size_t size)
{
	size_t length = strcspn(*list, ",");

	if (!**list)
		return false;
	sim_copy_text(out, sim_min(size, length + 1), *list);
	*list += length + ((*list)[length] == ',');
	return true;
}

struct unit {
	const char *suffix;
	double factor;
};

static const struct unit plain_units[] = { { "", 1 }, { NULL, 0 } };
static const struct unit scale_units[] = { { "", 1e3 }, { NULL, 0 } };
static const struct unit size_units[] = {
	{ "", 1 },         { "b", 1 },      { "k", 0x1p10 },   { "kib", 0x1p10 }, { "m", 0x1p20 },
	{ "mib", 0x1p20 }, { "g", 0x1p30 }, { "gib", 0x1p30 }, { NULL, 0 },
};
static const struct unit time_units[] = {
	{ "ns", 1 },     { "us", 1e3 },   { "ms", 1e6 }, { "s", 1e9 },
	{ "min", 60e9 }, { "h", 3600e9 }, { NULL, 0 },
};
static const struct unit rate_units[] = {
	{ "k", 1e3 },    { "m", 1e6 },    { "g", 1e9 },    { "t", 1e12 }, { "mbit", 1e6 },
	{ "gbit", 1e9 }, { "mbps", 1e6 }, { "gbps", 1e9 }, { NULL, 0 },
};

/* strtod would follow the program's locale. */
static bool parse_with_unit(const char *text, const struct unit *units, uint64_t *out)
{
	double digits = 0, divisor = 1;

	if (!isdigit((unsigned char)*text))
		return false;
	for (; isdigit((unsigned char)*text); text++)
		digits = digits * 10 + (*text - '0');
	if (*text == '.' && units != plain_units) {
		for (text++; isdigit((unsigned char)*text); text++) {
			digits = digits * 10 + (*text - '0');
			divisor *= 10;
		}
	}
	if (digits == 0 && !*text) {
		*out = 0;
		return true;
	}
	for (; units->suffix; units++) {
		double value = digits * units->factor / divisor;

		if (!strcasecmp(text, units->suffix) && value < 0x1p63) {
			*out = (uint64_t)value;
			return true;
		}
	}
	return false;
}

static bool parse_number(const char *text, uint64_t *out)
{
	bool hex = !strncasecmp(text, "0x", 2);
	const char *digits = hex ? text + 2 : text;
	size_t length = strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789");

	if (!length || digits[length] || length > (hex ? 16 : 19))
		return false;
	*out = strtoull(digits, NULL, hex ? 16 : 10);
	return true;
}

static bool parse_choice(const char *text, const char *choices, uint64_t *out)
{
	char choice[SIM_NAME_MAX];

	for (*out = 0; sim_next_item(&choices, choice, sizeof(choice)); ++*out) {
		if (!strcasecmp(text, choice + (choice[0] == ' ')))
			return true;
	}
	return false;
}

static bool parse_flag(const char *text, uint64_t *out)
{
	if (!parse_choice(text, "no, yes, off, on, false, true, 0, 1", out))
		return false;
	*out %= 2;
	return true;
}

static bool parse_hex_field(const char **text, char end, uint64_t max, uint64_t *out)
{
	char *after;

	if (!isxdigit((unsigned char)**text))
		return false;
	*out = strtoull(*text, &after, 16);
	*text = after + 1;
	return *after == end && *out <= max;
}

static bool parse_pci(const char *text, uint64_t *out)
{
	uint64_t domain = 0, bus, device, function;

	if (!strcasecmp(text, "none")) {
		*out = SIM_NONE;
		return true;
	}
	if (strchr(text, ':') != strrchr(text, ':') &&
	    !parse_hex_field(&text, ':', 0xfffe, &domain))
		return false;
	if (!parse_hex_field(&text, ':', 0xff, &bus) || !parse_hex_field(&text, '.', 31, &device) ||
	    !parse_hex_field(&text, '\0', 7, &function))
		return false;
	*out = domain << 16 | bus << 8 | device << 3 | function;
	return true;
}

static bool parse_kind(const char *text, enum sim_value_kind kind, uint64_t *out)
{
	switch (kind) {
	case SIM_VALUE_SIZE:
		return parse_with_unit(text, size_units, out);
	case SIM_VALUE_TIME:
		return parse_with_unit(text, time_units, out);
	case SIM_VALUE_RATE:
		return parse_with_unit(text, rate_units, out);
	case SIM_VALUE_SCALE:
		return parse_with_unit(text, scale_units, out);
	case SIM_VALUE_FLAG:
		return parse_flag(text, out);
	case SIM_VALUE_PCI:
		return parse_pci(text, out);
	default:
		return parse_number(text, out);
	}
}

bool sim_parse_value(const char *what, const char *text, enum sim_value_kind kind, uint64_t min,
		     uint64_t max, uint64_t *out, struct sim_error *error)
{
	static const struct {
		const char *form, *unit;
	} kinds[] = {
		[SIM_VALUE_NUMBER] = { "a whole number", "" },
		[SIM_VALUE_SIZE] = { "a size such as 4096, 64K or 8M", " bytes" },
		[SIM_VALUE_TIME] = { "a time such as 500ns, 20us, 1.5ms or 2s", " ns" },
		[SIM_VALUE_RATE] = { "a rate such as 40M or 400G", " bit/s" },
		[SIM_VALUE_SCALE] = { "a factor such as 0.5 or 100", " thousandths" },
		[SIM_VALUE_FLAG] = { "yes or no", "" },
		[SIM_VALUE_PCI] = { "a PCI address such as 0000:c0:00.1", "" },
	};

	if (max == SIM_NEVER && kind != SIM_VALUE_NUMBER &&
	    (!strcasecmp(text, "forever") || !strcasecmp(text, "unlimited"))) {
		*out = SIM_NEVER;
		return true;
	}
	if (!parse_kind(text, kind, out))
		return sim_refuse(error, "%s is '%s', but must be %s", what, text,
				  kinds[kind].form);
	if (*out < min || *out > max)
		return sim_refuse(error, "%s is %s, but must be from %" PRIu64 " to %" PRIu64 "%s",
				  what, text, min, max, kinds[kind].unit);
	return true;
}

/* Names become file names in the made-up sysfs. */
bool sim_parse_name(const char *text, char *out, size_t size, struct sim_error *error)
{
	if (strlen(text) >= size)
		return sim_refuse(error, "the name '%s' is over %zu characters long", text,
				  size - 1);
	for (const char *at = text; *at; at++) {
		if (!isalnum((unsigned char)*at) && *at != '_' &&
		    (at == text || !strchr(".-", *at)))
			return sim_refuse(
				error,
				"the name '%s' may hold only letters, digits, '_' and, past "
				"the start, '.' and '-'",
				text);
	}
	sim_copy_text(out, size, text);
	return true;
}

static bool apply_option(const struct sim_option *option, const char *text, void *field,
			 struct sim_error *error)
{
	uint64_t value = 0;

	if (option->kind == SIM_VALUE_NAME)
		return sim_parse_name(text, field, option->size, error);
	if (option->kind == SIM_VALUE_CHOICE) {
		if (!parse_choice(text, option->choices, &value))
			return sim_refuse(error, "%s is '%s', but must be one of: %s", option->key,
					  text, option->choices);
	} else if (!sim_parse_value(option->key, text, option->kind, option->min, option->max,
				    &value, error)) {
		return false;
	}
	if (option->size == sizeof(bool))
		*(bool *)field = value;
	else if (option->size == sizeof(uint32_t))
		*(uint32_t *)field = (uint32_t)value;
	else
		*(uint64_t *)field = value;
	return true;
}

bool sim_line_apply(struct sim_line *line, const struct sim_option *options, void *target,
		    struct sim_error *error)
{
	for (; options->key; options++) {
		const char *text = sim_line_take(line, options->key);

		if (text && !apply_option(options, text, (char *)target + options->offset, error))
			return false;
	}
	return true;
}
