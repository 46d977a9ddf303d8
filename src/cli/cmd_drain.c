/* railweave drain: asks the jobs of this host to leave a port, and says whether they have. */
#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/drain/verdict_report.h"
#include "cli/host_ports.h"
#include "cli/output.h"
#include "cli/text.h"

#define FORMAT_VERSION 1
#define DEFAULT_WAIT (10 * RW_SEC)

static const char usage[] = "PORT\n--undo PORT\n--list";

static const char help[] =
	"Moves the running and later jobs of this host off a port, with no stall, and says when "
	"its cable may be pulled. PORT is a name such as mlx5_0 or mlx5_0:2, or the port's network "
	"interface. A job that has no working spare keeps using the port. Root drains for every "
	"user, others for their own jobs. A drain lasts until it is undone or the host restarts.\v"
	"Exit status: 1 if the port is not known to be free, or stays drained after --undo; 2 for "
	"wrong usage or an unknown port.";

enum {
	UNDO = RW_FIRST_LONG_KEY,
	LIST,
	WAIT,
	NO_WAIT,
	JSON
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "undo", UNDO, .doc = "let the jobs come back to PORT" },
	{ "list", LIST, .doc = "list the drains that apply to you; as root, everyone's" },
	{ "wait", WAIT, "TIME", .doc = "how long the jobs get to leave (default 10s)" },
	{ "no-wait", NO_WAIT, .doc = "only record the drain" },
	{ "json", JSON, .doc = "print JSON" },
	{ 0 },
};

struct options {
	bool undo, list, no_wait, json;
	uint64_t wait; /* 0: not given */
	const char *port;
};

static int check_options(const struct options *options)
{
	if (options->undo + options->list + options->no_wait + !!options->wait > 1)
		return rw_cli_usage_error("give only one of --undo, --list, --wait and --no-wait");
	if (options->list && options->port)
		return rw_cli_usage_error("--list takes no port");
	if (!options->list && !options->port)
		return rw_cli_usage_error("give a port; 'railweave topo' shows them");
	return RW_EXIT_FINE;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case UNDO:
		options->undo = true;
		return 0;
	case LIST:
		options->list = true;
		return 0;
	case WAIT:
		if (rw_parse_duration(arg, &options->wait) || !options->wait)
			return rw_cli_usage_error("--wait takes a time such as 30s, not '%s'", arg);
		return 0;
	case NO_WAIT:
		options->no_wait = true;
		return 0;
	case JSON:
		options->json = true;
		return 0;
	case ARGP_KEY_ARG:
		if (options->port)
			return rw_cli_usage_error("give one port at a time");
		options->port = arg;
		return 0;
	case ARGP_KEY_END:
		return check_options(options);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, usage, .doc = help };

static int complain(const struct rw_why *why, int status)
{
	rw_cli_error("%s", why->text);
	return status;
}

static json_t *new_report(const char *port)
{
	json_t *report = rw_json_report("drain", FORMAT_VERSION);

	json_object_set_new(report, "host", rw_json_text(rw_host_name()));
	if (port)
		json_object_set_new(report, "port", rw_json_text(port));
	return report;
}

static int finish(const struct options *options, json_t *report, bool fine)
{
	if (options->json)
		fine &= !rw_json_print(report);
	else
		json_decref(report);
	return fine ? RW_EXIT_FINE : RW_EXIT_PROBLEM;
}

/* One of the usual places may be unfit while the other serves. */
static bool visit_drains(enum rw_whose whose,
			 int (*visit)(const struct rw_drain *, void *, struct rw_why *),
			 void *argument)
{
	struct rw_why why;
	int err = rw_drain_files_list(rw_settings.dir, whose, visit, argument, &why);

	if (err)
		rw_cli_error("%s", why.text);
	return !err || (!rw_settings.dir && rw_folder_was_refused(err));
}

struct choice {
	const char *name; /* of a port; NULL for all */
	json_t *drains;
};

static int choose(const struct rw_drain *drain, void *argument, struct rw_why *why)
{
	const struct choice *choice = argument;
	const struct passwd *user = getpwuid(drain->owner);
	struct stat info;

	(void)why;
	if ((choice->name && !rw_name_means_port(choice->name, drain->port)) ||
	    lstat(drain->path, &info))
		return 0;
	json_array_append_new(choice->drains,
			      json_pack("{s:o, s:I, s:o, s:I, s:o}", "port",
					rw_json_text(drain->port), "uid", (json_int_t)drain->owner,
					"user", rw_json_text(user ? user->pw_name : NULL), "since",
					(json_int_t)info.st_mtime, "file",
					rw_json_text(drain->path)));
	return 0;
}

static const char *text_at(const json_t *drain, const char *key)
{
	return json_string_value(json_object_get(drain, key));
}

static uid_t owner_of(const json_t *drain)
{
	return (uid_t)json_integer_value(json_object_get(drain, "uid"));
}

static void print_drains(const json_t *drains)
{
	const json_t *drain;
	size_t i;

	json_array_foreach(drains, i, drain)
	{
		const time_t since = (time_t)json_integer_value(json_object_get(drain, "since"));
		const struct tm *local = localtime(&since);
		char line[256] = "", time[32] = "?";

		if (local)
			strftime(time, sizeof(time), "%F %T", local);
		rw_append(line, sizeof(line), "%s is drained since %s, for ",
			  text_at(drain, "port"), time);
		if (!owner_of(drain))
			rw_append(line, sizeof(line), "every user, by root");
		else
			rw_append(line, sizeof(line), "the jobs of %s (uid %u)",
				  text_at(drain, "user") ?: "a user", owner_of(drain));
		puts(rw_text_make_printable(line));
	}
}

