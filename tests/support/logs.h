/*
 * What the plugin logged, in every process of a scene. The lines stay until the next scene starts,
 * so the test can read them as well as the ends. RW_TEST_VERBOSE=1 also prints them as they come.
 *
 * A query is a list of pieces of text with '|' between them. A line matches if it holds them all,
 * in any order and letter case; "" matches every line.
 *
 * Threading: any thread.
 */
#ifndef RW_TEST_LOGS_H
#define RW_TEST_LOGS_H

#include "support/check.h"

#define RW_ANY_END (-1)
#define RW_ANY_LEVEL NCCL_LOG_NONE

/* Ends that are threads of one process all log as end 0. */
int rw_logs_count(int rank, enum nccl_log_level level, const char *query);

/* The first match, or NULL. */
const char *rw_logs_find(int rank, enum nccl_log_level level, const char *query);

void rw_logs_expect_at(int rank, enum nccl_log_level level, const char *query, int least, int most,
		       const char *file, int line);

/* Fails unless from least to most lines match. */
#define rw_expect_lines(rank, level, query, least, most) \
	rw_logs_expect_at(rank, level, query, least, most, __FILE__, __LINE__)
#define rw_expect_warnings(rank, query, count) \
	rw_expect_lines(rank, NCCL_LOG_WARN, query, count, count)
#define rw_expect_logged(rank, query) rw_expect_lines(rank, RW_ANY_LEVEL, query, 1, INT32_MAX)

/* For the scene. */
void rw_logs_reset(void);
void rw_logs_set_rank(int rank);
void rw_logs_print(void);
RW_PRINTF(5, 6)
void rw_logs_capture(int level, unsigned long subsystems, const char *file, int line,
		     const char *format, ...);

#endif
