/*
 * What every subcommand says to a person: errors, colour and progress.
 *
 * Threading: errors may come from any thread; the rest belongs to the main one.
 */
#ifndef RW_CLI_OUTPUT_H
#define RW_CLI_OUTPUT_H

#include <stdio.h>

#include "base/compiler.h"

/* Names the running subcommand in messages. The string must stay valid. */
void rw_cli_set_command(const char *name);

/* One line on stderr, with control characters and invalid UTF-8 replaced. */
void rw_cli_error(const char *format, ...) RW_PRINTF(1, 2);

/* The same, followed by a pointer to --help. Returns RW_EXIT_USAGE. */
int rw_cli_usage_error(const char *format, ...) RW_PRINTF(1, 2);

/* That pointer alone. */
void rw_cli_suggest_help(void);

/* Flushes stdout. Returns status, or RW_EXIT_PROBLEM if the output was cut short. */
int rw_cli_finish(int status);

enum rw_colour {
	RW_PLAIN,
	RW_BOLD,
	RW_DIM,
	RW_RED,
	RW_GREEN,
	RW_YELLOW,
};

/* The escape sequence, or "" unless stdout is a terminal and NO_COLOR is unset. */
const char *rw_colour(enum rw_colour colour);

/* Replaces the progress line on stderr. Does nothing unless that is a terminal. */
void rw_progress(const char *format, ...) RW_PRINTF(1, 2);

/* Erases the progress line; call it before printing. */
void rw_progress_clear(void);

#endif
