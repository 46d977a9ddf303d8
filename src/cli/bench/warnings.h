/*
 * Keeps the plugin's warnings instead of printing them, as one dead port causes hundreds.
 *
 * Threading: any thread.
 */
#ifndef RW_BENCH_WARNINGS_H
#define RW_BENCH_WARNINGS_H

#include <stdbool.h>
#include <stddef.h>

/* A logger for the plugin. It prints like rw_net_log_to_stderr until the first call below. */
void rw_warnings_log(int level, unsigned long subsystems, const char *file, int line,
		     const char *format, ...);

/* Forgets what was kept, and keeps what comes. */
void rw_warnings_restart(void);

/* Copies the first kept line that has this text in it. False: there is none. */
bool rw_warnings_find(const char *text, char *line, size_t size);

#endif
