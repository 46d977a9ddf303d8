/* The counters and queue pairs, as connectx.h shows them. These take the fabric's lock. */
#ifndef CONNECTX_INSPECT_H
#define CONNECTX_INSPECT_H

#include "connectx/nic/fabric.h"

static inline bool is_chosen(unsigned nic, int choice)
{
	return choice == CONNECTX_EVERY_NIC || nic == (unsigned)choice;
}

struct connectx_counters inspect_counters(int nic);
bool inspect_next_qp(uint32_t *cursor, struct connectx_qp *out);

#endif
