/* What railweave events found, for people and for programs. */
#ifndef RW_CLI_EVENTS_REPORT_H
#define RW_CLI_EVENTS_REPORT_H

#include "cli/events/merge.h"
#include "cli/events/ranking.h"

void rw_events_print(const struct rw_merge *merge, const struct rw_sources *sources,
		     const struct rw_ranking *ranking);

json_t *rw_events_json(const struct rw_merge *merge, const struct rw_sources *sources,
		       const struct rw_ranking *ranking);

#endif
