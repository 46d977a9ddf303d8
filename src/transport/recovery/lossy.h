/*
 * Tells of a way that loses packets, in the log and in the record, whether or not traffic can leave
 * it. There are two signs: a pair keeps stalling for loss, or a port's link errors keep rising. A
 * NIC that repairs loss quickly shows only the second.
 */
#ifndef RW_TRANSPORT_RECOVERY_LOSSY_H
#define RW_TRANSPORT_RECOVERY_LOSSY_H

#include "transport/recovery/port_pair.h"

RW_LOOP_LOCKED void rw_lossy_start(void);

/* A stall that was loss, and not congestion. */
RW_LOOP_LOCKED void rw_lossy_stall(struct rw_port_pair *pair, uint64_t from, uint64_t to);

#endif
