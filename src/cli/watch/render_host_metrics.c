#include "cli/watch/render.h"

#include <inttypes.h>
#include <string.h>

#include "base/compiler.h"
#include "base/log.h"
#include "cli/text.h"
#include "cli/watch/metric.h"

static void print_start(const char *name, const char *port, FILE *out)
{
	char text[RW_RECORD_LINE_BYTES];

	fputs(name, out);
	snprintf(text, sizeof(text), "%s", rw_host_name());
	rw_metric_label("{", "host", rw_text_make_printable(text), out);
	if (!port)
		return;
	snprintf(text, sizeof(text), "%s", port);
	rw_metric_label(",", "port", rw_text_make_printable(text), out);
}

static void print_nic_kind(const struct rw_nics *nics, enum rw_nic_counter_kind kind, FILE *out)
{
	char name[64];

	snprintf(name, sizeof(name), "railweave_nic_%s_total", rw_nic_kinds[kind].name);
	rw_metric_heading(name, rw_nic_kinds[kind].help, "counter", out);
	for (size_t p = 0; p < nics->count; p++) {
		const struct rw_nic_port *port = &nics->ports[p];

		for (unsigned i = 0; i < port->count; i++) {
			if (port->values[i].kind != kind)
				continue;
			print_start(name, port->name, out);
			rw_metric_label(",", "counter", port->values[i].name, out);
			fprintf(out, "} %" PRIu64 "\n", port->values[i].value);
		}
	}
}

static void print_nics(const struct rw_nics *nics, FILE *out)
{
	const char *name = "railweave_nic_answers";

	rw_metric_heading(name, "Whether the port's counters could be read in time", "gauge", out);
	for (size_t i = 0; i < nics->count; i++) {
		print_start(name, nics->ports[i].name, out);
		fprintf(out, "} %d\n", nics->ports[i].answered);
	}
	for (unsigned kind = 0; kind < RW_NIC_KINDS; kind++)
		print_nic_kind(nics, kind, out);
}

static void print_faults(json_t *ports, const char *blame, const char *name, const char *help,
			 FILE *out)
{
	const char *port_name;
	json_t *port;

	rw_metric_heading(name, help, "counter", out);
	json_object_foreach(ports, port_name, port)
	{
		for (unsigned kind = 0; kind < RW_FAULT_KINDS; kind++) {
			const char *event = rw_fault_kind_names[kind];

			print_start(name, port_name, out);
			fprintf(out, ",event=\"%s\"} %.0f\n", event,
				rw_series_total(
					json_object_get(json_object_get(port, blame), event)));
		}
	}
}

static void print_outages(json_t *ports, FILE *out)
{
	const char *name = "railweave_port_outage_seconds_total", *port_name;
	json_t *port;

	rw_metric_heading(name, "Length of the port's own outages that have ended", "counter", out);
	json_object_foreach(ports, port_name, port)
	{
		print_start(name, port_name, out);
		fprintf(out, "} %.3f\n", rw_series_total(json_object_get(port, "outage")));
	}
}

static void print_latest(const char *name, const char *port, const char *blame, json_t *latest,
			 FILE *out)
{
	static const char *const labels[] = { "host", "event", "peer_host", "peer_port" };
	const char *key;
	json_t *when;

	json_object_foreach(latest, key, when)
	{
		char values[RW_RECORD_LINE_BYTES], *rest = values;

		snprintf(values, sizeof(values), "%s", key);
		fputs(name, out);
		rw_metric_label("{", "port", port, out);
		rw_metric_label(",", "blame", blame, out);
		for (size_t i = 0; i < RW_ARRAY_SIZE(labels) && rest && *rest != *RW_LABEL_BREAK;
		     i++)
			rw_metric_label(",", labels[i], strsep(&rest, RW_LABEL_BREAK), out);
		fprintf(out, "} %.3f\n", json_number_value(when));
	}
}

static void print_totals(const struct rw_totals *totals, FILE *out)
{
	const char *errors = "railweave_fatal_errors_total";
	const char *times = "railweave_fault_timestamp_seconds", *port_name, *blame;
	json_t *ports = json_object_get(totals->state, "ports"), *port, *latest;

	print_faults(ports, "local", "railweave_port_faults_total",
		     "Faults in the record for which this port is to blame", out);
	print_faults(ports, "unknown", "railweave_port_undecided_faults_total",
		     "Faults in the record for which either end may be to blame", out);
	print_outages(ports, out);

	rw_metric_heading(errors, "Errors that were given to jobs, whoever is to blame", "counter",
			  out);
	print_start(errors, NULL, out);
	fprintf(out, "} %.0f\n", rw_series_total(json_object_get(totals->state, "errors")));

	rw_metric_heading(times, "When such a fault was last recorded, if within a day", "gauge",
			  out);
	json_object_foreach(ports, port_name, port)
	{
		json_object_foreach(json_object_get(port, "latest"), blame, latest)
			print_latest(times, port_name, blame, latest, out);
	}
	rw_metric_gauge("railweave_record_unread_files",
			"Files and folders of the record that were left out", totals->unread, out);
}

void rw_render_host_metrics(const struct rw_nics *nics, const struct rw_totals *totals, FILE *out)
{
	print_totals(totals, out);
	print_nics(nics, out);
}
