/* Measures every port against every port of the other hosts. */
#ifndef RW_BENCH_ALLPAIRS_H
#define RW_BENCH_ALLPAIRS_H

#include "cli/bench/bench.h"

/* All ranks call it together. Errors are reported through failure.h. */
int rw_allpairs_run(struct rw_bench *bench);

#endif
