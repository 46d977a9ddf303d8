#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/doctor/check.h"
#include "cli/nccl_conf.h"
#include "cli/output.h"
#include "cli/text.h"

#define FORMAT_VERSION 1
#define LABEL_COLUMNS 11
#define LEAST_TEXT_COLUMNS 30

static const char help[] =
	"Checks whether NCCL will use Railweave on this host, and whether it will be fast: "
	"settings, limits, GPUs, ports and their error counters, addresses and routes, a transfer "
	"from each port to itself, the port that "
	"each GPU would move to if it lost its own, the NCCL library, and SHARP. Each finding "
	"names its "
	"fix. Run it as the job would run: as its user, in "
	"its container, with its variables. It sends nothing to other hosts; for cables and "
	"routes, use railweave bench allpairs.\v"
	"Exit status: 0 no problem, 1 a problem was found, 2 wrong usage.";

enum {
	NCCL = RW_FIRST_LONG_KEY,
	NO_LOOPBACK,
	BUSY_GPUS,
	STRICT,
	TIMEOUT,
	JSON
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "nccl", NCCL, "PATH", .doc = "the libnccl.so.2 that the job uses, or its folder" },
	{ "no-loopback", NO_LOOPBACK,
	  .doc = "leave out the transfers, and so create no CUDA context" },
	{ "busy-gpus", BUSY_GPUS, .doc = "try GPUs that a job is using too" },
	{ "strict", STRICT, .doc = "count warnings as problems" },
	{ "timeout", TIMEOUT, "TIME",
	  .doc = "give up on a check that hangs for this long (default 60s)" },
	{ "json", JSON, .doc = "print a report for programs" },
	{ 0 },
};

static void read_files_as_that_nccl_does(const json_t *facts)
{
	const json_t *release = json_object_get(facts, "release_code");

	if (release)
		rw_nccl_conf_load_as((int)json_integer_value(release));
}

static const struct part {
	const char *name;
	const char *title;
	void (*run)(struct rw_check *check);
	void (*then)(const json_t *facts); /* in this process, for the parts after it */
	bool starts_children;
} parts[] = {
	{ "nccl", "NCCL", .run = rw_check_nccl, .then = read_files_as_that_nccl_does },
	{ "settings", "Settings", .run = rw_check_settings },
	{ "limits", "Limits", .run = rw_check_limits },
	{ "gpus", "GPUs", .run = rw_check_gpus },
	{ "cuda", "CUDA runtime", .run = rw_check_cuda },
	{ "ports", "Ports", .run = rw_check_ports },
	{ "network", "Network", .run = rw_check_network },
	{ "counters", "NIC counters", .run = rw_check_nic_counters },
	{ "loopback", "Loopback", .run = rw_check_loopback },
	{ "failover", "Failover", .run = rw_check_failover, .starts_children = true },
	{ "plugin", "Plugin", .run = rw_check_plugin },
	{ "sharp", "SHARP", .run = rw_check_sharp },
};

struct doctor {
	struct rw_doctor_options options;
	bool json, strict;
	json_t *facts, *findings;
	unsigned counts[RW_SEVERITIES];
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct doctor *doctor = state->input;

	switch (key) {
	case NCCL:
		doctor->options.nccl = arg;
		return 0;
	case NO_LOOPBACK:
		doctor->options.loopback = false;
		return 0;
	case BUSY_GPUS:
		doctor->options.busy_gpus = true;
		return 0;
	case STRICT:
		doctor->strict = true;
		return 0;
	case TIMEOUT:
		if (rw_parse_duration(arg, &doctor->options.timeout) ||
		    doctor->options.timeout < RW_SEC)
			return rw_cli_usage_error("'%s' is not a time from 1s", arg);
		return 0;
	case JSON:
		doctor->json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, .doc = help };

static const char *text_at(const json_t *finding, const char *key)
{
	return json_string_value(json_object_get(finding, key));
}

static enum rw_severity severity_of(const json_t *finding)
{
	enum rw_severity severity = RW_SEVERITY_NOTE;

	while (severity < RW_SEVERITY_PROBLEM &&
	       strcmp(rw_severity_names[severity], text_at(finding, "severity")) != 0)
		severity++;
	return severity;
}

/* Only for a terminal: in a log a finding stays on one line, where grep finds it. */
static void print_wrapped(const char *text)
{
	struct winsize size = { 0 };
	size_t room = SIZE_MAX;

	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) &&
	    size.ws_col >= LABEL_COLUMNS + LEAST_TEXT_COLUMNS)
		room = size.ws_col - LABEL_COLUMNS;
	while (strlen(text) > room) {
		const char *space = memrchr(text, ' ', room + 1);

		if (!space)
			break;
		printf("%.*s\n%*s", (int)(space - text), text, LABEL_COLUMNS, "");
		text = space + 1;
	}
	puts(text);
}

