/* The lines of a fabric file: words, key=value options, and values with units. */
#ifndef SIM_WORDS_H
#define SIM_WORDS_H

#include "sim/spec/spec.h"

#define SIM_LINE_MAX 1024
#define SIM_WORDS_MAX 64

/* Points into itself, so it cannot be copied. */
struct sim_line {
	char buffer[SIM_LINE_MAX];
	const char *words[SIM_WORDS_MAX];
	struct sim_setting {
		const char *key, *value;
		bool used;
	} settings[SIM_WORDS_MAX];
	unsigned word_count, setting_count;
};

enum sim_value_kind {
	SIM_VALUE_NUMBER,
	SIM_VALUE_SIZE,
	SIM_VALUE_TIME,
	SIM_VALUE_RATE,
	SIM_VALUE_SCALE,
	SIM_VALUE_FLAG,
	SIM_VALUE_CHOICE,
	SIM_VALUE_PCI,
	SIM_VALUE_NAME,
};

/* A table of these ends with a NULL key. */
struct sim_option {
	const char *key;
	size_t offset, size;
	enum sim_value_kind kind;
	uint64_t min, max;
	const char *choices; /* with ", " between, in the order of their values */
};

#define SIM_FIELD(type, field) offsetof(type, field), sizeof(((type *)0)->field)
#define SIM_OPTION(key, type, field, kind, min, max)                          \
	{                                                                     \
		key, SIM_FIELD(type, field), SIM_VALUE_##kind, min, max, NULL \
	}
#define SIM_FLAG(key, type, field) SIM_OPTION(key, type, field, FLAG, 0, 1)
#define SIM_CHOICE(key, type, field, choices)                                         \
	{                                                                             \
		key, SIM_FIELD(type, field), SIM_VALUE_CHOICE, 0, UINT32_MAX, choices \
	}

#define SIM_MAX_TIME (1000000 * SIM_SECOND)
#define SIM_MIN_RATE 1000ULL
#define SIM_MAX_RATE 1000000000000000ULL
#define SIM_MAX_SCALE 1000000000ULL

/* Each of these returns false with the cause in error; sim_refuse always does. */
bool sim_refuse(struct sim_error *error, const char *format, ...) SIM_PRINTF(2, 3);
bool sim_line_split(struct sim_line *line, const char *text, struct sim_error *error);
bool sim_line_expect(const struct sim_line *line, unsigned words, const char *form,
		     struct sim_error *error);
bool sim_line_apply(struct sim_line *line, const struct sim_option *options, void *target,
		    struct sim_error *error);
bool sim_line_all_used(const struct sim_line *line, struct sim_error *error);
bool sim_parse_value(const char *what, const char *text, enum sim_value_kind kind, uint64_t min,
		     uint64_t max, uint64_t *out, struct sim_error *error);
bool sim_parse_name(const char *text, char *out, size_t size, struct sim_error *error);

/* The value of an option, which is then used; NULL if the line lacks it. */
const char *sim_line_take(struct sim_line *line, const char *key);

/* Copies the next item of a list with commas between, and moves on. False at the end. */
bool sim_next_item(const char **list, char *out, size_t size);

#endif
