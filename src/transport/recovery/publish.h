/* Copies the state of connections to where `railweave top` and `railweave stats` read it. */
#ifndef RW_TRANSPORT_RECOVERY_PUBLISH_H
#define RW_TRANSPORT_RECOVERY_PUBLISH_H

#include "base/counters_format.h"
#include "transport/recovery/notes.h"

/* With no lock. */
void rw_publish_start(void);
void rw_publish_stop(void);

/* After a change to any port's status. */
RW_LOOP_LOCKED void rw_publish_ports(void);

/* After each visit of the watchdog, the one that finds it idle included, and when it ends. */
RW_LOOP_LOCKED void rw_publish_conn(struct rw_conn *conn);

/* A stall or a failover of this path. */
RW_LOOP_LOCKED void rw_publish_count(struct rw_path *path, enum rw_total total);

/* A path that has been live has left its connection. */
RW_LOOP_LOCKED void rw_publish_path_closed(struct rw_path *path);

/* After it or its connection has changed state. */
RW_LOOP_LOCKED void rw_publish_carrying(struct rw_path *path);

#endif
