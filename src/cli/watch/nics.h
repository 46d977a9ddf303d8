/*
 * The NICs' own counters, for every port of this host, whether or not a job uses it.
 *
 * Hung firmware can hold a reader for ever, and past SIGKILL. So each port is read by a child
 * process, which is given up after two seconds. It holds a lock file meanwhile, and later readers
 * of that user wait for the lock, where they can be killed. So a port holds at most one.
 *
 * Threading: for a process with one thread.
 */
#ifndef RW_CLI_WATCH_NICS_H
#define RW_CLI_WATCH_NICS_H

#include "cli/watch/nic_port.h"

/* Zeroed, it has not been read. */
struct rw_nics {
	uint64_t read_at;
	size_t count;
	struct rw_nic_port *ports;
};

/* Reads them again, unless that was done in the last few seconds. 0 or a negative errno. */
int rw_nics_refresh(struct rw_nics *nics);
void rw_nics_free(struct rw_nics *nics);

#endif
