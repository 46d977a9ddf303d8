/* How ranks that a launcher or a person started find rank 0 over TCP. */
#ifndef RW_BENCH_MEETING_H
#define RW_BENCH_MEETING_H

#include "cli/bench/team.h"

/* Fills in the team's links, or reports why not. */
int rw_meet(struct rw_team *team, const struct rw_launch *launch, uint64_t plan);

#endif
