/* Hands each control message to the connection or path that it is for. */
#ifndef RW_TRANSPORT_PATH_DISPATCH_H
#define RW_TRANSPORT_PATH_DISPATCH_H

#include "transport/path/message.h"

/* With the loop's lock. It makes a connection and accepts, or refuses. */
typedef void rw_connect_handler(struct rw_link *link, const struct rw_message *connect);

/* With no lock, while the loop runs: starts the control links. */
int rw_dispatch_start(rw_connect_handler *on_connect, struct rw_why *why);

#endif
