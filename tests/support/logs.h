/*
 * What the plugin logged, in every process of a scene. The lines stay until the next scene starts,
 * so the test can read them as well as the ends. RW_TEST_VERBOSE=1 also prints them as they come.
 *
 * A query is a list of pieces of text with '|' between them. A line matches if it holds them all,
 * in any order and letter case; "" matches every line.
 *
 * Threading: any thread.
 */
#ifndef TEST_LOGS_H
#define TEST_LOGS_H

#include "support/check.h"

#define ANY_END (-1)
#define ANY_LEVEL NCCL_LOG_NONE

/* Ends that are threads of one process all log as end 0. */
int logs_count(int rank, enum nccl_log_level level, const char *query);

/* The first match, or NULL. */
const char *logs_find(int rank, enum nccl_log_level level, const char *query);

void logs_expect_at(int rank, enum nccl_log_level level, const char *query, int least, int most,
		    const char *file, int line);

/* Fails unless from least to most lines match. */
#define expect_lines(rank, level, query, least, most) \
	logs_expect_at(rank, level, query, least, most, __FILE__, __LINE__)
#define expect_warnings(rank, query, count) expect_lines(rank, NCCL_LOG_WARN, query, count, count)
#define expect_logged(rank, query) expect_lines(rank, ANY_LEVEL, query, 1, INT32_MAX)

/* For the scene. */
void logs_reset(void);
void logs_set_rank(int rank);
void logs_print(void);
RW_PRINTF(5, 6)
void logs_capture(int level, unsigned long subsystems, const char *file, int line,
		  const char *format, ...);

#endif
