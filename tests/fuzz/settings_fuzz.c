/*
 * The input is an environment, one variable to a line. The text after a line's "=" is also given
 * to the setting that the line's first byte picks, so that every parser is reached at once.
 */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/name_list.h"
#include "base/settings_table.h"

#define MAX_VARIABLES 8

static void check_line(int level, unsigned long subsystems, const char *file, int line,
		       const char *format, ...)
{
	char text[2048];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	assert(length < 1024);
	for (int i = 0; i < length; i++)
		assert((unsigned char)text[i] >= ' ');
}

/* No user can write this value: it follows from NCCL_IB_TIMEOUT=0. */
static bool waits_for_ever(const int *field)
{
	return (field == &rw_settings.grace_seconds || field == &rw_settings.peer_exit_seconds) &&
	       *field == RW_FOR_EVER && !rw_settings.timeout;
}

static void check_value(const struct rw_setting *setting)
{
	const void *field = (const char *)&rw_settings + setting->offset;
	const struct rw_address_range *range = field;
	struct rw_name_list list;
	int value;

	switch (setting->type) {
	case RW_SETTING_MODE:
	case RW_SETTING_NUMBER:
	case RW_SETTING_CAPPED:
	case RW_SETTING_TIMEOUT:
		value = *(const int *)field;
		assert(value == setting->fallback || waits_for_ever(field) ||
		       (value >= setting->min && value <= setting->max));
		break;
	case RW_SETTING_LIST:
		rw_name_list_parse(*(const char *const *)field, &list);
		for (unsigned i = 0; i < list.count; i++)
			assert(rw_name_list_allows(&list, list.entries[i].name,
						   list.entries[i].port) != list.inverted);
		break;
	case RW_SETTING_RANGE:
		assert(range->bits >= 0 && range->bits <= 128);
		break;
	default:
		break;
	}
}

static void parse_as_any_setting(const char *variable)
{
	const struct rw_setting *setting = rw_setting_at((unsigned char)variable[0] % 64);
	const char *equals = strchr(variable, '=');

	if (setting && equals) {
		rw_setting_parse(setting, equals + 1);
		check_value(setting);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	char *variables[MAX_VARIABLES + 1] = { NULL };
	const struct rw_setting *setting;
	char **real = environ;
	char *rest = text;

	/* No empty ones: getenv() reads two bytes of each. */
	for (int i = 0; i < MAX_VARIABLES; i++)
		variables[i] = strtok_r(i ? NULL : text, "\n", &rest);
	rw_log_set(check_line);
	environ = variables;
	rw_settings_load();
	environ = real;

	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		check_value(setting);
	assert(rw_settings.grace_seconds > 0);
	for (char **variable = variables; *variable; variable++)
		parse_as_any_setting(*variable);
	free(text);
	return 0;
}
