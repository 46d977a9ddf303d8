#include "unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct line {
	int level;
	char text[1024];
} lines[256];
static size_t line_count;

static void capture(int level, unsigned long subsystems, const char *file, int line,
		    const char *format, ...)
{
	va_list args;

	assert_in_range(line_count, 0, RW_ARRAY_SIZE(lines) - 1);
	lines[line_count].level = level;
	va_start(args, format);
	vsnprintf(lines[line_count].text, sizeof(lines[0].text), format, args);
	va_end(args);
	print_message("    log: %s\n", lines[line_count++].text);
}

static void unset_nccl_variables(void)
{
	for (char **variable = environ; *variable;) {
		char *name = strndup(*variable, strcspn(*variable, "="));

		if (strcasestr(name, "NCCL") || strstr(name, "RAILWEAVE_GRACE"))
			unsetenv(name);
		else
			variable++;
		free(name);
	}
}

void unit_configure(const char *const *variables)
{
	unset_nccl_variables();
	for (; *variables; variables++) {
		size_t length = strcspn(*variables, "=");
		char *name = strndup(*variables, length);

		assert_int_equal(setenv(name, *variables + length + 1, 1), 0);
		free(name);
	}
	line_count = 0;
	rw_log_set(capture);
	rw_settings_load();
}

static bool holds(const char *text, const char *query)
{
	while (*query) {
		size_t length = strcspn(query, "|");

		if (!memmem(text, strlen(text), query, length))
			return false;
		query += length + (query[length] == '|');
	}
	return true;
}

int unit_lines(enum nccl_log_level level, const char *query)
{
	int count = 0;

	for (size_t i = 0; i < line_count; i++)
		count += lines[i].level == (int)level && holds(lines[i].text, query);
	return count;
}

void unit_assert_holds(const char *text, const char *query, const char *file, int line)
{
	if (holds(text, query))
		return;
	print_error("\"%s\" lacks part of \"%s\"\n", text, query);
	_fail(file, line);
}

void unit_seed(void)
{
	const char *given = getenv("RW_TEST_SEED");
	unsigned seed = given ? (unsigned)strtoul(given, NULL, 0) : 1;

	print_message("RW_TEST_SEED=%u\n", seed);
	srandom(seed);
}
