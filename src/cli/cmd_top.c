#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"
#include "cli/watch/options.h"
#include "cli/watch/render.h"
#include "cli/watch/screen.h"

/* The plugin publishes about ten times a second. */
#define LEAST_INTERVAL (200 * RW_MSEC)
#define TITLE_LINES 2

static const char help[] =
	"Usage: railweave top [OPTION...]\n"
	"\n"
	"Shows live throughput, paths, stalls, failovers and errors of the processes on this\n"
	"host that use Railweave, by port, process and peer. Ports that are down or slow\n"
	"stand out, and so do requests that have stopped moving. Press q to leave. It reads\n"
	"the same processes as railweave stats.\n"
	"\n"
	"Options:\n"
	"  -p, --pid LIST       only these processes, with commas between\n"
	"  -i, --interval TIME  between updates, from 200ms (default 1s)\n"
	"  -n, --count N        print N whole updates one after another, and stop\n"
	"      --json           print one JSON report for each update\n"
	"  -h, --help           show this text\n"
	"\n"
	"Exit status: that of railweave stats at the last update.\n";

struct options {
	struct rw_process_filter filter;
	uint64_t interval;
	int count; /* 0: until told to stop */
	bool help, json;
};

static int parse(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'J' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:i:n:h", known, NULL)) != -1) {
		switch (option) {
		case 'p':
			if (rw_watch_add_pids(&options->filter, optarg))
				return RW_EXIT_USAGE;
			break;
		case 'i':
			if (rw_parse_duration(optarg, &options->interval) ||
			    options->interval < LEAST_INTERVAL)
				return rw_cli_usage_error("'%s' is not a time from 200ms", optarg);
			break;
		case 'n':
			if (rw_parse_int(optarg, 1, INT_MAX, &options->count))
				return rw_cli_usage_error("'%s' is not a count from 1", optarg);
			break;
		case 'J':
			options->json = true;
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
	return RW_EXIT_FINE;
}

static void print_title(const struct rw_summary *summary, bool with_keys, FILE *out)
{
	size_t count = summary->snapshot->count;
	time_t now = time(NULL);
	struct tm local;
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime_r(&now, &local));
	fprintf(out, "%srailweave top%s  %s  %zu %s%s\n\n", rw_colour(RW_BOLD), rw_colour(RW_PLAIN),
		clock, count, count == 1 ? "process" : "processes",
		with_keys ? "  (q: leave)" : "");
}

static int show_text(const struct rw_summary *summary)
{
	size_t lines = rw_screen_lines(), size;
	char *frame = NULL;
	FILE *out = open_memstream(&frame, &size);
	int err;

	if (!out)
		return -ENOMEM;
	print_title(summary, lines, out);
	err = rw_render_text(summary, lines > TITLE_LINES ? lines - TITLE_LINES : lines, out);
	if (fclose(out))
		err = -ENOMEM;
	if (!err)
		rw_screen_show(frame);
	free(frame);
	return err;
}

static int show(const struct rw_summary *summary, const struct options *options)
{
	int err =
		options->json ? rw_json_print(rw_render_json(summary, "top")) : show_text(summary);

	return err ? err : fflush(stdout) || ferror(stdout) ? -EIO : 0;
}

/* The first snapshot gives no rates, so it is shown only to fill the screen at once. */
static int watch(const struct options *options)
{
	struct rw_snapshot earlier = { 0 }, snapshot;
	struct rw_summary summary;
	int status = RW_EXIT_FINE;

	for (long update = 0;; update++) {
		int err = 0;

		status = rw_watch_sample(&options->filter, &earlier, &snapshot, &summary);
		if (status)
			break;
		if (update || rw_screen_lines())
			err = show(&summary, options);
		if (err || rw_watch_found_problem(&options->filter, &summary))
			status = RW_EXIT_PROBLEM;
		rw_summary_free(&summary);
		rw_snapshot_free(&earlier);
		earlier = snapshot;
		if (err || (update && update == options->count) ||
		    !rw_screen_wait(options->interval))
			break;
	}
	rw_snapshot_free(&earlier);
	return status;
}

int rw_cmd_top(int argc, char **argv)
{
	struct options options = { .interval = RW_SEC };
	const char *terminal = getenv("TERM");
	int status = parse(argc, argv, &options);

	if (status)
		return status;
	if (options.help) {
		fputs(help, stdout);
		return RW_EXIT_FINE;
	}
	rw_screen_open(!options.json && !options.count && isatty(STDOUT_FILENO) && terminal &&
		       strcmp(terminal, "dumb") != 0);
	status = watch(&options);
	rw_screen_close();
	return status;
}
