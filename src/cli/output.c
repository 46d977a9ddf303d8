#include "cli/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/text.h"

#define ERASE_LINE "\r\033[K"

static const char *command_name;
static atomic_bool progress_shown;

void rw_cli_set_command(const char *name)
{
	command_name = name;
}

static RW_PRINTF(1, 0) void print_error(const char *format, va_list args)
{
	char line[2048];

	vsnprintf(line, sizeof(line), format, args);
	rw_progress_clear();
	fprintf(stderr, "railweave%s%s: %s\n", command_name ? " " : "",
		command_name ? command_name : "", rw_text_make_printable(line));
}

void rw_cli_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_error(format, args);
	va_end(args);
}

int rw_cli_usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_error(format, args);
	va_end(args);
	rw_cli_suggest_help();
	return RW_EXIT_USAGE;
}

void rw_cli_suggest_help(void)
{
	fprintf(stderr, "Try 'railweave %s%s--help'.\n", command_name ? command_name : "",
		command_name ? " " : "");
}

int rw_cli_finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	rw_cli_error("cannot write to standard output: %s", strerror(errno));
	return RW_EXIT_PROBLEM;
}

static bool takes_escapes(int fd)
{
	const char *term = getenv("TERM");

	return isatty(fd) && !(term && !strcmp(term, "dumb"));
}

const char *rw_colour(enum rw_colour colour)
{
	static const char *const sequences[] = {
		[RW_PLAIN] = "\033[0m", [RW_BOLD] = "\033[1m",   [RW_DIM] = "\033[2m",
		[RW_RED] = "\033[31m",  [RW_GREEN] = "\033[32m", [RW_YELLOW] = "\033[33m",
	};
	const char *refused = getenv("NO_COLOR");

	return takes_escapes(STDOUT_FILENO) && !(refused && *refused) ? sequences[colour] : "";
}

void rw_progress(const char *format, ...)
{
	char line[80];
	va_list args;

	if (!takes_escapes(STDERR_FILENO))
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fflush(stdout);
	fprintf(stderr, ERASE_LINE "%s", rw_text_make_printable(line));
	progress_shown = true;
}

void rw_progress_clear(void)
{
	if (atomic_exchange(&progress_shown, false))
		fputs(ERASE_LINE, stderr);
}
