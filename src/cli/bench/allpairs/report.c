#include "cli/bench/allpairs/report.h"

#include <string.h>

#include "base/compiler.h"
#include "cli/output.h"

/* Of each kind, so that a dead switch does not hide the one slow port. */
#define MOST_PRINTED 16
#define MOST_KINDS 32

static json_t *rate_to_json(float rate)
{
	return rate < 0 ? json_null() : rw_json_number(rate);
}

static json_t *port_to_json(const struct rw_judge *judge, int index)
{
	const struct rw_fleet_port *port = &judge->fleet->ports[index];
	const int network = judge->networks.number[index];

	return json_pack("{s:o, s:o, s:f, s:f, s:o, s:o, s:o}", "host",
			 rw_json_text(judge->fleet->hosts[port->host].name), "port",
			 rw_json_text(port->offer.name), "reported_Gbps", port->offer.speed / 1e3,
			 "allowed_Gbps", rw_fleet_allowed(port), "sends_Gbps",
			 rate_to_json(port->ways[RW_SENDING].best), "receives_Gbps",
			 rate_to_json(port->ways[RW_RECEIVING].best), "network",
			 network == RW_NO_NETWORK ? json_null() : json_integer(network));
}

static json_t *matrix_to_json(const struct rw_fleet *fleet)
{
	json_t *rows;

	if (fleet->port_count > RW_FLEET_MATRIX_PORTS)
		return json_null();
	rows = json_array();
	for (const struct rw_fleet_port *from = fleet->ports;
	     from < fleet->ports + fleet->port_count; from++) {
		json_t *row = json_array();

		for (int to = 0; to < fleet->port_count; to++)
			json_array_append_new(row, json_null());
		for (int i = 0; i < from->pair_count; i++)
			json_array_set_new(row, (size_t)from->pairs[i].to,
					   rate_to_json(from->pairs[i].best));
		json_array_append_new(rows, row);
	}
	return rows;
}

static void add_rates(json_t *report, const struct rw_judge *judge)
{
	json_t *ports = json_array();

	for (int port = 0; port < judge->fleet->port_count; port++)
		json_array_append_new(ports, port_to_json(judge, port));
	json_object_update_new(report, json_pack("{s:o, s:o, s:f, s:i, s:[]}", "ports", ports,
						 "matrix_Gbps", matrix_to_json(judge->fleet),
						 "typical_Gbps", judge->norms.typical, "rounds",
						 judge->fleet->rounds, "findings"));
}

struct listing {
	struct rw_bench *bench;
	const struct rw_judge *judge;
	struct tally {
		const char *kind;
		int count;
	} tallies[MOST_KINDS];
};

static struct tally *tally_of(struct listing *listing, const char *kind)
{
	struct tally *tally = listing->tallies;

	while (tally < listing->tallies + MOST_KINDS - 1 && tally->kind &&
	       strcmp(tally->kind, kind) != 0)
		tally++;
	tally->kind = kind;
	return tally;
}

static void list_outlier(const struct rw_outlier *outlier, void *argument)
{
	struct listing *listing = argument;
	struct rw_bench *bench = listing->bench;

	bench->found_problem |= outlier->problem;
	if (++tally_of(listing, outlier->kind)->count <= MOST_PRINTED && bench->prints)
		printf("%s%s%s %s\n", rw_colour(outlier->problem ? RW_RED : RW_YELLOW),
		       outlier->problem ? "PROBLEM" : "NOTE   ", rw_colour(RW_PLAIN),
		       outlier->text);
	if (!bench->report)
		return;
	json_array_append_new(
		json_object_get(bench->report, "findings"),
		json_pack("{s:s, s:b, s:o, s:o, s:o, s:o}", "kind", outlier->kind, "problem",
			  outlier->problem, "host", rw_json_text(outlier->host), "port",
			  rw_json_text(outlier->port), "peer",
			  outlier->peer == RW_NO_PORT ? json_null()
						      : port_to_json(listing->judge, outlier->peer),
			  "text", rw_json_text(outlier->text)));
}

static void sum_up(const struct listing *listing)
{
	for (const struct tally *tally = listing->tallies; tally < listing->tallies + MOST_KINDS;
	     tally++) {
		if (tally->count > MOST_PRINTED)
			printf("... and %d more of the kind %s, which --json lists.\n",
			       tally->count - MOST_PRINTED, tally->kind);
	}
	if (!listing->bench->found_problem)
		printf("%sOK%s      No port or pair stands out.\n", rw_colour(RW_GREEN),
		       rw_colour(RW_PLAIN));
}

int rw_fleet_report(struct rw_bench *bench, const struct rw_fleet *fleet)
{
	struct rw_judge judge;
	struct listing listing = { .bench = bench, .judge = &judge };
	int err = rw_judge_create(&judge, fleet);

	rw_progress_clear();
	if (!err && bench->prints)
		err = rw_fleet_print_rates(&judge);
	if (!err && bench->report)
		add_rates(bench->report, &judge);
	if (!err)
		err = rw_judge_find_outliers(&judge, list_outlier, &listing);
	if (!err && bench->prints)
		sum_up(&listing);
	rw_judge_destroy(&judge);
	return err;
}
