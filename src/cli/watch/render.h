/* A summary for people, for programs and for Prometheus. */
#ifndef RW_CLI_WATCH_RENDER_H
#define RW_CLI_WATCH_RENDER_H

#include <stdio.h>

#include "cli/json.h"
#include "cli/watch/summary.h"
#include "cli/watch/totals.h"

/* In at most that many lines, problems first; 0 prints every row. Returns 0 or -ENOMEM. */
int rw_render_text(const struct rw_summary *summary, size_t lines, FILE *out);

json_t *rw_render_json(const struct rw_summary *summary, const char *command);

void rw_render_prometheus(const struct rw_summary *summary, bool with_peers, FILE *out);

/* The metrics that need no running job. */
void rw_render_host_metrics(const struct rw_nics *nics, const struct rw_totals *totals, FILE *out);

#endif
