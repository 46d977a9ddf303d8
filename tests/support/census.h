/* Counts what a process holds, to find leaks that the leak checker cannot see. */
#ifndef RW_TEST_CENSUS_H
#define RW_TEST_CENSUS_H

#include "support/scene.h"

struct rw_census {
	int descriptors, threads;
	int contexts, pds, cqs, qps, mrs; /* 0 on real devices */
};

struct rw_census rw_census_take(struct rw_end *end);

/* Waits until nothing is above its earlier count, as a close may finish in the background. */
void rw_census_expect(struct rw_end *end, const struct rw_census *earlier);

/* An epilogue for a scene: from ABI v11, no verbs object may outlive the last finalize. */
void rw_census_expect_finalized(struct rw_end *end);

#endif
