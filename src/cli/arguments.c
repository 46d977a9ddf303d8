#include "cli/arguments.h"

#include <stdlib.h>

#include "cli/commands.h"
#include "cli/output.h"

/* The manual pages and shell completion are made from help in this layout. */
#define HELP_LAYOUT "header-col=0,opt-doc-col=26,no-dup-args-note"

static error_t parse_common(int key, char *arg, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		/* getopt still names a bad option, but argp does not add advice to try --usage. */
		state->err_stream = NULL;
		return 0;
	case 'h':
		setenv("ARGP_HELP_FMT", HELP_LAYOUT, 1);
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
		exit(rw_cli_finish(RW_EXIT_FINE));
	case ARGP_KEY_ARG:
		return rw_cli_usage_error("unexpected argument '%s'", arg);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

void rw_cli_parse(const struct argp *argp, unsigned flags, int argc, char **argv, void *input)
{
	static const struct argp_option help[] = {
		{ "help", 'h', .doc = "show this text", .group = -1 },
		{ 0 },
	};
	static const struct argp common = { help, .parser = parse_common };
	static const struct argp_child children[] = { { .argp = &common }, { 0 } };
	struct argp whole = *argp;
	char *const command = argv[0];
	char name[64];
	error_t err;

	/* Messages and help take the program's name from argv[0]. */
	snprintf(name, sizeof(name), "railweave %s", command);
	argv[0] = name;
	whole.children = children;
	err = argp_parse(&whole, argc, argv, flags | ARGP_NO_HELP | ARGP_NO_EXIT, NULL, input);
	argv[0] = command;

	if (err && err != RW_EXIT_USAGE)
		rw_cli_suggest_help();
	if (err)
		exit(RW_EXIT_USAGE);
}
