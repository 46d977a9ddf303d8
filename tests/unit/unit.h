/* What the unit tests share: cmocka, a fresh environment, and the lines that were logged. */
#ifndef TEST_UNIT_H
#define TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/settings.h"

/* Clears the log and every NCCL variable, sets these "NAME=value", and loads the settings. */
void unit_configure(const char *const *variables);
#define configure(...) unit_configure((const char *const[]){ __VA_ARGS__, NULL })

/* Counts the lines of this level that hold every piece of "piece|piece". */
int unit_lines(enum nccl_log_level level, const char *query);
#define warnings(query) unit_lines(NCCL_LOG_WARN, query)

void unit_assert_holds(const char *text, const char *query, const char *file, int line);
#define assert_holds(text, query) unit_assert_holds(text, query, __FILE__, __LINE__)

/* Seeds random() from RW_TEST_SEED, or else with 1, and prints the seed. */
void unit_seed(void);

#endif
