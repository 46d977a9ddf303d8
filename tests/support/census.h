/* Counts what a process holds, to find leaks that the leak checker cannot see. */
#ifndef TEST_CENSUS_H
#define TEST_CENSUS_H

#include "support/scene.h"

struct census {
	int descriptors, threads;
	int contexts, pds, cqs, qps, mrs; /* 0 on real devices */
};

struct census census_take(struct end *end);

/* Waits until nothing is above its earlier count, as a close may finish in the background. */
void census_expect(struct end *end, const struct census *earlier);

/* An epilogue for a scene: from ABI v11, no verbs object may outlive the last finalize. */
void census_expect_finalized(struct end *end);

#endif
