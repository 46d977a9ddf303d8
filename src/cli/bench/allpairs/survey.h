/*
 * The ports that take part in an all-pairs run. A rank knows its own, and rank 0 has the fleet.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_SURVEY_H
#define RW_BENCH_SURVEY_H

#include "cli/bench/allpairs/fleet.h"
#include "cli/bench/bench.h"

struct rw_survey {
	int ports; /* that this rank drives: its first devices */
	int width; /* the most ports on a host */

	/* Only on rank 0. */
	struct rw_fleet fleet;
	int *ranks; /* by host of the fleet */
};

/* All ranks call it together. Call rw_survey_destroy either way; a zeroed survey is allowed. */
int rw_survey_create(struct rw_survey *survey, struct rw_bench *bench,
		     const struct rw_bench_transport *transport);
void rw_survey_destroy(struct rw_survey *survey);

/* Where a port's entry lies in an array that has `width` entries for each rank. */
size_t rw_survey_slot(const struct rw_survey *survey, int port);

#endif
