/*
 * Who reaches whom. Ports that a chain of working pairs joins are a group, which is known by its
 * first port. The group with the most ports of a rail is that rail's network. A port in any other
 * group is a stray: it is dead, or cut off with some others.
 */
#ifndef RW_BENCH_NETWORKS_H
#define RW_BENCH_NETWORKS_H

#include "cli/bench/allpairs/fleet.h"

#define RW_NO_NETWORK (-1)

struct rw_networks {
	/* By port. */
	int *group;
	int *number; /* of its network, or RW_NO_NETWORK for a stray */

	int count;
	int groups[RW_FLEET_MAX_WIDTH];  /* by network */
	int of_rail[RW_FLEET_MAX_WIDTH]; /* RW_NO_NETWORK if none of its ports reaches any */

	int *members, *starts; /* for the two functions below */
	int *votes;
};

/* 0 or -ENOMEM. Call rw_networks_destroy either way. */
int rw_networks_create(struct rw_networks *networks, const struct rw_fleet *fleet);
void rw_networks_destroy(struct rw_networks *networks);

/* From what has been recorded so far. */
void rw_networks_find(struct rw_networks *networks, const struct rw_fleet *fleet);

/* 0 for a port that is not the first of its group. */
static inline int rw_group_size(const struct rw_networks *networks, int group)
{
	return networks->starts[group + 1] - networks->starts[group];
}

/* In rising order. */
static inline const int *rw_group_members(const struct rw_networks *networks, int group)
{
	return networks->members + networks->starts[group];
}

#endif
