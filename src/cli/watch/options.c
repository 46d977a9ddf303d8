#include "cli/watch/options.h"

#include <limits.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"

int rw_watch_add_pids(struct rw_process_filter *filter, char *list)
{
	for (const char *word; (word = strsep(&list, ","));) {
		if (filter->pid_count == RW_MAX_PID_FILTERS)
			return rw_cli_usage_error("--pid takes at most %d pids",
						  RW_MAX_PID_FILTERS);
		if (rw_parse_int(word, 1, INT_MAX, &filter->pids[filter->pid_count++]))
			return rw_cli_usage_error("'%s' is not a pid", word);
	}
	return RW_EXIT_FINE;
}

int rw_watch_sample(const struct rw_process_filter *filter, const struct rw_snapshot *earlier,
		    struct rw_snapshot *snapshot, struct rw_nics *nics, struct rw_summary *summary)
{
	int err = rw_nics_refresh(nics);

	if (err) /* the jobs' counters are still worth showing */
		rw_cli_error("cannot read the NICs' counters: %s", strerror(-err));
	err = rw_snapshot_take(filter, snapshot);
	if (!err)
		err = rw_summarise(snapshot, earlier, summary);
	if (!err) {
		summary->nics = *nics;
		return RW_EXIT_FINE;
	}
	rw_snapshot_free(snapshot);
	rw_cli_error("cannot read the counters: %s", strerror(-err));
	return RW_EXIT_PROBLEM;
}

bool rw_watch_found_problem(const struct rw_process_filter *filter,
			    const struct rw_summary *summary)
{
	return (filter->pid_count && !summary->snapshot->count) || rw_summary_has_problem(summary);
}
