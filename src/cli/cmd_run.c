/* railweave run: sets what a job needs, and becomes the job. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/execute.h"
#include "cli/job_variables.h"
#include "cli/nccl_conf.h"
#include "cli/output.h"
#include "cli/text.h"

static const char usage[] = "[--] COMMAND [ARGUMENT...]\n--print[=FORMAT]";

static const char help[] =
	"Runs a command so that NCCL uses this copy of Railweave, or fails. It sets "
	"NCCL_NET_PLUGIN, NCCL_NET and NCCL_NET_PLUGIN_REF_COUNT, and, where they are unset, "
	"NCCL_DEBUG=WARN and NCCL_IGNORE_COLLNET_MISMATCH=1. It puts a folder that holds the "
	"plugin alone first in LD_LIBRARY_PATH. A value of "
	"yours that it overrides is named on standard error.\v"
	"Formats:\n"
	"  conf        for nccl.conf; the default. It needs NCCL 2.21 or later\n"
	"  dockerfile  ENV lines\n"
	"  shell       export lines\n"
	"\n"
	"Exit status: the command's; 126 or 127 if it cannot be run or found; 1 if the plugin "
	"cannot be used; 2 for wrong usage.";

enum {
	PRINT = RW_FIRST_LONG_KEY
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "print", PRINT, "FORMAT", OPTION_ARG_OPTIONAL,
	  .doc = "print the variables, and run nothing" },
	{ 0 },
};

static const struct format {
	const char *name;
	const char *keyword; /* NULL: NCCL itself reads the lines, and knows no quotes */
} formats[] = {
	{ "conf", NULL },
	{ "dockerfile", "ENV" },
	{ "shell", "export" },
};

struct options {
	const struct format *format;
	char **command;
};

/* A Dockerfile's words are quoted as a shell's are. */
static void print_variables(const struct rw_job_variables *job, const struct format *format)
{
	char word[RW_SHELL_WORD_BYTES];

	for (const struct rw_job_variable *at = job->list; at < job->list + job->count; at++) {
		if (!format->keyword) {
			printf("%s=%s\n", at->name, at->value);
			continue;
		}
		printf("%s %s=%s", format->keyword, at->name, rw_shell_word(at->value, word));
		if (at->prepended)
			printf("\"${%s:+:$%s}\"", at->name, at->name);
		putchar('\n');
	}
}

/* An empty entry in a search path would stand for the current folder. */
static int set_variable(const struct rw_job_variable *variable)
{
	const char *rest = variable->prepended ? getenv(variable->name) : NULL;
	const size_t length = strlen(variable->value);
	char *joined;
	int err;

	if (!rest || !*rest)
		return setenv(variable->name, variable->value, 1);
	if (strcspn(rest, ":") == length && !strncmp(rest, variable->value, length))
		return 0;
	if (asprintf(&joined, "%s:%s", variable->value, rest) < 0)
		return -1;
	err = setenv(variable->name, joined, 1);
	free(joined);
	return err;
}

static int become(char **command, const struct rw_job_variables *job)
{
	/* The job reads the files itself, perhaps on other hosts. */
	rw_nccl_conf_unload();
	for (unsigned i = 0; i < job->count; i++) {
		if (set_variable(&job->list[i])) {
			rw_cli_error("cannot set %s: %s", job->list[i].name, strerror(errno));
			return RW_EXIT_PROBLEM;
		}
	}
	return rw_cli_execute(command);
}

static error_t choose_format(const char *name, struct options *options)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(formats); i++) {
		if (!strcasecmp(name, formats[i].name)) {
			options->format = &formats[i];
			return 0;
		}
	}
	return rw_cli_usage_error("--print takes conf, dockerfile or shell, not '%s'", name);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case PRINT:
		return choose_format(arg ? arg : formats[0].name, options);
	case ARGP_KEY_ARGS:
		options->command = state->argv + state->next;
		return 0;
	case ARGP_KEY_END:
		if (options->format && options->command)
			return rw_cli_usage_error(
				"unexpected '%s'; --print runs nothing, and its format follows '='",
				options->command[0]);
		if (!options->format && !options->command)
			return rw_cli_usage_error("give a command, or --print");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, usage, .doc = help };

int rw_cmd_run(int argc, char **argv)
{
	struct options options = { 0 };
	struct rw_job_variables job;

	/* Options after the command belong to it. */
	rw_cli_parse(&argp, ARGP_IN_ORDER, argc, argv, &options);
	if (!rw_job_variables(options.format && !options.format->keyword, &job))
		return RW_EXIT_PROBLEM;
	if (!options.format)
		return become(options.command, &job);
	print_variables(&job, options.format);
	return RW_EXIT_FINE;
}