static int list(const struct options *options)
{
	struct choice all = { .drains = json_array() };
	const bool whole = visit_drains(RW_READABLE_FOLDERS, choose, &all);
	json_t *report = new_report(NULL);

	if (!options->json && whole && !json_array_size(all.drains))
		puts("No port is drained.");
	if (!options->json)
		print_drains(all.drains);
	json_object_set_new(report, "drains", all.drains);
	return finish(options, report, whole);
}

static int remove_chosen(const struct rw_drain *drain, void *argument, struct rw_why *why)
{
	const struct choice *choice = argument;

	if (!rw_name_means_port(choice->name, drain->port))
		return 0;
	if (unlink(drain->path) && errno != ENOENT)
		return rw_explain(why, -EIO, "cannot remove %s: %s", drain->path, strerror(errno));
	json_array_append_new(choice->drains, rw_json_text(drain->port));
	return 0;
}

static bool any_applies(const json_t *drains)
{
	const json_t *drain;
	size_t i;

	json_array_foreach(drains, i,
			   drain) if (!owner_of(drain) || owner_of(drain) == geteuid()) return true;
	return false;
}

static void print_undone(const json_t *undone, const json_t *left, const char *port)
{
	const json_t *name;
	char line[256];
	size_t i;

	json_array_foreach(undone, i, name)
	{
		snprintf(line, sizeof(line), "Your drain of %s is undone.%s",
			 json_string_value(name),
			 json_array_size(left) ? "" : " Jobs come back to it once it works.");
		puts(rw_text_make_printable(line));
	}
	if (!json_array_size(undone))
		printf("You had not drained %s.\n", port);
	print_drains(left);
}

/* The port may have vanished, so its drain is found by the name as it was given. */
static int undo(const struct options *options)
{
	char port[RW_DRAIN_PORT_BYTES];
	struct rw_why why;
	const int unknown = rw_host_port_find(options->port, port, &why);
	const char *name = unknown ? options->port : port;
	struct choice undone = { name, json_array() }, left = { name, json_array() };
	const bool done = visit_drains(RW_OWN_FOLDERS, remove_chosen, &undone) &&
			  visit_drains(RW_READABLE_FOLDERS, choose, &left);
	json_t *report = new_report(name);

	json_object_set_new(report, "undone", undone.drains);
	json_object_set_new(report, "drains", left.drains);
	if (done && unknown && !json_array_size(undone.drains) && !json_array_size(left.drains)) {
		json_decref(report);
		return complain(&why, RW_EXIT_USAGE);
	}
	if (done && !options->json)
		print_undone(undone.drains, left.drains, name);
	return finish(options, report, done && !any_applies(left.drains));
}

/* No drain moves TCP, and there is too little of it for the NIC's counters to show. */
static void tell_of_tcp(const struct options *options, const char *port, json_t *report)
{
	char interface[IF_NAMESIZE];
	const bool shared = rw_host_port_has_nccls_interface(port, interface);

	json_object_set_new(report, "nccl_interface", rw_json_text(shared ? interface : NULL));
	if (shared && !options->json)
		printf("NCCL would use its interface, %s, for TCP, which no drain moves. While the "
		       "cable is out, a job may fail to start or to make a communicator, unless "
		       "its NCCL_SOCKET_IFNAME names another.\n",
		       rw_text_make_printable(interface));
}

static int await_jobs(const struct options *options, const char *port)
{
	struct rw_verdict verdict;
	int err = rw_verdict_await(port, options->wait ?: DEFAULT_WAIT, &verdict);
	json_t *report;
	bool is_free;

	if (err) {
		rw_cli_error("the drain is recorded, but the jobs cannot be watched: %s. Do not "
			     "pull the cable.",
			     strerror(-err));
		return RW_EXIT_PROBLEM;
	}
	report = new_report(port);
	rw_verdict_add_to_json(&verdict, report);
	tell_of_tcp(options, port, report);
	if (!options->json)
		rw_verdict_print(&verdict, port);
	is_free = rw_verdict_is_free(&verdict);
	rw_verdict_free(&verdict);
	return finish(options, report, is_free);
}

static int drain(const struct options *options)
{
	char port[RW_DRAIN_PORT_BYTES];
	struct rw_why why;
	json_t *report;

	if (rw_host_port_find(options->port, port, &why))
		return complain(&why, RW_EXIT_USAGE);
	umask(022); /* root's folders must be readable from the start, in case we are killed */
	if (rw_drain_file_add(rw_settings.dir, port, &why))
		return complain(&why, RW_EXIT_PROBLEM);
	if (!options->json) {
		printf("Draining %s for %s, until 'railweave drain --undo %s' or a reboot.\n", port,
		       geteuid() ? "your jobs" : "every user", port);
		fflush(stdout);
	}
	if (!options->no_wait)
		return await_jobs(options, port);
	report = new_report(port);
	json_object_set_new(report, "free", json_null());
	return finish(options, report, true);
}

int rw_cmd_drain(int argc, char **argv)
{
	struct options options = { 0 };

	rw_cli_parse(&argp, 0, argc, argv, &options);
	rw_settings_load();
	if (options.list)
		return list(&options);
	return options.undo ? undo(&options) : drain(&options);
}
