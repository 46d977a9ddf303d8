#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "cli/arguments.h"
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
	"Shows live throughput, paths, stalls, failovers and errors of the processes on this "
	"host that use Railweave, by port, process and peer. Ports that are down or slow "
	"stand out, and so do requests that have stopped moving and NIC counters that rise. Press "
	"q to leave. It reads "
	"the same processes as railweave stats.\v"
	"Exit status: that of railweave stats at the last update.";

enum {
	JSON = RW_FIRST_LONG_KEY
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "pid", 'p', "LIST", .doc = "only these processes, with commas between" },
	{ "interval", 'i', "TIME", .doc = "between updates, from 200ms (default 1s)" },
	{ "count", 'n', "N", .doc = "print N whole updates one after another, and stop" },
	{ "json", JSON, .doc = "print one JSON report for each update" },
	{ 0 },
};

struct options {
	struct rw_process_filter filter;
	uint64_t interval;
	int count; /* 0: until told to stop */
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'p':
		return rw_watch_add_pids(&options->filter, arg);
	case 'i':
		if (rw_parse_duration(arg, &options->interval) ||
		    options->interval < LEAST_INTERVAL)
			return rw_cli_usage_error("'%s' is not a time from 200ms", arg);
		return 0;
	case 'n':
		if (rw_parse_int(arg, 1, INT_MAX, &options->count))
			return rw_cli_usage_error("'%s' is not a count from 1", arg);
		return 0;
	case JSON:
		options->json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, .doc = help };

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
	struct rw_nics nics = { 0 };
	struct rw_summary summary;
	int status = RW_EXIT_FINE;

	for (long update = 0;; update++) {
		int err = 0;

		status = rw_watch_sample(&options->filter, &earlier, &snapshot, &nics, &summary);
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
	rw_nics_free(&nics);
	return status;
}

int rw_cmd_top(int argc, char **argv)
{
	struct options options = { .interval = RW_SEC };
	const char *terminal = getenv("TERM");
	int status;

	rw_cli_parse(&argp, 0, argc, argv, &options);
	rw_settings_load();
	rw_screen_open(!options.json && !options.count && isatty(STDOUT_FILENO) && terminal &&
		       strcmp(terminal, "dumb") != 0);
	status = watch(&options);
	rw_screen_close();
	return status;
}
