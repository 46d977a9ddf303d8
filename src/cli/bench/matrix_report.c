#include "cli/bench/matrix_report.h"

#include <string.h>

#include "base/compiler.h"
#include "cli/output.h"

#define MOST_PORTS_IN_FIGURES 32
#define MOST_OUTLIERS_PRINTED 40
#define CELL 6

static void print_cell(const struct rw_matrix *matrix, float rate, bool in_figures)
{
	const bool slow = rate > 0 && rate < RW_SLOW_PORT * matrix->typical;
	const bool marked = slow || rate == RW_UNREACHABLE;

	if (marked)
		fputs(rw_colour(slow ? RW_YELLOW : RW_RED), stdout);
	if (rate <= 0)
		printf("%*s", in_figures ? CELL : 1, marked ? "X" : in_figures ? "." : " ");
	else if (in_figures)
		printf("%*.*f", CELL, rate >= 100 ? 0 : rate >= 10 ? 1 : rate >= 1 ? 2 : 3, rate);
	else
		putchar(slow ? 's' : '+');
	if (marked)
		fputs(rw_colour(RW_PLAIN), stdout);
}

static void print_matrix(const struct rw_matrix *matrix)
{
	const bool in_figures = matrix->count <= MOST_PORTS_IN_FIGURES;
	int host_width = 0, name_width = 0;

	for (int port = 0; port < matrix->count; port++) {
		host_width = RW_MAX(host_width, (int)strlen(matrix->ports[port].host));
		name_width = RW_MAX(name_width, (int)strlen(matrix->ports[port].name));
	}
	printf("#\n# From the port of a row to that of a column, %s; X: no connection.\n",
	       in_figures ? "in Gbit/s" : "+: fine; s: slow");
	printf("#%*s", host_width + name_width + 6, "");
	for (int to = 0; to < matrix->count; to++)
		printf("%*d", in_figures ? CELL : 1, in_figures ? to : to % 10);
	putchar('\n');
	for (int from = 0; from < matrix->count; from++) {
		const struct rw_matrix_port *port = &matrix->ports[from];

		printf("%4d %-*s %-*s ", from, host_width, port->host, name_width, port->name);
		for (int to = 0; to < matrix->count; to++)
			print_cell(matrix, *rw_matrix_rate(matrix, from, to), in_figures);
		putchar('\n');
	}
	printf("# Typical: %.3g Gbit/s\n", matrix->typical);
}

static json_t *port_to_json(const struct rw_matrix_port *port)
{
	return json_pack("{s:o, s:o, s:f}", "host", rw_json_text(port->host), "port",
			 rw_json_text(port->name), "reported_Gbps", port->speed / 1e3);
}

static void add_matrix(json_t *report, const struct rw_matrix *matrix)
{
	json_t *ports = json_array(), *rows = json_array();

	for (int from = 0; from < matrix->count; from++) {
		json_t *row = json_array();

		for (int to = 0; to < matrix->count; to++) {
			const float rate = *rw_matrix_rate(matrix, from, to);

			json_array_append_new(row, rate < 0 ? json_null() : rw_json_number(rate));
		}
		json_array_append_new(rows, row);
		json_array_append_new(ports, port_to_json(&matrix->ports[from]));
	}
	json_object_update_new(report,
			       json_pack("{s:o, s:o, s:f, s:[]}", "ports", ports, "matrix_Gbps",
					 rows, "typical_Gbps", matrix->typical, "findings"));
}

struct listing {
	struct rw_bench *bench;
	const struct rw_matrix *matrix;
	int count;
};

static void list_outlier(const struct rw_outlier *outlier, void *argument)
{
	struct listing *listing = argument;
	struct rw_bench *bench = listing->bench;

	bench->found_problem |= outlier->problem;
	if (++listing->count <= MOST_OUTLIERS_PRINTED && bench->prints)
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
			  outlier->peer == RW_NO_PORT
				  ? json_null()
				  : port_to_json(&listing->matrix->ports[outlier->peer]),
			  "text", rw_json_text(outlier->text)));
}

static void list_warnings(struct listing *listing, const char (*warnings)[RW_WARNING_BYTES])
{
	for (int rank = 0; rank < listing->bench->team.ranks; rank++) {
		struct rw_outlier note = { .kind = "warning",
					   .host = listing->bench->members[rank].host,
					   .peer = RW_NO_PORT };

		snprintf(note.text, sizeof(note.text), "On %s the plugin said: %s", note.host,
			 warnings[rank]);
		if (*warnings[rank])
			list_outlier(&note, listing);
	}
}

int rw_matrix_report(struct rw_bench *bench, const struct rw_matrix *matrix,
		     const char (*warnings)[RW_WARNING_BYTES])
{
	struct listing listing = { bench, matrix, 0 };
	int err;

	rw_progress_clear();
	if (bench->prints)
		print_matrix(matrix);
	if (bench->report)
		add_matrix(bench->report, matrix);
	err = rw_matrix_find_outliers(matrix, list_outlier, &listing);
	list_warnings(&listing, warnings);
	if (err || !bench->prints)
		return err;
	if (listing.count > MOST_OUTLIERS_PRINTED)
		printf("... and %d more, which --json lists.\n",
		       listing.count - MOST_OUTLIERS_PRINTED);
	if (!bench->found_problem)
		printf("%sOK%s      No port or pair stands out.\n", rw_colour(RW_GREEN),
		       rw_colour(RW_PLAIN));
	return 0;
}
