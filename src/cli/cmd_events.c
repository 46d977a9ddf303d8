#include <errno.h>
#include <string.h>

#include "base/settings.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/events/report.h"
#include "cli/events/since.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/text.h"

#define MOST_LINES 100000

static const char help[] =
	"Reads the record of outages and errors that jobs have left, and ranks the ports at fault: "
	"the one that most peers lost comes first, and its peers are not blamed. With no argument "
	"it reads your record on this host, and as root every user's. Otherwise it merges the "
	"files that you have gathered from many hosts, in any layout: a FOLDER is searched to any "
	"depth, and - is standard input. An event that is given twice counts once.\v"
	"Exit status: 1 if a port or a group of ports is named, or if a file or a newer format "
	"cannot be read.";

enum {
	JSON = RW_FIRST_LONG_KEY
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "since", 's', "WHEN",
	  .doc = "only later events: a span such as 12h or 2d, or a moment such as 22:00, "
		 "yesterday or '2026-03-01 22:00', in local time unless a zone follows" },
	{ "last", 'n', "N", .doc = "list the latest N events (default 10); all are ranked" },
	{ "json", JSON, .doc = "print JSON, with every port" },
	{ 0 },
};

struct options {
	double since;
	int last;
	bool json;
	char **paths;
	int path_count;
};

static int parse_since(const char *text, double *since)
{
	const int err = rw_parse_since(text, time(NULL), since);

	if (err == -ERANGE)
		return rw_cli_usage_error("--since '%s' lies in the future", text);
	if (err)
		return rw_cli_usage_error("--since '%s' is neither a span with its unit, such as "
					  "12h, nor a date with the year first, such as "
					  "'2026-03-01 22:00'",
					  text);
	return 0;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 's':
		return parse_since(arg, &options->since);
	case 'n':
		if (rw_parse_int(arg, 0, MOST_LINES, &options->last))
			return rw_cli_usage_error("'%s' is not a count from 0 to %d", arg,
						  MOST_LINES);
		return 0;
	case JSON:
		options->json = true;
		return 0;
	case ARGP_KEY_ARGS:
		options->paths = state->argv + state->next;
		options->path_count = state->argc - state->next;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, "[FILE or FOLDER...]", .doc = help };

static int report(struct rw_merge *merge, const struct rw_sources *sources, bool json)
{
	struct rw_ranking ranking = { 0 };
	int err = sources->fatal ? sources->fatal : rw_rank(&merge->faults, &ranking);
	const bool found = ranking.count || sources->unread || merge->newer;

	rw_merge_finish(merge);
	if (err == -E2BIG)
		rw_cli_error("there are over %d events, or over %d hosts and ports. Narrow them "
			     "with --since, or name fewer files.",
			     RW_MOST_EVENTS, RW_MOST_NAMES);
	else if (err)
		rw_cli_error("cannot merge the events: %s. Narrow them with --since.",
			     strerror(-err));
	else if (json)
		err = rw_json_print(rw_events_json(merge, sources, &ranking));
	else
		rw_events_print(merge, sources, &ranking);
	rw_ranking_free(&ranking);
	return err || found ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

int rw_cmd_events(int argc, char **argv)
{
	struct options options = { .last = 10 };
	struct rw_merge merge = { 0 };
	struct rw_sources sources = { .read = rw_merge_read, .argument = &merge };
	int status;

	rw_cli_parse(&argp, 0, argc, argv, &options);
	rw_settings_load();
	merge.since = options.since;
	merge.lines_wanted = (size_t)options.last;
	if (!options.path_count)
		rw_sources_read_host(&sources);
	for (int i = 0; i < options.path_count && !sources.fatal; i++)
		rw_sources_read_path(&sources, options.paths[i]);
	status = report(&merge, &sources, options.json);
	rw_merge_free(&merge);
	return status;
}
