/* listen and accept. The calls that NCCL makes are declared in transport.h. */
#ifndef RW_TRANSPORT_NET_ACCEPT_H
#define RW_TRANSPORT_NET_ACCEPT_H

#include "transport/net/host.h"
#include "transport/path/message.h"

RW_LOOP_LOCKED void rw_on_connect(struct rw_link *link, const struct rw_message *connect);

/* With no lock. Closes the context's listeners; NULL: all. */
void rw_listeners_reclaim(const struct rw_context *context);

#endif
