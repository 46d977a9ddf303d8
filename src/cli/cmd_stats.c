#include <string.h>
#include <sys/stat.h>

#include "base/settings.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch/options.h"
#include "cli/watch/own_file.h"
#include "cli/watch/render.h"

static const char help[] =
	"Prints the counters of the processes on this host that use Railweave, by port, "
	"process and peer, and what the requests of a hung job wait for. It reads your own "
	"processes, those that set NCCL_RAILWEAVE_COUNTERS to let you, and as root all of "
	"them, in containers too. A process may be hung or stopped. It also shows the NICs' own "
	"counters of errors, pauses and congestion. The Prometheus text adds totals of the record "
	"that railweave events reads, which outlast the jobs.\v"
	"Exit status: 1 if a port is down or drained, a path is missing, suspect, slow or "
	"borrowed, a "
	"connection cannot move, or --pid finds nothing. With --prometheus, 1 only if it failed.";

enum {
	JSON = RW_FIRST_LONG_KEY,
	PROMETHEUS,
	NO_PEERS
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "pid", 'p', "LIST", .doc = "only these processes, with commas between" },
	{ "json", JSON, .doc = "print JSON, with every connection and path" },
	{ "prometheus", PROMETHEUS, .doc = "print Prometheus text" },
	{ "no-peers", NO_PEERS,
	  .doc = "leave the series for each peer out of the Prometheus text" },
	{ "output", 'o', "FILE",
	  .doc = "replace FILE with the Prometheus text in one step, as node_exporter's textfile "
		 "collector needs" },
	{ 0 },
};

struct options {
	struct rw_process_filter filter;
	bool json, prometheus, no_peers;
	const char *output;
};

static int check_options(const struct options *options)
{
	if (options->json && options->prometheus)
		return rw_cli_usage_error("choose one of --json and --prometheus");
	if ((options->output || options->no_peers) && !options->prometheus)
		return rw_cli_usage_error("--output and --no-peers go with --prometheus");
	return RW_EXIT_FINE;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'p':
		return rw_watch_add_pids(&options->filter, arg);
	case JSON:
		options->json = true;
		return 0;
	case PROMETHEUS:
		options->prometheus = true;
		return 0;
	case NO_PEERS:
		options->no_peers = true;
		return 0;
	case 'o':
		options->output = arg;
		return 0;
	case ARGP_KEY_END:
		return check_options(options);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, .doc = help };

struct metrics {
	const struct rw_summary *summary;
	struct rw_totals totals;
	bool with_peers;
};

static int print_metrics(FILE *out, const void *argument)
{
	const struct metrics *metrics = argument;

	rw_render_prometheus(metrics->summary, metrics->with_peers, out);
	rw_render_host_metrics(&metrics->summary->nics, &metrics->totals, out);
	return 0;
}

static int write_metrics(const struct metrics *metrics, const char *path)
{
	const mode_t mask = umask(0);
	int err;

	umask(mask);
	err = rw_replace_file(path, 0666 & ~mask, print_metrics, metrics);
	if (err)
		rw_cli_error("cannot write %s: %s. Its folder must exist and be writable.", path,
			     strerror(-err));
	return err;
}

static int export_metrics(const struct rw_summary *summary, const struct options *options)
{
	struct metrics metrics = { summary, .with_peers = !options->no_peers };
	struct stat status;
	bool failed;

	if (options->output && !lstat(options->output, &status) && !S_ISREG(status.st_mode))
		return rw_cli_usage_error("--output replaces a plain file, and %s is not one",
					  options->output);
	failed = rw_totals_update(&metrics.totals, &summary->nics);
	if (options->output ? write_metrics(&metrics, options->output)
			    : print_metrics(stdout, &metrics))
		failed = true;
	rw_totals_free(&metrics.totals);
	return failed ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

static int report(const struct rw_summary *summary, const struct options *options)
{
	int err;

	if (options->prometheus)
		return export_metrics(summary, options);
	err = options->json ? rw_json_print(rw_render_json(summary, "stats"))
			    : rw_render_text(summary, 0, stdout);
	return err || rw_watch_found_problem(&options->filter, summary) ? RW_EXIT_PROBLEM
									: RW_EXIT_FINE;
}

int rw_cmd_stats(int argc, char **argv)
{
	struct options options = { 0 };
	struct rw_nics nics = { 0 };
	struct rw_snapshot snapshot;
	struct rw_summary summary;
	int status;

	rw_cli_parse(&argp, 0, argc, argv, &options);
	rw_settings_load();
	status = rw_watch_sample(&options.filter, NULL, &snapshot, &nics, &summary);
	if (!status) {
		status = report(&summary, &options);
		rw_summary_free(&summary);
		rw_snapshot_free(&snapshot);
	}
	rw_nics_free(&nics);
	return status;
}
