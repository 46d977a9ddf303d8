/* The service thread's part in flushes and staging: what they wait for, and when to give up. */
#ifndef RW_TRANSPORT_NET_UNSTICK_H
#define RW_TRANSPORT_NET_UNSTICK_H

#include "transport/path/conn.h"

/* Provides the loopbacks and the courier that the receiver waits for, or fails it. */
RW_LOOP_LOCKED void rw_unstick_deliveries(struct rw_conn *conn);

#endif
