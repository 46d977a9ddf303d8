/* Measures the ports of all hosts against each other, and names those that stand out. */
#ifndef RW_BENCH_ALLPAIRS_H
#define RW_BENCH_ALLPAIRS_H

#include "cli/bench/bench.h"

/* All ranks call it together. Errors are reported through failure.h. */
int rw_allpairs_run(struct rw_bench *bench);

#endif
