/* The rows of one scope as aligned columns. */
#ifndef RW_CLI_WATCH_TABLE_H
#define RW_CLI_WATCH_TABLE_H

#include <stdio.h>

#include "cli/watch/summary.h"

/*
 * Prints a heading and at most `most` more lines. If rows must be left out, those with a problem
 * and then the busiest stay, and the last line counts the rest. Returns 0 or -ENOMEM.
 */
int rw_rows_print(const struct rw_rows *rows, enum rw_scope scope, bool rates, size_t most,
		  FILE *out);

#endif
