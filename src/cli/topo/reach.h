/* Which of the open ports each GPU would use, and could borrow under the present settings. */
#ifndef RW_CLI_TOPO_REACH_H
#define RW_CLI_TOPO_REACH_H

#include "cli/inventory.h"
#include "device/topology.h"

/* Bits are the indices of ports. */
struct rw_reach {
	const struct rw_port *home; /* NULL: no distance is known */
	enum rw_distance distance;
	uint64_t borrowable;
};

/* Fills in one for each GPU. As in NCCL, GPUs that are equally near several ports share them out.
 */
void rw_reach_work_out(const struct rw_inventory *inventory, struct rw_reach *reaches);

#endif
