/* Which of the open ports each GPU would use, and could borrow under the present settings. */
#ifndef RW_CLI_TOPO_REACH_H
#define RW_CLI_TOPO_REACH_H

#include "device/topology.h"

/* Bits are the indices of ports. */
struct rw_reach {
	rw_pci_id gpu;
	const struct rw_port *home; /* NULL: no distance is known */
	enum rw_distance distance;
	uint64_t borrowable;
};

/* Fills in the rest of each, given its GPU. As in NCCL, GPUs share out ports that are equally near.
 */
void rw_reach_work_out(struct rw_reach *reaches, unsigned count);

#endif
