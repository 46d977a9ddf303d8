/* Many files of the record as one: each event once, whatever the files' order and overlap. */
#ifndef RW_CLI_EVENTS_MERGE_H
#define RW_CLI_EVENTS_MERGE_H

#include "cli/events/faults.h"
#include "cli/events/hash.h"
#include "cli/events/sources.h"

#define RW_MOST_EVENTS 10000000
#define RW_MOST_NAMES 500000 /* of hosts and ports */

struct rw_kept_line {
	double time;
	char *line;
};

/* Zero it, but for the first two. */
struct rw_merge {
	double since;
	size_t lines_wanted;

	uint64_t files, events, earlier, repeated, torn, too_long, newer, dropped;
	double newest_version, first, last;
	json_t *hosts; /* those that wrote events */
	struct rw_faults faults;
	struct rw_kept_line *lines; /* the newest; after rw_merge_finish(), newest first */
	size_t line_count;

	struct rw_seen seen;
	double lines_from;
};

/* For struct rw_sources, with a merge as the argument. -E2BIG: past those limits. */
int rw_merge_read(const struct rw_source *source, void *argument);

void rw_merge_finish(struct rw_merge *merge);
void rw_merge_free(struct rw_merge *merge);

#endif
