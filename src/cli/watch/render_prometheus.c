#include "cli/watch/render.h"

#include <inttypes.h>

#include "cli/watch/metric.h"

static const char *const scope_names[RW_SCOPES] = {
	[RW_SCOPE_PROCESS] = "process",
	[RW_SCOPE_PORT] = "port",
	[RW_SCOPE_PEER] = "peer",
};

static void print_process_labels(const struct rw_watched_process *process, FILE *out)
{
	rw_metric_label("{", "host", process->header.host, out);
	fprintf(out, ",pid=\"%lld\"", rw_watched_process_pid(process));

	/* Containers that we cannot see into may share a host name and a pid. */
	if (!process->pid)
		fprintf(out, ",segment=\"%d\"", process->segment);
}

static void print_metric(const struct rw_rows *rows, enum rw_scope scope, unsigned field, FILE *out)
{
	bool counter = field < RW_TOTAL_KINDS || field == RW_FIELD_STAGED_BYTES;
	char name[96];

	snprintf(name, sizeof(name), "railweave_%s_%s%s", scope_names[scope], rw_fields[field].name,
		 counter ? "_total" : "");
	rw_metric_heading(name, rw_fields[field].help, counter ? "counter" : "gauge", out);
	for (size_t i = 0; i < rows->count; i++) {
		const struct rw_row *row = &rows->rows[i];

		fputs(name, out);
		print_process_labels(row->process, out);
		if (row->name)
			rw_metric_label(",", scope_names[scope], row->name, out);
		fprintf(out, "} %" PRIu64 "\n", row->values[field]);
	}
}

static void print_identities(const struct rw_snapshot *snapshot, FILE *out)
{
	const char *name = "railweave_process_info";

	rw_metric_heading(name, "Who each process is", "gauge", out);
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct rw_watched_process *process = &snapshot->processes[i];

		fputs(name, out);
		print_process_labels(process, out);
		rw_metric_label(",", "program", process->header.program, out);
		rw_metric_label(",", "job_id", process->header.job, out);
		rw_metric_label(",", "rank", process->header.rank, out);
		fprintf(out, ",uid=\"%u\"} 1\n", process->uid);
	}
}

void rw_render_prometheus(const struct rw_summary *summary, bool with_peers, FILE *out)
{
	const struct rw_snapshot *snapshot = summary->snapshot;

	rw_metric_gauge("railweave_processes", "Processes whose counters were read",
			snapshot->count, out);
	rw_metric_gauge("railweave_unreadable_processes",
			"Processes whose counters are forbidden or in an unknown format",
			snapshot->forbidden + snapshot->unknown_format, out);
	print_identities(snapshot, out);
	for (unsigned scope = 0; scope < RW_SCOPES; scope++) {
		if (scope == RW_SCOPE_PEER && !with_peers)
			continue;
		for (unsigned field = 0; field < RW_FIELDS; field++) {
			if (rw_summary_has_field(summary, scope, field))
				print_metric(&summary->scopes[scope], scope, field, out);
		}
	}
}
