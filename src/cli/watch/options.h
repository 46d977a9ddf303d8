/* What top and stats share. An int that is returned is an exit status. */
#ifndef RW_CLI_WATCH_OPTIONS_H
#define RW_CLI_WATCH_OPTIONS_H

#include "cli/watch/summary.h"

/* Adds the pids in a list with commas between. */
int rw_watch_add_pids(struct rw_process_filter *filter, char *list);

/* Takes a snapshot, sums it up and refreshes the NICs' counters, or says why not. */
int rw_watch_sample(const struct rw_process_filter *filter, const struct rw_snapshot *earlier,
		    struct rw_snapshot *snapshot, struct rw_nics *nics, struct rw_summary *summary);

/* True also if pids were asked for and none is there. */
bool rw_watch_found_problem(const struct rw_process_filter *filter,
			    const struct rw_summary *summary);

#endif
