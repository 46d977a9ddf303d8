#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch/options.h"
#include "cli/watch/render.h"

static const char help[] =
	"Usage: railweave stats [OPTION...]\n"
	"\n"
	"Prints the counters of the processes on this host that use Railweave, by port,\n"
	"process and peer, and what the requests of a hung job wait for. It reads your own\n"
	"processes, those that set NCCL_RAILWEAVE_COUNTERS to let you, and as root all of\n"
	"them, in containers too. A process may be hung or stopped.\n"
	"\n"
	"Options:\n"
	"  -p, --pid LIST     only these processes, with commas between\n"
	"      --json         print JSON, with every connection and path\n"
	"      --prometheus   print Prometheus text\n"
	"      --no-peers     leave the series for each peer out of the Prometheus text\n"
	"  -o, --output FILE  replace FILE with the Prometheus text in one step, as\n"
	"                     node_exporter's textfile collector needs\n"
	"  -h, --help         show this text\n"
	"\n"
	"Exit status: 1 if a port is down, a path is missing, suspect, slow or borrowed, a\n"
	"connection cannot move, or --pid finds nothing. With --prometheus, 1 only if it failed.\n";

struct options {
	struct rw_process_filter filter;
	bool help, json, prometheus, no_peers;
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

static int parse(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'J' },
		{ "prometheus", no_argument, NULL, 'P' },
		{ "no-peers", no_argument, NULL, 'N' },
		{ "output", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:o:h", known, NULL)) != -1) {
		switch (option) {
		case 'p':
			if (rw_watch_add_pids(&options->filter, optarg))
				return RW_EXIT_USAGE;
			break;
		case 'J':
			options->json = true;
			break;
		case 'P':
			options->prometheus = true;
			break;
		case 'N':
			options->no_peers = true;
			break;
		case 'o':
			options->output = optarg;
			break;
		case 'h':
			options->help = true;
			break;
		default:
			return rw_cli_option_error(option, argv);
		}
	}
	if (optind < argc)
		return rw_cli_usage_error("unexpected argument '%s'", argv[optind]);
	return check_options(options);
}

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
	int status = parse(argc, argv, &options);

	if (status)
		return status;
	if (options.help) {
		fputs(help, stdout);
		return RW_EXIT_FINE;
	}
	status = rw_watch_sample(&options.filter, NULL, &snapshot, &summary);
	if (status)
		return status;
	status = report(&summary, &options);
	rw_summary_free(&summary);
	rw_snapshot_free(&snapshot);
	return status;
}
