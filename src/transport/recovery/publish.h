/*
 * Copies the state of connections to where `railweave top` and `railweave stats` read it.
 *
 * Threading: the loop's lock and not the pool's, but for start and stop, which run alone.
 */
#ifndef RW_TRANSPORT_RECOVERY_PUBLISH_H
#define RW_TRANSPORT_RECOVERY_PUBLISH_H

#include "base/counters_format.h"
#include "transport/path/conn.h"

void rw_publish_start(void);
void rw_publish_stop(void);

/* After a change to any port's status. */
void rw_publish_ports(void);

/* After each visit of the watchdog, the one that finds it idle included, and after it fails. */
void rw_publish_conn(struct rw_conn *conn);

/* A stall or a failover of this path. */
void rw_publish_count(struct rw_path *path, enum rw_total total);

/* A path that has been live is about to leave a connection that stays. */
void rw_publish_path_retired(struct rw_path *path);

/* The connection is closing; its live paths are still in its table. */
void rw_publish_close(struct rw_conn *conn);

#endif
