/* Which GIDs of two ports could be joined by a QP. */
#ifndef RW_TRANSPORT_RECOVERY_ADDRESSES_H
#define RW_TRANSPORT_RECOVERY_ADDRESSES_H

#include "device/port.h"

#define RW_MAX_COMBINATIONS (RW_MAX_GIDS * RW_MAX_GIDS)

/* Positions in each port's list. */
struct rw_gid_combination {
	uint8_t local;
	uint8_t remote;
};

/* Each port's own choice first, then addresses in one subnet, then the rest. */
unsigned rw_gid_combinations(const struct rw_port_status *a, const struct rw_port_status *b,
			     struct rw_gid_combination found[RW_MAX_COMBINATIONS]);

bool rw_ports_compatible(const struct rw_port_status *a, const struct rw_port_status *b);
bool rw_ports_share_subnet(const struct rw_port_status *a, const struct rw_port_status *b);

#endif
