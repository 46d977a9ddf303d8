/* What happens in one seed: connections that carry traffic, fail, and are replaced. */
#ifndef TWIN_SCENARIO_H
#define TWIN_SCENARIO_H

#include "connectx/twin/coverage.h"

/* The calls of libmlx5 that this seed compares the direct backend with. */
enum rw_way scenario_reference(unsigned seed);

/*
 * Once in a process. Writes the transcript on stdout. It goes on until one CQ has had that many
 * completions, if the seed alone does not get so far.
 */
void scenario_play(unsigned seed, enum rw_way way, uint32_t completions, struct coverage *coverage);

#endif
