/* connect. The call that NCCL makes is declared in transport.h. */
#ifndef RW_TRANSPORT_NET_CONNECT_H
#define RW_TRANSPORT_NET_CONNECT_H

#include "transport/net/host.h"

/* With no lock. Closes the context's unfinished connects; NULL: every comm. */
void rw_comms_reclaim(const struct rw_context *context);

#endif
