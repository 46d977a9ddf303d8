/* Which member of the sender's device is joined to which of the receiver's: the home pairs. */
#ifndef RW_TRANSPORT_PATH_PAIRING_H
#define RW_TRANSPORT_PATH_PAIRING_H

#include "control/loop.h"
#include "device/device.h"

struct rw_conn;

/* Each pair brings in a member that had none, and the first brings in two. */
#define RW_MAX_HOME_PAIRS (2 * RW_MAX_MEMBERS - 1)

struct rw_pairing {
	uint8_t count;
	struct {
		uint8_t local; /* places among the members */
		uint8_t remote;
	} pairs[RW_MAX_HOME_PAIRS];
};

/* At the sender, once the terms name the receiver's members. There is at least one pair. */
RW_LOOP_LOCKED void rw_pair_members(const struct rw_conn *conn, struct rw_pairing *pairing);

#endif
