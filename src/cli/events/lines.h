/* The lines of a file that may hold anything, in bounded memory. One thread at a time. */
#ifndef RW_CLI_EVENTS_LINES_H
#define RW_CLI_EVENTS_LINES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/record_format.h"

#define RW_HOPELESS_LINE RW_MIB

struct rw_lines {
	/*
	 * Gets each line that is not blank, from its first brace: pdsh, grep and syslog put a name
	 * before that. An event that follows a torn one is a line of its own.
	 * NULL stands for one that is too long. Any result but 0 ends the reading.
	 */
	int (*take)(const char *line, void *argument);
	void *argument;
	uint64_t most_bytes;
	bool leave_unended; /* a last line with no end may still be being written */
	uint64_t used;      /* grows by the bytes that were dealt with */
};

/* 0, take()'s result, or a negative errno: -EMSGSIZE at a line of RW_HOPELESS_LINE. */
int rw_lines_read(int fd, struct rw_lines *lines);

#endif
