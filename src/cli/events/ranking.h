/*
 * The ports at fault, worst first, and the groups of ports among which the fault cannot be placed.
 * A port may be in both, for different faults.
 *
 * Ownership: a ranking borrows its faults.
 */
#ifndef RW_CLI_EVENTS_RANKING_H
#define RW_CLI_EVENTS_RANKING_H

#include "cli/events/blame.h"

struct rw_ranked_port {
	const struct rw_fault_port *port;
	enum rw_guilt guilt;
	uint32_t peers;  /* hosts that lost it */
	uint32_t links;  /* ports that did */
	uint32_t faults; /* those that began together are one */
	double outage_seconds, first, last;
	uint64_t causes;   /* a bit for each of the faults' causes */
	uint64_t counters; /* a bit for each of rw_nic_counters that rose there */

	/* Of a port that is not guilty: its group, by the size and the first port of that. */
	uint32_t group_size;
	const struct rw_fault_port *group;
};

struct rw_ranking {
	const struct rw_faults *faults;
	size_t guilty, count;
	struct rw_ranked_port *ports; /* the guilty, and then each group's, the largest first */
};

/* 0 or -ENOMEM. */
int rw_rank(struct rw_faults *faults, struct rw_ranking *ranking);
void rw_ranking_free(struct rw_ranking *ranking);

#endif
