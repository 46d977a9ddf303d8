/*
 * Decides which port each fault is charged to.
 *
 * A fault that names the end to blame is charged to it. So is one that does not, if one of its ends
 * was blamed for that kind of fault at about that time. Every other is an open link between two
 * ports, and a port is found guilty when its open links lead to at least twice as many hosts as
 * those of a port at their other end. Links that lead to such a stronger port do not count for the
 * weaker. A guilty port's links are closed, and the rest are judged again.
 *
 * So a ring's bad port (two peers) stands out from its neighbours (one), but the sound port between
 * two bad ones (two) does not, and nor does either of a lone pair. The result does not depend on
 * the order of the faults. packaging/monitoring/railweave.rules.yml makes the first round of this.
 */
#ifndef RW_CLI_EVENTS_BLAME_H
#define RW_CLI_EVENTS_BLAME_H

#include "cli/events/faults.h"

enum rw_guilt {
	RW_NOT_GUILTY,
	RW_GUILTY_BY_PEERS,
	RW_GUILTY_BY_EVENT,
};

/* Of a fault: to which of its ends it is charged. None leaves it open. */
#define RW_CHARGED_TO_PORT 1
#define RW_CHARGED_TO_OTHER 2

/* Sorts the faults by start, and fills zeroed arrays for the ports and the faults. 0 or -ENOMEM. */
int rw_blame(struct rw_faults *faults, uint8_t *guilt, uint8_t *charges);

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
