#include "cli/watch/render.h"

#include <limits.h>

#include "base/clock.h"
#include "base/compiler.h"

#define FORMAT_VERSION 1

static json_t *count_of(uint64_t value)
{
	return json_integer((json_int_t)RW_MIN(value, LLONG_MAX));
}

static json_t *text_or_null(const char *text)
{
	return rw_json_text(*text ? text : NULL);
}

static json_t *add_fields(json_t *object, const struct rw_summary *summary, enum rw_scope scope,
			  const struct rw_row *row)
{
	for (unsigned field = 0; field < RW_FIELDS; field++) {
		uint64_t value = row->values[field];
		bool flag =
			field == RW_FIELD_UP || field == RW_FIELD_SLOW || field == RW_FIELD_DRAINED;

		if (rw_summary_has_field(summary, scope, field))
			json_object_set_new(object, rw_fields[field].name,
					    flag ? json_boolean(value) : count_of(value));
	}
	return object;
}

static json_t *rows_of(const struct rw_summary *summary, enum rw_scope scope,
		       const struct rw_watched_process *process)
{
	json_t *list = json_array();

	for (size_t i = 0; i < summary->scopes[scope].count; i++) {
		const struct rw_row *row = &summary->scopes[scope].rows[i];

		if (row->process == process)
			json_array_append_new(list, add_fields(json_pack("{s:o}", "name",
									 rw_json_text(row->name)),
							       summary, scope, row));
	}
	return list;
}

static json_t *describe_path(const struct rw_watched_process *process,
			     const struct rw_counters_path *path)
{
	return json_pack("{s:o, s:o, s:o, s:b, s:b, s:b}", "port",
			 rw_json_text(process->ports[path->port].name), "remote_port",
			 rw_json_text(path->remote_port), "measured_bytes_per_second",
			 count_of(path->rate / 8), "suspect", path->flags & RW_PATH_FLAG_SUSPECT,
			 "borrowed", path->flags & RW_PATH_FLAG_BORROWED, "slow",
			 path->flags & RW_PATH_FLAG_SLOW);
}

static json_t *describe_conn(const struct rw_watched_process *process,
			     const struct rw_counters_conn *conn)
{
	static const char *const conditions[] = {
		[RW_CONDITION_WORKING] = "working",
		[RW_CONDITION_NO_PATH] = "no_path",
		[RW_CONDITION_FAILED] = "failed",
	};
	json_t *paths = json_array();
	json_t *object =
		json_pack("{s:o, s:o, s:s, s:s, s:o}", "id", count_of(conn->id), "peer",
			  rw_json_text(process->peers[conn->peer].name), "direction",
			  conn->sending ? "send" : "receive", "state", conditions[conn->condition],
			  "still_seconds", count_of(rw_conn_still_seconds(process, conn)));

	for (unsigned wait = 0; wait < RW_WAIT_KINDS; wait++)
		json_object_set_new(object, rw_fields[RW_FIELD_WAITING + wait].name,
				    count_of(conn->waiting[wait]));
	for (unsigned i = 0; i < conn->path_count; i++)
		json_array_append_new(paths, describe_path(process, &conn->paths[i]));
	json_object_set_new(object, "paths", paths);
	return object;
}

static json_t *describe_process(const struct rw_summary *summary, const struct rw_row *row)
{
	const struct rw_watched_process *process = row->process;
	const struct rw_counters_header *header = &process->header;
	json_t *conns = json_array();
	json_t *object = json_pack(
		"{s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:f}", "host", rw_json_text(header->host),
		"pid", (json_int_t)rw_watched_process_pid(process), "own_pid",
		(json_int_t)header->pid, "uid", count_of(process->uid), "program",
		rw_json_text(header->program), "job", text_or_null(header->job), "rank",
		text_or_null(header->rank), "updated", rw_seconds(header->updated));

	add_fields(object, summary, RW_SCOPE_PROCESS, row);
	for (size_t i = 0; i < process->conn_count; i++)
		json_array_append_new(conns, describe_conn(process, &process->conns[i]));
	json_object_set_new(object, "ports", rows_of(summary, RW_SCOPE_PORT, process));
	json_object_set_new(object, "peers", rows_of(summary, RW_SCOPE_PEER, process));
	json_object_set_new(object, "connection_list", conns);
	return object;
}

static json_t *describe_nic_port(const struct rw_nic_port *port)
{
	json_t *counters = json_array();

	for (const struct rw_nic_value *at = port->values; at < port->values + port->count; at++)
		json_array_append_new(
			counters, json_pack("{s:o, s:s, s:o, s:o}", "name", rw_json_text(at->name),
					    "kind", rw_nic_kinds[at->kind].name, "value",
					    count_of(at->value), "rise", count_of(at->rise)));
	return json_pack("{s:o, s:b, s:o}", "name", rw_json_text(port->name), "answers",
			 port->answered, "counters", counters);
}

json_t *rw_render_json(const struct rw_summary *summary, const char *command)
{
	const struct rw_rows *rows = &summary->scopes[RW_SCOPE_PROCESS];
	json_t *report = rw_json_report(command, FORMAT_VERSION);
	json_t *processes = json_array(), *nic_ports = json_array();

	for (size_t i = 0; i < summary->nics.count; i++)
		json_array_append_new(nic_ports, describe_nic_port(&summary->nics.ports[i]));
	for (size_t i = 0; i < rows->count; i++)
		json_array_append_new(processes, describe_process(summary, &rows->rows[i]));
	json_object_set_new(report, "forbidden", count_of(summary->snapshot->forbidden));
	json_object_set_new(report, "unknown_format", count_of(summary->snapshot->unknown_format));
	json_object_set_new(report, "processes", processes);
	json_object_set_new(report, "nic_ports", nic_ports);
	return report;
}
