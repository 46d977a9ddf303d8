#include "cli/events/report.h"

#include <math.h>

#include "base/nic_counters.h"
#include "cli/json.h"

#define FORMAT_VERSION 1

static json_t *whole_or_null(double value)
{
	return fabs(value) < 0x1p63 ? json_integer((json_int_t)value) : json_null();
}

static json_t *describe_port(const struct rw_faults *faults, const struct rw_ranked_port *port)
{
	static const char *const grounds[] = {
		[RW_GUILTY_BY_PEERS] = "peers",
		[RW_GUILTY_BY_EVENT] = "events",
	};
	json_t *causes = json_array(), *counters = json_array();

	for (size_t i = 0; i < faults->cause_count; i++) {
		if (port->causes >> i & 1)
			json_array_append_new(causes, rw_json_text(faults->causes[i]));
	}
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (port->counters >> i & 1)
			json_array_append_new(counters, json_string(rw_nic_counters[i].name));
	}
	return json_pack("{s:o, s:o, s:o, s:I, s:I, s:f, s:f, s:f, s:o, s:o}", "host",
			 rw_json_text(port->port->host), "port", rw_json_text(port->port->name),
			 "named_by", rw_json_text(grounds[port->guilt]), "peers",
			 (json_int_t)port->peers, "faults", (json_int_t)port->faults,
			 "outage_seconds",
			 (double)(uint64_t)(port->outage_seconds * 1e3 + 0.5) / 1e3, "first",
			 port->first, "last", port->last, "causes", causes, "counters", counters);
}

static json_t *describe_ports(const struct rw_ranking *ranking, size_t from, size_t count)
{
	json_t *list = json_array();

	for (size_t i = from; i < from + count; i++)
		json_array_append_new(list, describe_port(ranking->faults, &ranking->ports[i]));
	return list;
}

static json_t *describe_event(const struct rw_event *event)
{
	json_t *counters = json_object();
	const cJSON *counter;

	cJSON_ArrayForEach(counter, event->counters)
		json_object_set_new(counters, counter->string, whole_or_null(counter->valuedouble));
	return json_pack(
		"{s:f, s:s, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
		"time", event->time, "event", event->word, "cause", rw_json_text(event->cause),
		"blame", rw_json_text(event->blame_word), "host", event->host, "port",
		rw_json_text(event->port), "peer_host", rw_json_text(event->peer_host), "peer_port",
		rw_json_text(event->peer_port), "direction", rw_json_text(event->direction),
		"seconds", rw_json_number(event->seconds), "job", rw_json_text(event->job), "rank",
		rw_json_text(event->rank), "pid", whole_or_null(event->pid), "counters", counters,
		"text", rw_json_text(event->text));
}

static json_t *describe_reading(const struct rw_merge *merge, const struct rw_sources *sources)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "files", merge->files },       { "hosts", json_object_size(merge->hosts) },
		{ "events", merge->events },     { "earlier", merge->earlier },
		{ "repeated", merge->repeated }, { "torn", merge->torn },
		{ "too_long", merge->too_long }, { "newer", merge->newer },
		{ "dropped", merge->dropped },   { "unread", sources->unread },
		{ "links", sources->links },
	};
	json_t *object = json_object();

	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++)
		json_object_set_new(object, counts[i].name, whole_or_null((double)counts[i].value));
	json_object_set_new(object, "newer_version",
			    whole_or_null(merge->newer ? merge->newest_version : NAN));
	return object;
}

json_t *rw_events_json(const struct rw_merge *merge, const struct rw_sources *sources,
		       const struct rw_ranking *ranking)
{
	json_t *report = rw_json_report("events", FORMAT_VERSION);
	json_t *groups = json_array(), *events = json_array();
	struct rw_event event;

	for (size_t i = ranking->guilty; i < ranking->count; i += ranking->ports[i].group_size)
		json_array_append_new(groups,
				      describe_ports(ranking, i, ranking->ports[i].group_size));
	for (size_t i = merge->line_count; i--;) {
		if (rw_event_parse(merge->lines[i].line, &event))
			continue;
		json_array_append_new(events, describe_event(&event));
		rw_event_free(&event);
	}
	json_object_set_new(report, "since", rw_json_number(merge->since > 0 ? merge->since : NAN));
	json_object_set_new(report, "read", describe_reading(merge, sources));
	json_object_set_new(report, "ports", describe_ports(ranking, 0, ranking->guilty));
	json_object_set_new(report, "undecided", groups);
	json_object_set_new(report, "events", events);
	return report;
}
