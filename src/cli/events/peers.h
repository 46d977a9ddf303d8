/*
 * Judges the faults that blame neither end, by the links that they lie on.
 *
 * A port is named when its links lead to at least twice as many hosts as those of a port at their
 * other end. A link does not count for a port if it leads to such a stronger one, or has far fewer
 * faults than the mean of either end. A named port's links are closed, and the rest judged again.
 *
 * So a ring's bad port (two peers) stands out from its neighbours (one), but the sound port between
 * two bad ones (two) does not, and nor does either of a lone pair.
 */
#ifndef RW_CLI_EVENTS_PEERS_H
#define RW_CLI_EVENTS_PEERS_H

#include "cli/events/faults.h"

/* A set of a fault's ends. */
#define RW_END_PORT 1
#define RW_END_OTHER 2

static inline uint8_t rw_ends(bool port, bool other)
{
	return (uint8_t)((port ? RW_END_PORT : 0) | (other ? RW_END_OTHER : 0));
}

struct rw_case {
	const struct rw_faults *faults; /* by their start */
	uint8_t *charges;  /* of each fault: the ends that it is charged to. None leaves it open */
	uint8_t *suspects; /* of each fault: the ends that an event blames at about that time */
	bool *named;       /* of each port: whether its peers' faults have named it */
};

struct rw_evidence {
	enum rw_fault_kind kind; /* RW_FAULT_KINDS for all */
	double gap;              /* a port's faults after so many quiet seconds are judged apart */
	uint32_t least_faults;   /* of a link */
};

/* Charges a port that this names with its open faults of that time, of any kind. 0 or -ENOMEM. */
int rw_judge_by_peers(const struct rw_case *open, const struct rw_evidence *evidence);

/* A port, and another that it had trouble with. */
struct rw_link_end {
	uint32_t port, far_host, far;
};

/* Sorts them by those fields, and drops repeats. Returns how many are left. */
size_t rw_link_ends_sort(struct rw_link_end *ends, size_t count);

/* Whether this one is the first to its far host, in a sorted list. */
static inline bool rw_link_end_adds_host(const struct rw_link_end *end,
					 const struct rw_link_end *before)
{
	return !before || before->port != end->port || before->far_host != end->far_host;
}

#endif
