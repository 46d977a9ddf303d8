/* Shows a matrix and its outliers, as text or in the JSON report. */
#ifndef RW_BENCH_MATRIX_REPORT_H
#define RW_BENCH_MATRIX_REPORT_H

#include "cli/bench/bench.h"
#include "cli/bench/matrix.h"

#define RW_WARNING_BYTES 1024

/*
 * `warnings` has a line from the plugin for each rank, most of them empty. Sets found_problem.
 * Writes only on rank 0.
 */
int rw_matrix_report(struct rw_bench *bench, const struct rw_matrix *matrix,
		     const char (*warnings)[RW_WARNING_BYTES]);

#endif
