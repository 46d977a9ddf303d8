/* What one end has found of a port or a pair of ports, for the records of both hosts. */
#ifndef RW_TRANSPORT_PATH_FINDING_H
#define RW_TRANSPORT_PATH_FINDING_H

#include "base/record_line.h"

enum rw_trouble {
	RW_TROUBLE_UNREACHABLE,
	RW_TROUBLE_STALL,
	RW_TROUBLE_QP_ERROR,
	RW_TROUBLE_PORT_DOWN,
	RW_TROUBLE_NIC_DEAD,
	RW_TROUBLE_ADDRESS,
	RW_TROUBLE_DRAIN,
	RW_TROUBLE_LOSS,
	RW_TROUBLE_SLOW,
	RW_TROUBLES,
};

struct rw_port_finding {
	uint8_t kind;    /* enum rw_entry_kind */
	uint8_t trouble; /* enum rw_trouble */
	uint8_t blame;   /* enum rw_blame, as the finder sees it */
	uint64_t duration;
	uint64_t age; /* the end of an outage may be learnt late */
	char text[256];
};

static inline enum rw_blame rw_blame_at_other_end(enum rw_blame blame)
{
	if (blame == RW_BLAME_LOCAL)
		return RW_BLAME_PEER;
	return blame == RW_BLAME_PEER ? RW_BLAME_LOCAL : blame;
}

#endif
