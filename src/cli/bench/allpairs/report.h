/* Shows a fleet's results and its outliers, as text or in the JSON report. */
#ifndef RW_BENCH_REPORT_H
#define RW_BENCH_REPORT_H

#include "cli/bench/allpairs/judge.h"
#include "cli/bench/bench.h"

/* For rank 0. Sets found_problem. 0 or -ENOMEM. */
int rw_fleet_report(struct rw_bench *bench, const struct rw_fleet *fleet);

/* report_text.c: the matrix, or a line for each rail. 0 or -ENOMEM. */
int rw_fleet_print_rates(const struct rw_judge *judge);

#endif
