/*
 * Copies the counters of the processes on this host. Their owners may be hung, stopped or hostile:
 * nothing here waits for them, every index is checked and every string is made printable.
 *
 * Threading: a snapshot belongs to its caller.
 */
#ifndef RW_CLI_WATCH_SNAPSHOT_H
#define RW_CLI_WATCH_SNAPSHOT_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/counters_format.h"

#define RW_MAX_PID_FILTERS 256

/* With no pids, every process. */
struct rw_process_filter {
	size_t pid_count;
	pid_t pids[RW_MAX_PID_FILTERS];
};

struct rw_watched_process {
	ino_t ipc_namespace; /* with the segment, tells one process from every other */
	int segment;
	pid_t pid; /* as we see it; 0 from outside its container */
	uid_t uid;
	uint64_t copied;   /* on the counters' clock */
	bool knows_drains; /* an older release has no drained, carrying or staging; they read 0 */
	struct rw_counters_header header;
	size_t port_count, peer_count, conn_count;
	struct rw_counters_port *ports;
	struct rw_counters_peer *peers;
	struct rw_counters_conn *conns; /* only those in use */
};

struct rw_snapshot {
	size_t count;
	struct rw_watched_process *processes; /* by host, then pid */
	unsigned forbidden;                   /* processes whose counters we may not read */
	unsigned unknown_format;
};

/* Looks in our IPC namespace and, with CAP_SYS_ADMIN, in those of all processes that we see. */
int rw_snapshot_take(const struct rw_process_filter *filter, struct rw_snapshot *snapshot);
void rw_snapshot_free(struct rw_snapshot *snapshot);

/* The same process in another snapshot; NULL if it is not there. */
const struct rw_watched_process *rw_snapshot_find(const struct rw_snapshot *snapshot,
						  const struct rw_watched_process *process);

/* Fills in the header and tables from a segment's bytes. -EPROTO: not a format that we know. */
int rw_watched_process_copy(const void *segment, size_t size, struct rw_watched_process *process);
void rw_watched_process_free(struct rw_watched_process *process);

#endif