static void print_finding(const json_t *finding)
{
	static const enum rw_colour colours[RW_SEVERITIES] = { RW_DIM, RW_YELLOW, RW_RED };
	const char *fix = text_at(finding, "fix");

	printf("  %s%-*s%s", rw_colour(colours[severity_of(finding)]), LABEL_COLUMNS - 2,
	       text_at(finding, "severity"), rw_colour(RW_PLAIN));
	print_wrapped(text_at(finding, "text"));
	printf("%*s", LABEL_COLUMNS, "fix  ");
	if (!strncmp(fix, "export ", strlen("export "))) /* to be pasted */
		puts(fix);
	else
		print_wrapped(fix);
}

static void print_part(const struct part *part, const struct rw_check *check)
{
	printf("%s%s%s\n", rw_colour(RW_BOLD), part->title, rw_colour(RW_PLAIN));
	for (size_t i = 0; i < json_array_size(check->lines); i++)
		printf("  %s\n", json_string_value(json_array_get(check->lines, i)));
	for (size_t i = 0; i < json_array_size(check->findings); i++)
		print_finding(json_array_get(check->findings, i));
	putchar('\n');
}

static void run_part(struct doctor *doctor, const struct part *part)
{
	struct rw_check check = { .options = &doctor->options, .earlier = doctor->facts };

	rw_check_begin(&check);
	if (part->starts_children)
		part->run(&check);
	else
		rw_check_run(&check, part->title, part->run);
	if (part->then)
		part->then(check.facts);
	if (!doctor->json)
		print_part(part, &check);
	for (size_t i = 0; i < json_array_size(check.findings); i++) {
		json_t *finding = json_array_get(check.findings, i);

		doctor->counts[severity_of(finding)]++;
		json_object_set_new(finding, "check", json_string(part->name));
		json_array_append(doctor->findings, finding);
	}
	json_object_set_new(doctor->facts, part->name, check.facts);
	json_decref(check.lines);
	json_decref(check.findings);
}

static void print_verdict(const struct doctor *doctor)
{
	unsigned problems = doctor->counts[RW_SEVERITY_PROBLEM];
	unsigned warnings = doctor->counts[RW_SEVERITY_WARNING];
	char host[RW_HOST_NAME_BYTES];

	snprintf(host, sizeof(host), "%s", rw_host_name());
	printf("%s%s: %u problem%s, %u warning%s.%s%s\n",
	       rw_colour(problems   ? RW_RED
			 : warnings ? RW_YELLOW
				    : RW_GREEN),
	       rw_text_make_printable(host), problems, problems == 1 ? "" : "s", warnings,
	       warnings == 1 ? "" : "s", problems ? "" : " NCCL will use Railweave here.",
	       rw_colour(RW_PLAIN));
}

static int print_report(const struct doctor *doctor)
{
	json_t *report = rw_json_report("doctor", FORMAT_VERSION);

	json_object_set_new(report, "host", rw_json_text(rw_host_name()));
	json_object_set_new(report, "problems", json_integer(doctor->counts[RW_SEVERITY_PROBLEM]));
	json_object_set_new(report, "warnings", json_integer(doctor->counts[RW_SEVERITY_WARNING]));
	json_object_set(report, "findings", doctor->findings);
	json_object_set(report, "checks", doctor->facts);
	return rw_json_print(report);
}

int rw_cmd_doctor(int argc, char **argv)
{
	struct doctor doctor = { .options = { .timeout = 60 * RW_SEC, .loopback = true } };
	int status = RW_EXIT_FINE;

	rw_cli_parse(&argp, 0, argc, argv, &doctor);
	doctor.facts = json_object();
	doctor.findings = json_array();
	for (size_t i = 0; i < RW_ARRAY_SIZE(parts); i++)
		run_part(&doctor, &parts[i]);
	if (!doctor.json)
		print_verdict(&doctor);
	if ((doctor.json && print_report(&doctor)) || doctor.counts[RW_SEVERITY_PROBLEM] ||
	    (doctor.strict && doctor.counts[RW_SEVERITY_WARNING]))
		status = RW_EXIT_PROBLEM;
	json_decref(doctor.facts);
	json_decref(doctor.findings);
	return status;
}
