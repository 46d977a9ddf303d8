/* Hands each control message to the connection or path that it is for. */
#ifndef RW_TRANSPORT_PATH_DISPATCH_H
#define RW_TRANSPORT_PATH_DISPATCH_H

#include "control/link.h"

extern const struct rw_link_handler rw_dispatcher;

#endif
