#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch/options.h"
#include "cli/watch/render.h"

static const char help[] =
	"Prints the counters of the processes on this host that use Railweave, by port, "
	"process and peer, and what the requests of a hung job wait for. It reads your own "
	"processes, those that set NCCL_RAILWEAVE_COUNTERS to let you, and as root all of "
	"them, in containers too. A process may be hung or stopped.\v"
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

/* Takes over the descriptor. */
static int write_metrics(const struct rw_summary *summary, const struct options *options, int fd)
{
	mode_t mask = umask(0);
	FILE *out = fdopen(fd, "w");
	bool failed;

	umask(mask);
	if (!out) {
		close(fd);
		return -ENOMEM;
	}
	rw_render_prometheus(summary, !options->no_peers, out);
	failed = ferror(out) || fchmod(fd, 0666 & ~mask);
	return fclose(out) || failed ? -errno : 0;
}

/* The collector reads only *.prom, so it never sees the draft. */
static int replace_file(const struct rw_summary *summary, const struct options *options)
{
	char draft[PATH_MAX + 8];
	int fd, err;

	snprintf(draft, sizeof(draft), "%s.XXXXXX", options->output);
	fd = mkstemp(draft);
	if (fd < 0)
		return -errno;
	err = write_metrics(summary, options, fd);
	if (!err && rename(draft, options->output))
		err = -errno;
	if (err)
		unlink(draft);
	return err;
}

static int export_metrics(const struct rw_summary *summary, const struct options *options)
{
	struct stat status;
	int err;

	if (!options->output) {
		rw_render_prometheus(summary, !options->no_peers, stdout);
		return RW_EXIT_FINE;
	}
	if (!lstat(options->output, &status) && !S_ISREG(status.st_mode))
		return rw_cli_usage_error("--output replaces a plain file, and %s is not one",
					  options->output);
	err = replace_file(summary, options);
	if (err)
		rw_cli_error("cannot write %s: %s. Its folder must exist and be writable.",
			     options->output, strerror(-err));
	return err ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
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
	struct rw_snapshot snapshot;
	struct rw_summary summary;
	int status;

	rw_cli_parse(&argp, 0, argc, argv, &options);
	status = rw_watch_sample(&options.filter, NULL, &snapshot, &summary);
	if (status)
		return status;
	status = report(&summary, &options);
	rw_summary_free(&summary);
	rw_snapshot_free(&snapshot);
	return status;
}
