/*
 * Decides which port each fault is charged to.
 *
 * A fault that names the end to blame is charged to it. So is one that does not, if one of its ends
 * was blamed for that kind of fault at about that time. The others are judged by peers.h, the
 * strongest evidence first. The result does not depend on the order of the faults.
 * packaging/monitoring/railweave.rules.yml does much of this for the last hour.
 */
#ifndef RW_CLI_EVENTS_BLAME_H
#define RW_CLI_EVENTS_BLAME_H

#include "cli/events/peers.h"

enum rw_guilt {
	RW_NOT_GUILTY,
	RW_GUILTY_BY_PEERS,
	RW_GUILTY_BY_EVENT,
};

/*
 * Sorts the faults by start, and fills zeroed arrays: each port's guilt, and the ends that each
 * fault is charged to. A guilty port may have faults that are charged to neither. 0 or -ENOMEM.
 */
int rw_blame(struct rw_faults *faults, uint8_t *guilt, uint8_t *charges);

#endif
