/* How good each port of one host is as a spare for a connection's home port there. */
#ifndef RW_TRANSPORT_RECOVERY_SPARES_H
#define RW_TRANSPORT_RECOVERY_SPARES_H

#include "transport/path/peer.h"

struct rw_spare {
	bool slower;   /* than the home port */
	bool foreign;  /* its address is far less like the home port's than another's is */
	uint16_t cost; /* among equals; under 1 << 12 */
};

/* One for each port: the peer's, or this process's if that is NULL. */
RW_LOOP_LOCKED void rw_rate_spares(const struct rw_peer *peer, unsigned home,
				   struct rw_spare *spares);

#endif
